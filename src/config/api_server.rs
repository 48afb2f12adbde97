//! Which apiserver URLs are refused, and which a deployed Worker cannot reach.
//!
//! The URL is parsed first, by the rules that the runtime's `fetch` follows, so no spelling of a host slips by.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

pub const LOOPBACK: &str = "is a loopback address";
const METADATA_NAMES: [&str; 5] =
    ["metadata", "metadata.google.internal", "metadata.goog", "instance-data", "instance-data.ec2.internal"];
const PRIVATE_DOMAINS: [&str; 5] = [".local", ".internal", ".svc", ".lan", ".home.arpa"];

/// No variant quotes the URL, which may hold a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnsafeApiServer {
    #[error(
        "is not a URL of the form https://host:port, with a host in ASCII (an international name in its xn-- form)"
    )]
    Malformed,
    #[error("must start with https://, as the token travels with every request")]
    NotHttps,
    #[error("must not hold a user name or a password; the token goes in the secrets")]
    Userinfo,
    #[error("must not have a query or a fragment")]
    QueryOrFragment,
    #[error("names a cloud's metadata service")]
    Metadata,
}

pub fn check_url(text: &str) -> Result<Url, UnsafeApiServer> {
    let (scheme, rest) = text.split_once("://").ok_or(UnsafeApiServer::NotHttps)?;
    let url = Url::parse(text).map_err(|_| UnsafeApiServer::Malformed)?;
    let fault = if !scheme.eq_ignore_ascii_case("https") {
        UnsafeApiServer::NotHttps
    } else if rest.split('/').next().is_some_and(|authority| authority.contains('@')) {
        UnsafeApiServer::Userinfo
    } else if url.query().is_some() || url.fragment().is_some() {
        UnsafeApiServer::QueryOrFragment
    } else if rest.starts_with('/') || rest.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\') {
        UnsafeApiServer::Malformed
    } else if host_of(&url).is_none_or(|host| is_metadata(&host)) {
        UnsafeApiServer::Metadata
    } else {
        return Ok(url);
    };
    Err(fault)
}

/// Why a deployed Worker's plain `fetch` cannot reach the URL, as far as its host shows.
pub fn why_unreachable(url: &Url) -> Option<&'static str> {
    let is_under = |name: &str, domains: &[&str]| domains.iter().any(|domain| name.ends_with(domain));
    Some(match host_of(url)? {
        Host::Ipv4(address) if address.is_loopback() || address.is_unspecified() => LOOPBACK,
        Host::Ipv6(address) if address.is_loopback() => LOOPBACK,
        Host::Ipv4(_) | Host::Ipv6(_) => "is a bare IP address",
        Host::Domain(name) if name == "localhost" || name.ends_with(".localhost") => LOOPBACK,
        Host::Domain(name) if !name.contains('.') || is_under(&name, &PRIVATE_DOMAINS) => "is a private name",
        Host::Domain(name) if is_under(&name, &[".eks.amazonaws.com", ".eks.amazonaws.com.cn", ".api.aws"]) => {
            "is an EKS endpoint, with a certificate from the cluster's own CA"
        }
        Host::Domain(name) if name.ends_with(".azmk8s.io") => {
            "is an AKS endpoint, with a certificate from the cluster's own CA"
        }
        Host::Domain(_) => return None,
    })
}

/// Without the dots that may end a name, behind which an address can hide.
fn host_of(url: &Url) -> Option<Host> {
    Host::parse(url.host_str()?.trim_end_matches('.')).ok()
}

fn is_metadata(host: &Host) -> bool {
    let address = match host {
        Host::Domain(name) => return METADATA_NAMES.contains(&name.as_str()),
        Host::Ipv4(address) => IpAddr::V4(*address),
        Host::Ipv6(address) => embedded_v4(*address).map_or(IpAddr::V6(*address), IpAddr::V4),
    };
    match address {
        // Most clouds; then Alibaba's, Oracle's and Azure's own.
        IpAddr::V4(address) => {
            matches!(address.octets(), [169, 254, ..] | [100, 100, 100, 200] | [192, 0, 0, 192] | [168, 63, 129, 16])
        }
        // AWS's and Google's.
        IpAddr::V6(address) => {
            matches!(address.segments(), [0xfd00, 0xec2, 0, 0, 0, 0, 0, _] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254])
        }
    }
}

/// Mapped, compatible, NAT64 and 6to4 addresses lead to the IPv4 address that they hold.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] | [0x64, 0xff9b, _, _, _, _, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metadata_host_is_refused_however_it_is_spelled() {
        let hosts = "169.254.169.254 169.254.0.1:6443 169.254.169.254. 169.254.169.254.. 2852039166 0xa9fea9fe \
                     0251.0376.0251.0376 169.254.43518 %31%36%39.254.169.254 100.100.100.200 [::ffff:169.254.169.254] \
                     [0:0:0:0:0:ffff:a9fe:a9fe] [64:ff9b::a9fe:a9fe] [fd00:ec2::254] [FD00:0EC2:0:0:0:0:0:0254] \
                     Metadata.Google.Internal metadata.google.internal.";
        for host in hosts.split_whitespace() {
            assert_eq!(check_url(&format!("https://{host}")), Err(UnsafeApiServer::Metadata), "{host}");
        }
    }

    #[test]
    fn only_a_plain_https_url_passes() {
        for (url, fault) in [
            ("http://k8s.example.com", UnsafeApiServer::NotHttps),
            ("k8s.example.com:6443", UnsafeApiServer::NotHttps),
            ("https://metadata。google。internal", UnsafeApiServer::Malformed),
            ("https://", UnsafeApiServer::Malformed),
            ("https:///user@k8s.example.com", UnsafeApiServer::Malformed),
            ("https://k8s.example.com:99999", UnsafeApiServer::Malformed),
            ("https://k8s.exam\nple.com", UnsafeApiServer::Malformed),
            ("https://admin:hunter2@k8s.example.com", UnsafeApiServer::Userinfo),
            ("https://k8s.example.com/?", UnsafeApiServer::QueryOrFragment),
            ("https://k8s.example.com#x", UnsafeApiServer::QueryOrFragment),
        ] {
            assert_eq!(check_url(url), Err(fault), "{url}");
        }
    }

    #[test]
    fn private_hosts_pass_and_are_known_to_be_out_of_reach() {
        let why = |host: &str| why_unreachable(&check_url(&format!("HTTPS://{host}/k8s/clusters/c-1")).unwrap());
        for (host, reason) in [
            ("127.0.0.1:6443", "loopback"),
            ("[::1]", "loopback"),
            ("localhost", "loopback"),
            ("10.0.0.1", "bare IP"),
            ("kubernetes.default.svc", "private name"),
            ("AB12.gr7.eu-west-1.eks.amazonaws.com", "EKS"),
            ("demo-dns.hcp.westeurope.azmk8s.io:443", "AKS"),
        ] {
            assert!(why(host).unwrap().contains(reason), "{host}");
        }
        assert_eq!(why("gke-1.europe-west1.gke.goog"), None);
    }
}
