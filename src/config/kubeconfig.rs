//! Turns a pasted kubeconfig into a config to review, and lists what would keep a Worker from using that cluster.
//!
//! No credential of the file is ever passed on, and no error quotes it.

use domain::input::{Invalid, trim};
use kube::fields::{self, Fields};
use kube::yaml;
use kube::{Identity, TRUSTED_ROUTES, aks, names};
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use super::texts::{self, MAX_LABEL_UNITS};
use super::{Notice, api_server};

/// The one that deploy/rbac.yaml makes.
const DEFAULT_NAMESPACE: &str = "runners";
const USE_A_SERVICE_ACCOUNT: &str = "Apply deploy/rbac.yaml with this kubeconfig, and give its token as apiToken: \
    kubectl -n runners get secret edgepool-token -o go-template='{{.data.token | base64decode}}'";
const USE_A_TUNNEL: &str = "Run a Cloudflare Tunnel that holds the cluster's CA, and put its host name in apiServerUrl \
    with access: true; or use a Workers VPC `binding`. docs/clusters.md has the steps for each.";
const USE_GKE_DNS: &str = "Switch on the publicly trusted DNS endpoint: gcloud container clusters update CLUSTER \
    --enable-dns-access --enable-k8s-tokens-via-dns. Then import what `gcloud container clusters get-credentials \
    CLUSTER --dns-endpoint` writes.";
const GKE_KEY: &str = "The kind `gke` fetches the tokens that the file gets from gcloud. Give it the JSON key of a \
    service account to which the Role of deploy/rbac.yaml is bound.";
const AKS_CREDENTIALS: &str = "The kind `aks` fetches the tokens that the file gets from kubelogin. Give it the client \
    id and secret of an Entra application to whose object id the Role of deploy/rbac.yaml is bound.";
const DEVELOP_LOCALLY: &str = "For development, `scripts/dev --kube-context NAME` runs the Worker beside the cluster.";

/// One context of a kubeconfig, as a connection. Nothing has been stored.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Import {
    /// The context that was read.
    pub context: String,
    /// Every context of the file.
    pub contexts: Vec<String>,
    /// To review, complete and register.
    #[cfg_attr(test, schemars(with = "super::schema::PartialConfig"))]
    pub config: Value,
    /// The fields and secrets that a registration still needs. Secrets are never copied from the file.
    pub missing_required: Vec<&'static str>,
    /// What cannot work from a deployed Worker. Empty when the cluster can be used as it is.
    pub problems: Vec<Problem>,
    pub notices: Vec<Notice>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Obstacle"))]
pub struct Problem {
    /// A stable code to branch on.
    pub code: &'static str,
    pub message: String,
    /// What to do about it.
    pub remedy: String,
}

/// `context` defaults to the file's `current-context` or, if it names none, to its only context.
pub fn import(text: &str, context: Option<&str>) -> Result<Import, Invalid> {
    let (file, warnings) = read(text)?;
    let contexts: Vec<_> = file.items("/contexts").iter().filter_map(|entry| word(entry, "name")).collect();
    let name = choose_context(&file, &contexts, context)?;
    let context = named(&file, "context", &name).unwrap_or(&Value::Null);
    let cluster_name = word(context, "cluster").unwrap_or_default();
    let cluster = named(&file, "cluster", &cluster_name);
    let cluster = cluster.ok_or_else(|| fault("lacks the cluster that the chosen context names"))?;
    let server = word(cluster, "server").ok_or_else(|| fault("has no `server` for the chosen context's cluster"))?;
    let user = word(context, "user").and_then(|user| named(&file, "user", &user)).unwrap_or(&Value::Null);

    let label = short_label(&name);
    let mut import = Import {
        context: name,
        contexts,
        config: Value::Null,
        missing_required: Vec::new(),
        problems: Vec::new(),
        notices: warnings.into_iter().map(|message| Notice { code: "ambiguous_yaml", message }).collect(),
    };
    let url = import.route(&server, cluster, user);
    let eks = eks_identity(user, url.as_ref(), &cluster_name);
    let mut fields = vec![
        ("label", Some(label)),
        ("apiServerUrl", url.is_some().then(|| server.trim_end_matches('/').to_owned())),
        ("namespace", Some(import.namespace(context))),
        ("image", None),
    ];
    let kind = if let Some(EksIdentity { region, cluster_name, assumes_role }) = eks {
        import.aws_credentials(assumes_role);
        fields.extend([("region", region), ("clusterName", cluster_name)]);
        "eks"
    } else if let Some(AksIdentity { tenant_id, authority_host }) = aks_identity(user) {
        import.notice("aks_credentials", AKS_CREDENTIALS);
        fields.push(("tenantId", tenant_id));
        fields.extend(authority_host.map(|host| ("authorityHost", Some(host.to_owned()))));
        "aks"
    } else if signs_in_to_gke(user) {
        import.notice("gke_key", GKE_KEY);
        "gke"
    } else {
        import.credentials(user);
        "kubernetes"
    };
    import.missing_required.extend(fields.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| *key));
    import.missing_required.extend(Identity::secret_keys(kind));
    let payload: Value = fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    import.config = json!({"kind": kind, kind: payload});
    Ok(import)
}

