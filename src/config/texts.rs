//! The checks for the texts of a config. Each fault reads as the end of a sentence about its field.

use kube::aks;
use kube::names::{
    self, HARNESS_CONTAINER, MANAGED_BY_LABEL, OWNER_LABEL, PORT_VARIABLE, RESERVED_PREFIX, RUN_ANNOTATION, RUN_LABEL,
    SECRET_VARIABLE,
};

use super::builtin::BUILTIN;
use super::cluster::BUILT_IN_VARIANTS;

pub const MAX_LABEL_UNITS: usize = 120;
pub const MAX_URL_UNITS: usize = 2000;

pub fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

/// In UTF-16 units, which is how JavaScript clients measure a string.
pub fn length(text: &str, max: usize) -> Result<(), String> {
    require((1..=max).contains(&text.encode_utf16().count()), &format!("must be 1 to {max} characters long"))
}

pub fn one_of(text: &str, words: &[&str]) -> Result<(), String> {
    require(words.contains(&text), &format!("must be one of: {}", words.join(", ")))
}

pub fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || punctuation.contains(c))
}

/// A connection's name, for people.
pub fn label(text: &str) -> Result<(), String> {
    length(text, MAX_LABEL_UNITS)
}

/// Checks only the length. The URL policies check the host.
pub fn url(text: &str) -> Result<(), String> {
    length(text, MAX_URL_UNITS)
}

pub fn dns_label(text: &str) -> Result<(), String> {
    require(
        names::is_dns_label(text),
        "must be at most 63 lower-case letters, digits or dashes, with no dash at an end",
    )
}

pub fn object_name(text: &str) -> Result<(), String> {
    let fault = "must be a Kubernetes name: lower-case letters, digits, dashes and dots, without a namespace";
    require(names::is_dns_subdomain(text), fault)
}

pub fn qualified_name(text: &str) -> Result<(), String> {
    let fault = "must be `name` or `example.com/name`, with a name of at most 63 letters, digits, dashes, dots or \
                 underscores that starts and ends with a letter or a digit";
    require(names::is_qualified_name(text), fault)
}

pub fn label_value(text: &str) -> Result<(), String> {
    let fault = "must be at most 63 letters, digits, dashes, dots or underscores, and start and end with a letter or \
                 a digit; an annotation may hold any text";
    require(names::is_label_value(text), fault)
}

pub fn metadata_key(key: &str) -> Result<(), String> {
    require(![OWNER_LABEL, MANAGED_BY_LABEL, RUN_LABEL, RUN_ANNOTATION].contains(&key), "is set by edgepool")?;
    qualified_name(key)
}

/// Unlike a label's, an annotation's prefix may have capitals.
pub fn annotation_key(key: &str) -> Result<(), String> {
    metadata_key(&key.to_ascii_lowercase())
}

pub fn volume_name(name: &str) -> Result<(), String> {
    let fault = format!("must not start with {RESERVED_PREFIX}, which marks what edgepool adds to the pod");
    require(!name.starts_with(RESERVED_PREFIX), &fault)?;
    dns_label(name)
}

pub fn container_name(name: &str) -> Result<(), String> {
    require(name != HARNESS_CONTAINER, "is the name of the harness's container")?;
    volume_name(name)
}

pub fn variable_name(name: &str) -> Result<(), String> {
    require(!name.contains('='), "must not hold =; what follows it goes in `value`")?;
    require(name.bytes().all(|byte| byte.is_ascii_graphic()), "must be ASCII, without spaces")
}

pub fn harness_variable_name(name: &str) -> Result<(), String> {
    require(name != PORT_VARIABLE, "is set by edgepool, from harnessPort")?;
    require(name != SECRET_VARIABLE, "is set by edgepool, which gives each pod a secret of its own")?;
    variable_name(name)
}

/// Catches only common mistakes, because container runtimes differ in the references that they accept.
pub fn image(text: &str) -> Result<(), String> {
    length(text, 500)?;
    require(!text.contains("://"), "must be written without a scheme, as in registry.example.com/name:tag")?;
    require(text.bytes().all(|byte| byte.is_ascii_graphic()), "must be one word, such as registry.example.com/name:tag")
}

pub fn harness_image(text: &str) -> Result<(), String> {
    require(text == BUILTIN || !text.eq_ignore_ascii_case(BUILTIN), "must be in lower case: builtin")?;
    image(text)
}

/// A runtime would take a bare word for a user of Docker Hub.
pub fn registry(text: &str) -> Result<(), String> {
    length(text, 400)?;
    let host = text.split('/').next().unwrap_or_default();
    let is_host = host == "localhost" || host.contains(['.', ':']);
    let is_plain = !text.contains("://") && is_made_of(text, ".-_:/[]");
    require(
        is_host && is_plain,
        "must be a host in lower case, with an optional path, as in registry.example.com/tools",
    )
}

pub fn slug(text: &str) -> Result<(), String> {
    length(text, 64)?;
    let fault = "must be lower-case letters, digits or dashes, and not start with a dash";
    require(is_made_of(text, "-") && !text.starts_with('-'), fault)
}

pub fn variant(name: &str) -> Result<(), String> {
    require(!BUILT_IN_VARIANTS.contains(&name), "is built in; set image, imageUi or imageDeploy")?;
    slug(name)
}

pub fn binding(name: &str) -> Result<(), String> {
    length(name, 128)?;
    require(is_made_of(&name.to_ascii_lowercase(), "_-$"), "must be the name of a binding, such as PROD_CLUSTER")
}

pub fn region(text: &str) -> Result<(), String> {
    require(text.len() <= 64 && is_made_of(text, "-"), "must be a region's code, such as eu-west-1")
}

pub fn cluster_name(text: &str) -> Result<(), String> {
    length(text, 120)?;
    require(!text.starts_with("arn:"), "must be the cluster's name, which is the part of its ARN after `cluster/`")?;
    require(text.bytes().all(|byte| byte.is_ascii_graphic()), "must be one word, as in `aws eks list-clusters`")
}

pub fn tenant(text: &str) -> Result<(), String> {
    let fault = "must be the tenant's id or domain, as `az account show --query tenantId --output tsv` prints it";
    require(names::is_dns_subdomain(&text.to_ascii_lowercase()), fault)
}

/// The client secret is sent there, so only Entra's own hosts pass.
pub fn authority_host(text: &str) -> Result<(), String> {
    one_of(text, &[aks::PUBLIC_AUTHORITY, aks::US_GOVERNMENT_AUTHORITY, aks::CHINA_AUTHORITY])
}

pub fn host_and_port(text: &str) -> Result<(), String> {
    length(text, 255)?;
    let (host, port) = text.split_once(':').unwrap_or((text, "443"));
    let is_port = (1..=5).contains(&port.len()) && port.bytes().all(|byte| byte.is_ascii_digit());
    let is_host = !host.is_empty() && is_made_of(&host.to_ascii_lowercase(), ".-");
    require(is_host && is_port, "must be a host with an optional port, without https:// or a path")
}

pub fn claim_size(text: &str) -> Result<(), String> {
    kube::quantity::check("ephemeral-storage", text)?;
    require(kube::quantity::Quantity::parse(text).is_some_and(|size| size.0 > 0), "must be more than 0, such as 10Gi")
}

pub fn mount_path(text: &str) -> Result<(), String> {
    length(text, 4096)?;
    let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(':');
    let names = text.strip_prefix('/').filter(|below| below.split('/').all(is_name));
    require(names.is_some(), "must be an absolute path with no slash at its end, such as /work")
}
