//! Which URLs a manifest pool, a webhook or an OIDC issuer may use.
//!
//! The parsed URL is both checked and fetched, so the runtime cannot read its host differently from this check.

use std::net::Ipv4Addr;

use url::{Host, Url};

use super::hosts::{Reach, host_of, is_within};

/// No variant quotes more of the URL than its host, as the rest may hold a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnsafeUrl {
    #[error("is not a URL of the form https://host/path")]
    Malformed,
    #[error("must use https")]
    NotHttps,
    #[error("must not hold a user name or a password")]
    Userinfo,
    #[error("names the private host {0}")]
    PrivateHost(String),
    #[error("spells the address {0} in an unusual way")]
    DisguisedAddress(Ipv4Addr),
}

impl UnsafeUrl {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Malformed => "Give the whole URL, starting with https://.",
            Self::NotHttps => "Use https. The only other scheme is http, where RUNNERS_ALLOW_HTTP_URLS is true.",
            Self::Userinfo => "Leave them out. Only a manifest can send them: in its auth, with the type basic.",
            Self::PrivateHost(_) => "Use a public host, or list this one in the deployment's RUNNERS_ALLOW_URL_HOSTS.",
            Self::DisguisedAddress(_) => "Write the address as four decimal numbers.",
        }
    }
}

/// The default exempts nothing.
#[derive(Clone, Debug, Default)]
pub struct UrlPolicy {
    allow_http: bool,
    exempt_hosts: Vec<String>,
}

impl UrlPolicy {
    /// `exempt_hosts` may be used although they are private. An entry such as `.a.b` covers a whole domain.
    pub fn new(allow_http: bool, mut exempt_hosts: Vec<String>) -> Self {
        // A parsed URL has its host in lower case and in the `xn--` form, so the entries need that form too.
        for entry in &mut exempt_hosts {
            if let Ok(Host::Domain(name)) = Host::parse(entry) {
                *entry = name;
            }
        }
        Self { allow_http, exempt_hosts }
    }

    /// The URL to fetch.
    pub fn check(&self, text: &str) -> Result<Url, UnsafeUrl> {
        let url = Url::parse(text).map_err(|_| UnsafeUrl::Malformed)?;
        let authority = written_authority(text).ok_or(UnsafeUrl::Malformed)?;
        if url.scheme() != "https" && !(self.allow_http && url.scheme() == "http") {
            return Err(UnsafeUrl::NotHttps);
        }
        if authority.contains('@') || !url.username().is_empty() || url.password().is_some() {
            return Err(UnsafeUrl::Userinfo);
        }
        let host = host_of(&url).ok_or(UnsafeUrl::Malformed)?;
        let usual = host.to_string();
        match host {
            _ if self.exempts(bare(url.host_str().unwrap_or_default())) => Ok(url),
            _ if Reach::of(&host) != Reach::Public => Err(UnsafeUrl::PrivateHost(usual)),
            Host::Ipv4(address) if authority.split(':').next() != Some(&usual) => {
                Err(UnsafeUrl::DisguisedAddress(address))
            }
            _ => Ok(url),
        }
    }

    fn exempts(&self, host: &str) -> bool {
        self.exempt_hosts.iter().any(|entry| match entry.strip_prefix('.') {
            Some(domain) => is_within(host, bare(domain)),
            None => bare(entry) == host,
        })
    }
}

fn written_authority(text: &str) -> Option<&str> {
    let (_, rest) = text.trim().split_once(':')?;
    rest.strip_prefix("//")?.split(['/', '?', '#']).next().filter(|authority| !authority.is_empty())
}

/// Without the brackets of an IPv6 address or the dots that may end a name.
fn bare(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches([']', '.'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(url: &str) -> Result<Url, UnsafeUrl> {
        UrlPolicy::default().check(url)
    }

    #[test]
    fn only_public_hosts_pass() {
        for host in
            "localhost 127.1 [::1] 10.1.2.3:8443 a.b.svc nas.lan 168.63.129.16 metadata metadata.goog".split(' ')
        {
            assert!(matches!(check(&format!("https://{host}/x")), Err(UnsafeUrl::PrivateHost(_))), "{host}");
        }
        for host in ["example.com.:8443", "203.0.113.7:444", "[2001:db8::1]", "[::ffff:203.0.113.7]"] {
            assert!(check(&format!("HTTPS://{host}/a@b?c=@")).is_ok(), "{host}");
        }
    }

    #[test]
    fn the_form_is_checked_before_the_host() {
        for malformed in ["", "example.com", "example.com:443", "https:example.com", "https:///x", "https://[::1"] {
            assert_eq!(check(malformed), Err(UnsafeUrl::Malformed), "{malformed}");
        }
        assert_eq!(check("http://example.com"), Err(UnsafeUrl::NotHttps));
        assert_eq!(check("https://user:pass@example.com"), Err(UnsafeUrl::Userinfo));
        assert_eq!(check("https://example.com\\@other.example"), Err(UnsafeUrl::Userinfo));
        for disguised in ["https://3405803783", "https://203.0.113.7.."] {
            assert_eq!(check(disguised), Err(UnsafeUrl::DisguisedAddress(Ipv4Addr::new(203, 0, 113, 7))));
        }
    }

    #[test]
    fn a_host_in_any_script_is_judged_in_its_normal_form() {
        for (host, normal) in [("Bücher.example", "xn--bcher-kva.example"), ("例え。jp", "xn--r8jz45g.jp")] {
            assert_eq!(check(&format!("https://{host}")).unwrap().host_str(), Some(normal));
        }
        for (host, normal) in [
            ("ｌｏｃａｌｈｏｓｔ", "localhost"),
            ("%EF%BD%8Cocalhost", "localhost"),
            ("local\u{ad}host。", "localhost"),
            ("db。internal", "db.internal"),
            ("ｍｅｔａｄａｔａ．ｇｏｏｇ", "metadata.goog"),
            ("①②⑦。０。０。１", "127.0.0.1"),
        ] {
            assert_eq!(check(&format!("https://{host}")), Err(UnsafeUrl::PrivateHost(normal.into())), "{host}");
        }
    }

    #[test]
    fn an_exemption_matches_in_either_spelling() {
        let spellings = ["BÜRO.internal", "xn--bro-hoa.internal"];
        for (entry, host) in spellings.into_iter().flat_map(|entry| spellings.map(|host| (entry, host))) {
            let passes = |entry, host| UrlPolicy::new(false, vec![entry]).check(&format!("https://{host}")).is_ok();
            assert!(passes(entry.to_owned(), host.to_owned()), "{entry} {host}");
            assert!(passes(format!(".{entry}"), format!("ci.{host}")), "{entry} {host}");
            assert!(!passes(entry.to_owned(), "buro.internal".to_owned()), "{entry}");
        }
    }

    #[test]
    fn exemptions_match_exactly_or_by_domain() {
        let policy = UrlPolicy::new(true, ["127.0.0.1", ".corp.internal", "::1", "nas.local"].map(String::from).into());
        let passes = |host| policy.check(&format!("http://{host}")).is_ok();
        assert!(["127.0.0.1:81", "corp.internal", "ci.corp.internal.", "[::1]", "nas.local"].into_iter().all(passes));
        assert!(!["127.0.0.2", "evilcorp.internal", "a.nas.local", "u@nas.local"].into_iter().any(passes));
        assert_eq!(policy.check("ftp://nas.local"), Err(UnsafeUrl::NotHttps));
    }
}