impl Import {
    fn problem(&mut self, code: &'static str, message: impl Into<String>, remedy: &str) {
        self.problems.push(Problem { code, message: message.into(), remedy: remedy.to_owned() });
    }

    fn notice(&mut self, code: &'static str, message: impl Into<String>) {
        self.notices.push(Notice { code, message: message.into() });
    }

    /// The apiserver's URL, unless it is one that may not be used or shown.
    fn route(&mut self, server: &str, cluster: &Value, user: &Value) -> Option<Url> {
        let url = api_server::check_url(server);
        let url =
            url.map_err(|fault| self.problem("unsafe_url", format!("The server {fault}."), TRUSTED_ROUTES)).ok()?;
        let host = url.host_str().unwrap_or_default();
        let is_gke_dns = host.ends_with(".gke.goog");
        let is_gke = user.text("/exec/command").contains("gke-") || self.context.starts_with("gke_");
        let unreachable = api_server::why_unreachable(&url);
        let remedy = match unreachable {
            _ if is_gke => USE_GKE_DNS,
            Some(api_server::LOOPBACK) => &format!("{DEVELOP_LOCALLY} For a deployed one: {USE_A_TUNNEL}"),
            _ => USE_A_TUNNEL,
        };
        let has_ca = has(cluster, "certificate-authority-data") || has(cluster, "certificate-authority");
        if is_gke_dns {
            let message = "GKE's DNS endpoint takes a ServiceAccount's token only with --enable-k8s-tokens-via-dns.";
            self.notice("gke_tokens_via_dns", message);
        }
        if has_ca && is_gke_dns {
            self.notice(
                "ca_dropped",
                "The file's CA was left out: GKE's DNS endpoint has a publicly trusted certificate.",
            );
        } else if has_ca {
            let message = "The cluster has a CA of its own, and a Worker's fetch trusts only public ones.";
            self.problem("private_ca", message, remedy);
        }
        if cluster.get("insecure-skip-tls-verify") == Some(&Value::Bool(true)) {
            self.problem("insecure_tls", "The file skips the check of the certificate, which a Worker cannot.", remedy);
        }
        if let Some(why) = unreachable {
            self.problem(
                "unreachable_from_edge",
                format!("The server {why}, so a deployed Worker cannot reach it."),
                remedy,
            );
        }
        if has(cluster, "proxy-url") {
            self.problem(
                "proxy_url",
                "The file reaches the cluster through a proxy, which a Worker cannot.",
                USE_A_TUNNEL,
            );
        }
        if has(cluster, "tls-server-name") {
            let message = "The file expects another name in the certificate than the URL's, which a Worker cannot.";
            self.problem("tls_server_name", message, USE_A_TUNNEL);
        }
        if url.path().starts_with("/k8s/clusters/") {
            let message =
                "Rancher takes its own tokens, and a ServiceAccount's only with the cluster's JWT Authentication on.";
            self.notice("rancher_tokens", message);
        }
        Some(url)
    }

