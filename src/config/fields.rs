//! The rule for each field of a cluster's config.

use super::cluster::BUILT_IN_VARIANTS;
use super::rules::Rule::{self, Flag, Kubernetes, List, Map, Object, Quantities, Text, Verbatim, Whole};
use super::rules::{Field, optional, required};
use crate::kube::names::{
    self, HARNESS_CONTAINER, MANAGED_BY_LABEL, OWNER_LABEL, PORT_VARIABLE, RESERVED_PREFIX, RUN_ANNOTATION, RUN_LABEL,
    SECRET_VARIABLE,
};
use crate::kube::quantity;

const DAY: u64 = 24 * 3600;
const UNIX_ID: Rule = Whole(0, i32::MAX as u64);
const PORT: Rule = Whole(1, 65_535);
const WORDS: Rule = List(&Verbatim);
const ANY_OBJECT: Rule = Kubernetes(&[]);
const RESOURCE_FIELDS: &[Field] = &[optional("requests", Quantities), optional("limits", Quantities)];
const RESOURCES: Rule = Object(&[RESOURCE_FIELDS]);

pub const KUBERNETES: Rule = Object(&[CLUSTER, POD, LIMITS]);
pub const EKS: Rule = Object(&[CLUSTER, AWS, POD, LIMITS]);

/// Optional in the payload of every kind.
pub const LIMITS: &[Field] = &[
    optional("maxRuns", Whole(1, 5000)),
    optional("maxQueuedRuns", Whole(0, 50_000)),
    optional("queueTimeoutSeconds", Whole(1, 30 * DAY)),
    optional("startTimeoutSeconds", Whole(1, DAY)),
    optional("idleTimeoutSeconds", Whole(1, 30 * DAY)),
    optional("maxLifetimeSeconds", Whole(1, 30 * DAY)),
    optional("retentionSeconds", Whole(1, 365 * DAY)),
];

const CLUSTER: &[Field] = &[
    required("label", Text(|text| length(text, 120))),
    required("apiServerUrl", Text(|text| length(text, 2000))),
    required("namespace", Text(dns_label)),
    optional("caCertPem", Text(|_| Ok(()))),
    optional("insecureSkipTlsVerify", Flag),
    optional("access", Flag),
    optional("binding", Text(binding)),
    optional("warmPool", List(&WARM_PODS)),
];

const AWS: &[Field] = &[
    required("region", Text(region)),
    required("clusterName", Text(cluster_name)),
    optional("stsHost", Text(host_and_port)),
];

const POD: &[Field] = &[
    required("image", Text(image)),
    optional("imageUi", Text(image)),
    optional("imageDeploy", Text(image)),
    optional("imageVariants", Map(variant, &Text(image))),
    optional("harnessImage", Text(image)),
    optional("harnessPort", PORT),
    optional("imagePullSecretName", Text(object_name)),
    optional("serviceAccountName", Text(object_name)),
    optional("resources", RESOURCES),
    optional("resourcesBySize", Map(|size| length(size, 128), &Quantities)),
    optional("podResources", RESOURCES),
    optional("shmSize", Text(|size| quantity::check("memory", size))),
    optional("nodeSelector", Map(qualified_name, &Text(label_value))),
    optional("labels", Map(metadata_key, &Text(label_value))),
    optional("annotations", Map(annotation_key, &Verbatim)),
    optional("tolerations", List(&TOLERATION)),
    optional("affinity", AFFINITY),
    optional("priorityClassName", Text(object_name)),
    optional("runtimeClassName", Text(object_name)),
    optional("podSecurity", Text(|level| one_of(level, &["baseline", "restricted"]))),
    optional("fsGroup", UNIX_ID),
    optional("securityContext", SECURITY_CONTEXT),
    optional("readinessProbe", PROBE),
    optional("command", WORDS),
    optional("args", WORDS),
    optional("env", List(&HARNESS_VARIABLE)),
    optional("envFrom", List(&VARIABLE_SOURCE)),
    optional("volumeMounts", List(&MOUNT)),
    optional("volumes", List(&VOLUME)),
    optional("initContainers", List(&CONTAINER)),
    optional("sidecars", List(&CONTAINER)),
    optional("gitCredentials", List(&GIT_CREDENTIAL)),
];

const WARM_PODS: Rule = Object(&[&[
    required("size", Whole(0, 500)),
    optional("image", Text(|name| length(name, 64))),
    optional("instanceSize", Text(|size| length(size, 128))),
]]);

