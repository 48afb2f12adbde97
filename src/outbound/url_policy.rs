//! Which URLs a manifest pool may use.
//!
//! A URL is parsed first and judged second, and the parsed form is the one that is fetched, so no spelling of a host
//! can mean one thing here and another to the runtime. Names are not resolved.

use std::net::{Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use crate::settings::Settings;

const PRIVATE_DOMAINS: [&str; 5] = ["localhost", "internal", "local", "localdomain", "home.arpa"];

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
            Self::Malformed => {
                "Give the whole URL, starting with https://. Write an international host in its xn-- form."
            }
            Self::NotHttps => "Use https. A deployment allows http with RUNNERS_ALLOW_HTTP_URLS=true.",
            Self::Userinfo => "Move the credentials to the manifest's auth, with the type basic.",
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
    pub fn of(settings: &Settings) -> Self {
        Self { allow_http: settings.allow_http_urls, exempt_hosts: settings.allowed_url_hosts.clone() }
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
        let host = url.host().ok_or(UnsafeUrl::Malformed)?;
        let written = host.to_string();
        match host {
            _ if self.exempts(bare(&written)) => Ok(url),
            _ if is_private(&host) => Err(UnsafeUrl::PrivateHost(written)),
            Host::Ipv4(address) if authority.split(':').next() != Some(&written) => {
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

fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|labels| labels.is_empty() || labels.ends_with('.'))
}

fn is_private(host: &Host<&str>) -> bool {
    match host {
        // The parser takes an address with two trailing dots for a name.
        Host::Domain(name) => {
            !matches!(Host::parse(bare(name)), Ok(Host::Domain(_)))
                || PRIVATE_DOMAINS.iter().any(|domain| is_within(bare(name), domain))
        }
        Host::Ipv4(address) => is_private_v4(*address),
        Host::Ipv6(address) => is_private_v6(*address),
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    // Beside the usual ranges: carrier-grade NAT, protocol assignments and benchmarking, which clouds use internally.
    matches!(
        address.octets(),
        [0 | 10 | 127 | 224.., ..]
            | [100, 64..=127, ..]
            | [169, 254, ..]
            | [172, 16..=31, ..]
            | [192, 168, ..]
            | [192, 0, 0, _]
            | [198, 18 | 19, ..]
    )
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address that they hold.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_private_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        }
        // Teredo tunnels to any IPv4 address.
        [0x2001, 0, ..] => true,
        [first, ..] => !(0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(url: &str) -> Result<Url, UnsafeUrl> {
        UrlPolicy::default().check(url)
    }

    #[test]
    fn private_hosts_are_refused_however_they_are_spelled() {
        let names = "localhost LOCALHOST. localhost.. a.localhost db.internal db.internal. nas.local %6cocalhost";
        let v4 = "127.0.0.1 127.0.0.1. 127.0.0.1.. 127.1 2130706433 0x7f.0.0.1 0177.0.0.1 %31%32%37.0.0.1 0 \
                  10.1.2.3:8443 172.31.0.1 192.168.0.1 169.254.169.254 100.100.100.200 192.0.0.192 255.255.255.255";
        let v6 = "[::1] [::] [0:0:0:0:0:0:0:1] [fe80::1] [febf::1] [fc00::1] [FD00:ec2::254] [::ffff:10.0.0.1] \
                  [0:0:0:0:0:ffff:7f00:1] [64:ff9b::a9fe:a9fe] [64:ff9b:1::1] [2002:7f00:1::] [::127.0.0.1] [ff02::1]";
        for host in [names, v4, v6].iter().flat_map(|hosts| hosts.split_whitespace()) {
            assert!(matches!(check(&format!("https://{host}/x")), Err(UnsafeUrl::PrivateHost(_))), "{host}");
        }
    }

    #[test]
    fn public_hosts_pass_even_where_they_look_private() {
        let hosts = "01.example.com 0x1f.example.com fd.example.com notlocal local.example.com example.com.:8443 \
                     172.32.0.1 203.0.113.7:444 [2001:db8::1] [::ffff:203.0.113.7] [64:ff9b::cb00:7107] \
                     xn--bcher-kva.example";
        for host in hosts.split_whitespace() {
            assert!(check(&format!("HTTPS://{host}/a@b?c=@")).is_ok(), "{host}");
        }
    }

    #[test]
    fn the_shape_is_checked_before_the_host() {
        for malformed in ["", "example.com", "example.com:443", "https:example.com", "https:///x", "https://[::1"] {
            assert_eq!(check(malformed), Err(UnsafeUrl::Malformed), "{malformed}");
        }
        for beyond_ascii in ["ｌｏｃａｌｈｏｓｔ", "db。internal", "%EF%BD%8Cocalhost", "bücher.example"] {
            assert_eq!(check(&format!("https://{beyond_ascii}")), Err(UnsafeUrl::Malformed), "{beyond_ascii}");
        }
        assert_eq!(check("http://example.com"), Err(UnsafeUrl::NotHttps));
        assert_eq!(check("https://user:pass@example.com"), Err(UnsafeUrl::Userinfo));
        assert_eq!(check("https://example.com\\@other.example"), Err(UnsafeUrl::Userinfo));
        assert_eq!(check("https://3405803783"), Err(UnsafeUrl::DisguisedAddress(Ipv4Addr::new(203, 0, 113, 7))));
    }

    #[test]
    fn exemptions_match_exactly_or_by_domain() {
        let policy = UrlPolicy::of(&Settings::read(&|name| match name {
            "RUNNERS_ALLOW_URL_HOSTS" => Some("127.0.0.1, .Corp.Internal ,::1,nas.local".to_owned()),
            "RUNNERS_ALLOW_HTTP_URLS" => Some("true".to_owned()),
            _ => None,
        }));
        let passes = |host| policy.check(&format!("http://{host}")).is_ok();
        assert!(["127.0.0.1:81", "corp.internal", "ci.corp.internal.", "[::1]", "nas.local"].into_iter().all(passes));
        assert!(!["127.0.0.2", "evilcorp.internal", "a.nas.local", "u@nas.local"].into_iter().any(passes));
        assert_eq!(policy.check("ftp://nas.local"), Err(UnsafeUrl::NotHttps));
    }
}
