//! The rule for each field of a cluster's config.

use kube::quantity;

use super::repos;
use super::rules::Rule::{self, Flag, Kubernetes, List, Map, Object, Quantities, Text, Verbatim, Whole};
use super::rules::{Field, optional, required};
use super::texts::{
    annotation_key, authority_host, binding, claim_size, cluster_name, container_name, dns_label, harness_image,
    harness_variable_name, host_and_port, image, label, label_value, length, metadata_key, mount_path, object_name,
    one_of, qualified_name, region, registry, tenant, url, variable_name, variant, volume_name,
};

const DAY: u64 = 24 * 3600;
const UNIX_ID: Rule = Whole(0, i32::MAX as u64);
const PORT: Rule = Whole(1, 65_535);
const WORDS: Rule = List(&Verbatim);
const ANY_OBJECT: Rule = Kubernetes(&[]);
const RESOURCE_FIELDS: &[Field] = &[optional("requests", Quantities), optional("limits", Quantities)];
const RESOURCES: Rule = Object(&[RESOURCE_FIELDS]);

pub const KUBERNETES: Rule = Object(&[CLUSTER, POD, LIMITS]);
pub const EKS: Rule = Object(&[CLUSTER, AWS, POD, LIMITS]);
pub const AKS: Rule = Object(&[CLUSTER, AZURE, POD, LIMITS]);

/// Optional in the payload of every kind.
pub const LIMITS: &[Field] = &[
    optional("maxRuns", Whole(1, 5000)),
    optional("maxQueuedRuns", Whole(0, 50_000)),
    optional("queueTimeoutSeconds", Whole(1, 30 * DAY)),
    optional("startTimeoutSeconds", Whole(1, DAY)),
    optional("idleTimeoutSeconds", Whole(1, 30 * DAY)),
    optional("maxLifetimeSeconds", Whole(1, 30 * DAY)),
    optional("retentionSeconds", Whole(1, 365 * DAY)),
    optional("recordCommands", Flag),
];

const CLUSTER: &[Field] = &[
    required("label", Text(label)),
    required("apiServerUrl", Text(url)),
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

const AZURE: &[Field] = &[required("tenantId", Text(tenant)), optional("authorityHost", Text(authority_host))];

const POD: &[Field] = &[
    required("image", Text(image)),
    optional("imageUi", Text(image)),
    optional("imageDeploy", Text(image)),
    optional("imageVariants", Map(variant, &Text(image))),
    optional("harnessImage", Text(harness_image)),
    optional("harnessRegistry", Text(registry)),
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
    optional("storage", STORAGE),
    optional("repos", List(&REPO)),
    optional("repoCache", REPO_CACHE),
];

const REPO: Rule = Object(&[&[
    required("key", Text(repos::key)),
    required("url", Text(repos::url)),
    optional("credentials", Text(object_name)),
]]);

const REPO_CACHE: Rule =
    Object(&[&[required("image", Text(image)), optional("resources", RESOURCES), optional("preferNodes", Flag)]]);

const STORAGE: Rule = Object(&[&[
    required("size", Text(claim_size)),
    optional("className", Text(object_name)),
    optional("mountPath", Text(mount_path)),
    optional("maxPausedRuns", Whole(1, 10_000)),
    optional("maxPausedSeconds", Whole(1, 365 * DAY)),
]]);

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

/// Kubernetes turns a volume with a misspelt source into an `emptyDir`, so common sources are listed to catch typos.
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