const GIT_CREDENTIAL: Rule = Object(&[&[required("name", Text(object_name)), optional("container", Text(dns_label))]]);

const CONTAINER: Rule = Kubernetes(&[
    required("name", Text(container_name)),
    required("image", Text(image)),
    optional("command", WORDS),
    optional("args", WORDS),
    optional("env", List(&VARIABLE)),
    optional("envFrom", List(&VARIABLE_SOURCE)),
    optional("ports", List(&Kubernetes(&[required("containerPort", PORT)]))),
    optional("resources", Kubernetes(RESOURCE_FIELDS)),
    optional("volumeMounts", List(&MOUNT)),
    optional("securityContext", SECURITY_CONTEXT),
    optional("startupProbe", PROBE),
    optional("readinessProbe", PROBE),
    optional("livenessProbe", PROBE),
    optional("workingDir", Verbatim),
    optional("imagePullPolicy", Text(|policy| one_of(policy, &["Always", "IfNotPresent", "Never"]))),
]);

const VARIABLE: Rule = Kubernetes(&[
    required("name", Text(variable_name)),
    optional("value", Verbatim),
    optional("valueFrom", ANY_OBJECT),
]);

const HARNESS_VARIABLE: Rule = Kubernetes(&[
    required("name", Text(harness_variable_name)),
    optional("value", Verbatim),
    optional("valueFrom", ANY_OBJECT),
]);

const VARIABLE_SOURCE: Rule = Kubernetes(&[optional("secretRef", ANY_OBJECT), optional("configMapRef", ANY_OBJECT)]);

/// A volume with a misspelt source is made an empty directory, so the common ones are listed for their spelling.
const VOLUME: Rule = Kubernetes(&[
    required("name", Text(volume_name)),
    optional("emptyDir", ANY_OBJECT),
    optional("secret", ANY_OBJECT),
    optional("configMap", ANY_OBJECT),
    optional("projected", ANY_OBJECT),
    optional("persistentVolumeClaim", ANY_OBJECT),
    optional("hostPath", ANY_OBJECT),
]);

const MOUNT: Rule = Kubernetes(&[
    required("name", Text(volume_name)),
    required("mountPath", Text(|path| length(path, 4096))),
    optional("readOnly", Flag),
    optional("subPath", Verbatim),
]);

const SECURITY_CONTEXT: Rule = Kubernetes(&[
    optional("runAsUser", UNIX_ID),
    optional("runAsGroup", UNIX_ID),
    optional("runAsNonRoot", Flag),
    optional("privileged", Flag),
    optional("allowPrivilegeEscalation", Flag),
    optional("readOnlyRootFilesystem", Flag),
    optional("capabilities", Kubernetes(&[optional("add", WORDS), optional("drop", WORDS)])),
    optional("seccompProfile", ANY_OBJECT),
]);

const PROBE: Rule = Kubernetes(&[
    optional("httpGet", ANY_OBJECT),
    optional("tcpSocket", ANY_OBJECT),
    optional("exec", ANY_OBJECT),
    optional("initialDelaySeconds", Whole(0, DAY)),
    optional("periodSeconds", Whole(0, DAY)),
    optional("timeoutSeconds", Whole(0, DAY)),
    optional("failureThreshold", Whole(0, 100_000)),
]);

const AFFINITY: Rule = Kubernetes(&[
    optional("nodeAffinity", ANY_OBJECT),
    optional("podAffinity", ANY_OBJECT),
    optional("podAntiAffinity", ANY_OBJECT),
]);

const TOLERATION: Rule = Kubernetes(&[
    optional("key", Text(qualified_name)),
    optional("operator", Verbatim),
    optional("value", Verbatim),
    optional("effect", Text(|effect| one_of(effect, &["NoSchedule", "PreferNoSchedule", "NoExecute"]))),
]);

pub fn demand(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

/// In UTF-16 units, as the browsers that read the config back count.
pub fn length(text: &str, max: usize) -> Result<(), String> {
    demand((1..=max).contains(&text.encode_utf16().count()), &format!("must be 1 to {max} characters long"))
}

pub fn one_of(text: &str, words: &[&str]) -> Result<(), String> {
    demand(words.contains(&text), &format!("must be one of: {}", words.join(", ")))
}

pub fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || punctuation.contains(c))
}