    fn namespace(&mut self, context: &Value) -> String {
        word(context, "namespace").filter(|name| names::is_dns_label(name)).unwrap_or_else(|| {
            let message = format!("The context has no valid namespace; deploy/rbac.yaml makes `{DEFAULT_NAMESPACE}`.");
            self.notice("default_namespace", message);
            DEFAULT_NAMESPACE.to_owned()
        })
    }

    fn credentials(&mut self, user: &Value) {
        if has(user, "as") {
            self.notice("impersonation", "The file impersonates another user. edgepool acts as the token's own.");
        }
        let (code, message) = if has(user, "token") || has(user, "tokenFile") {
            let message = "The context's token can be given as apiToken. If it is a person's or an administrator's, \
                           prefer the one of deploy/rbac.yaml, which can only run pods in one namespace.";
            return self.notice("token_not_copied", message);
        } else if has(user, "exec") || has(user, "auth-provider") {
            ("exec_plugin", "The user signs in through a program on your machine, which a Worker cannot run.")
        } else if has(user, "client-certificate-data") || has(user, "client-certificate") {
            (
                "client_certificate",
                "The user signs in with a client certificate, which a Worker's fetch cannot present.",
            )
        } else {
            ("no_token", "The context has no bearer token, which is how edgepool signs in.")
        };
        self.problem(code, message, USE_A_SERVICE_ACCOUNT);
    }

    fn aws_credentials(&mut self, assumes_role: bool) {
        let message = "The kind `eks` mints the tokens that the file gets from the AWS CLI. Give it the keys of an IAM \
                       identity that has an access entry in the cluster.";
        self.notice("eks_keys", message);
        if assumes_role {
            let remedy = "Give the keys' own identity an access entry, or use the kind `kubernetes` with the token of \
                          deploy/rbac.yaml.";
            self.problem("assumed_role", "The file assumes an IAM role first, which edgepool does not.", remedy);
        }
    }
}

struct EksIdentity {
    region: Option<String>,
    cluster_name: Option<String>,
    assumes_role: bool,
}

/// From the arguments of `aws eks get-token` or `aws-iam-authenticator`, and failing that from the URL or the ARN.
fn eks_identity(user: &Value, url: Option<&Url>, cluster_entry: &str) -> Option<EksIdentity> {
    let exec = user.get("exec")?;
    let words = argument_words(exec);
    if !(exec.text("/command").contains("aws-iam-authenticator")
        || words.windows(2).any(|pair| pair == ["eks", "get-token"]))
    {
        return None;
    }
    let option = |names: &[&str]| option_value(&words, names);
    let from_env = || variable(exec, &["AWS_REGION", "AWS_DEFAULT_REGION"]);
    let from_url = || Some(url?.host_str()?.split_once(".eks.amazonaws.com")?.0.rsplit('.').next()?.to_owned());
    let from_arn = || Some(cluster_entry.strip_prefix("arn:")?.split(':').nth(2)?.to_owned());
    Some(EksIdentity {
        region: option(&["--region"]).or_else(from_env).or_else(from_url).or_else(from_arn),
        cluster_name: option(&["--cluster-name", "--cluster-id", "-i"]),
        assumes_role: option(&["--role-arn", "--role", "-r"]).is_some(),
    })
}

struct AksIdentity {
    tenant_id: Option<String>,
    /// `None` for Azure's public cloud.
    authority_host: Option<&'static str>,
}

/// From the arguments of Azure's `kubelogin`. An OIDC plugin has the same name, so AKS's server id decides.
fn aks_identity(user: &Value) -> Option<AksIdentity> {
    let exec = user.get("exec")?;
    let words = argument_words(exec);
    option_value(&words, &["--server-id"]).filter(|id| id.eq_ignore_ascii_case(aks::SERVER_ID))?;
    let tenant_id = option_value(&words, &["--tenant-id", "-t"]).or_else(|| variable(exec, &["AZURE_TENANT_ID"]));
    let cloud = option_value(&words, &["--environment", "-e"]).unwrap_or_default().to_ascii_lowercase();
    let authority_host = match cloud.trim_end_matches("cloud") {
        "azureusgovernment" => Some(aks::US_GOVERNMENT_AUTHORITY),
        "azurechina" => Some(aks::CHINA_AUTHORITY),
        _ => None,
    };
    Some(AksIdentity { tenant_id: tenant_id.filter(|id| texts::tenant(id).is_ok()), authority_host })
}