pub fn dns_label(text: &str) -> Result<(), String> {
    demand(names::is_dns_label(text), "must be at most 63 lower-case letters, digits or dashes, with no dash at an end")
}

fn object_name(text: &str) -> Result<(), String> {
    let fault = "must be a Kubernetes name: lower-case letters, digits, dashes and dots, without a namespace";
    demand(names::is_dns_subdomain(text), fault)
}

fn qualified_name(text: &str) -> Result<(), String> {
    let fault = "must be `name` or `example.com/name`, with a name of at most 63 letters, digits, dashes, dots or \
                 underscores that starts and ends with a letter or a digit";
    demand(names::is_qualified_name(text), fault)
}

fn label_value(text: &str) -> Result<(), String> {
    let fault = "must be at most 63 letters, digits, dashes, dots or underscores, and start and end with a letter or \
                 a digit; an annotation may hold any text";
    demand(names::is_label_value(text), fault)
}

fn metadata_key(key: &str) -> Result<(), String> {
    demand(![OWNER_LABEL, MANAGED_BY_LABEL, RUN_LABEL, RUN_ANNOTATION].contains(&key), "is set by edgepool")?;
    qualified_name(key)
}

/// Unlike a label's, an annotation's prefix may have capitals.
fn annotation_key(key: &str) -> Result<(), String> {
    metadata_key(&key.to_ascii_lowercase())
}

fn volume_name(name: &str) -> Result<(), String> {
    let fault = format!("must not start with {RESERVED_PREFIX}, which marks what edgepool adds to the pod");
    demand(!name.starts_with(RESERVED_PREFIX), &fault)?;
    dns_label(name)
}

fn container_name(name: &str) -> Result<(), String> {
    demand(name != HARNESS_CONTAINER, "is the name of the harness's container")?;
    volume_name(name)
}

fn variable_name(name: &str) -> Result<(), String> {
    demand(!name.contains('='), "must not hold =; what follows it goes in `value`")?;
    demand(name.bytes().all(|byte| byte.is_ascii_graphic()), "must be ASCII, without spaces")
}

fn harness_variable_name(name: &str) -> Result<(), String> {
    demand(name != PORT_VARIABLE, "is set by edgepool, from harnessPort")?;
    demand(name != SECRET_VARIABLE, "is set by edgepool, which gives each pod a secret of its own")?;
    variable_name(name)
}

/// Whether the rest is a valid reference is the node's to say, as runtimes differ.
fn image(text: &str) -> Result<(), String> {
    length(text, 500)?;
    demand(!text.contains("://"), "must be written without a scheme, as in registry.example.com/name:tag")?;
    demand(text.bytes().all(|byte| byte.is_ascii_graphic()), "must be one word, such as registry.example.com/name:tag")
}

pub fn slug(text: &str) -> Result<(), String> {
    length(text, 64)?;
    let fault = "must be lower-case letters, digits or dashes, and not start with a dash";
    demand(is_made_of(text, "-") && !text.starts_with('-'), fault)
}

fn variant(name: &str) -> Result<(), String> {
    demand(!BUILT_IN_VARIANTS.contains(&name), "is built in; set image, imageUi or imageDeploy")?;
    slug(name)
}

fn binding(name: &str) -> Result<(), String> {
    length(name, 128)?;
    demand(is_made_of(&name.to_ascii_lowercase(), "_-$"), "must be the name of a binding, such as PROD_CLUSTER")
}

fn region(text: &str) -> Result<(), String> {
    demand(text.len() <= 64 && is_made_of(text, "-"), "must be a region's code, such as eu-west-1")
}

fn cluster_name(text: &str) -> Result<(), String> {
    length(text, 120)?;
    demand(!text.starts_with("arn:"), "must be the cluster's name, which is the part of its ARN after `cluster/`")?;
    demand(text.bytes().all(|byte| byte.is_ascii_graphic()), "must be one word, as in `aws eks list-clusters`")
}

fn host_and_port(text: &str) -> Result<(), String> {
    length(text, 255)?;
    let (host, port) = text.split_once(':').unwrap_or((text, "443"));
    let is_port = (1..=5).contains(&port.len()) && port.bytes().all(|byte| byte.is_ascii_digit());
    let is_host = !host.is_empty() && is_made_of(&host.to_ascii_lowercase(), ".-");
    demand(is_host && is_port, "must be a host with an optional port, without https:// or a path")
}