fn signs_in_to_gke(user: &Value) -> bool {
    // Version 0.1.0 of the command line cannot give a Google key, so it must still get the kind `kubernetes`. It sends
    // empty `args` and no `apiVersion`, without which kubectl refuses a file.
    let is_from_old_cli = !user.has("/exec/apiVersion") && user.pointer("/exec/args") == Some(&json!([]));
    user.text("/exec/command").contains("gke-gcloud-auth-plugin") && !is_from_old_cli
}

/// A plugin's arguments, with `--name=value` and a shell's command line split into words.
fn argument_words(exec: &Value) -> Vec<&str> {
    // One that is not text keeps its place, or a later one, such as a secret, could pass for an option's value.
    let arguments = exec.items("/args").iter().map(|argument| argument.as_str().unwrap_or("?"));
    arguments.flat_map(str::split_whitespace).flat_map(|word| word.splitn(2, '=')).collect()
}

fn option_value(words: &[&str], names: &[&str]) -> Option<String> {
    words.iter().skip_while(|word| !names.contains(word)).nth(1).map(|&word| word.to_owned())
}

fn variable(exec: &Value, names: &[&str]) -> Option<String> {
    word(exec.items("/env").iter().find(|entry| names.contains(&trim(entry.text("/name"))))?, "value")
}

/// The file's content, and the warnings from reading it.
fn read(text: &str) -> Result<(Value, Vec<String>), Invalid> {
    let mut documents = yaml::documents(text).map_err(|error| fault(error.to_string()))?.into_iter();
    let document = documents.next().ok_or_else(|| fault("is empty"))?;
    let file = fields::parse(&document.json).map_err(|invalid| invalid.under("kubeconfig"))?;
    if let Some(second) = documents.next() {
        return Err(fault(format!("has a second document at line {}; give one kubeconfig", second.line)));
    }
    if file.is_string() {
        return Err(fault("is a line of text, such as a path or base64; give the file's decoded content"));
    }
    if file.items("/contexts").is_empty() {
        return Err(fault("has no contexts; `kubectl config view --minify` prints a file that does"));
    }
    Ok((file, document.warnings))
}

fn choose_context(file: &Value, contexts: &[String], asked: Option<&str>) -> Result<String, Invalid> {
    let asked = asked.map(trim).filter(|name| !name.is_empty()).map(str::to_owned);
    let only = contexts.first().filter(|_| contexts.len() == 1).cloned();
    let current = word(file, "current-context");
    let why = match (&asked, &current) {
        (Some(_), _) => "must be",
        (None, Some(_)) => "is required, as the file lacks its current-context, and must be",
        (None, None) => "is required, as none is current, and must be",
    };
    let count = contexts.len();
    asked.or(current).or(only).filter(|name| contexts.contains(name)).ok_or_else(|| {
        Invalid::at(
            "context",
            format!("{why} one of the file's {count} contexts, which `kubectl config get-contexts` lists"),
        )
    })
}

/// EKS names a context by its cluster's ARN, which ends in the part that people know.
fn short_label(context: &str) -> String {
    let name = context.split_once(":cluster/").map_or(context, |(_, name)| name);
    let mut units = 0;
    let fits = |c: &char| {
        units += c.len_utf16();
        units <= MAX_LABEL_UNITS
    };
    name.chars().take_while(fits).collect()
}

fn fault(message: impl Into<String>) -> Invalid {
    Invalid::at("kubeconfig", message)
}

/// The file's `clusters`, `contexts` and `users` are each a list of `{name, <kind>}`.
fn named<'a>(file: &'a Value, kind: &str, name: &str) -> Option<&'a Value> {
    file.items(&format!("/{kind}s")).iter().find(|entry| word(entry, "name").as_deref() == Some(name))?.get(kind)
}

fn word(object: &Value, key: &str) -> Option<String> {
    match object.get(key)? {
        Value::String(text) => Some(trim(text).to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn has(object: &Value, key: &str) -> bool {
    object.get(key).is_some_and(|value| !value.is_null() && value != "")
}
