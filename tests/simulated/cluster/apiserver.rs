//! The apiserver's answers, as measured on Kubernetes 1.34.

use std::collections::BTreeMap;

use host::FetchRequest;
use serde_json::{Value, json};

use super::harness::Harness;
use super::pod::{Death, Pod, Stage};
use super::wire::{Call, Verb};
use super::{Cluster, POOL_URL, PodId};
use crate::machine::{RequestExt, Served, secs};

pub fn status_json(code: u16, reason: &str, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "reason": reason, "code": code})
}

pub fn status(code: u16, reason: &str, message: &str) -> Served {
    Served::json(code, &status_json(code, reason, message))
}

fn json_text(code: u16, text: String) -> Served {
    Served::text(code, text).header("content-type", "application/json")
}

pub fn selector(call: &Call) -> BTreeMap<String, String> {
    let terms = call.query.get("labelSelector").into_iter().flat_map(|text| text.split(','));
    terms.map(|term| term.split_once('=').unwrap()).map(|(key, value)| (key.into(), value.into())).collect()
}

/// The RBAC verb and resource that a call needs.
fn permission(verb: Verb) -> (&'static str, &'static str) {
    match verb {
        Verb::Create => ("create", "pods"),
        Verb::Get | Verb::Review | Verb::SignIn | Verb::Other => ("get", "pods"),
        Verb::List => ("list", "pods"),
        Verb::Watch => ("watch", "pods"),
        Verb::Delete => ("delete", "pods"),
        Verb::Log => ("get", "pods/log"),
        Verb::Events => ("list", "events"),
        Verb::CreateClaim => ("create", "persistentvolumeclaims"),
        Verb::GetClaim => ("get", "persistentvolumeclaims"),
        Verb::ListClaims => ("list", "persistentvolumeclaims"),
        Verb::DeleteClaim => ("delete", "persistentvolumeclaims"),
        Verb::Health | Verb::Channel | Verb::Read | Verb::Output => ("get", "pods/proxy"),
        Verb::Send | Verb::Repos => ("create", "pods/proxy"),
        Verb::Stop | Verb::RemoveFolder => ("delete", "pods/proxy"),
    }
}

impl Cluster {
    pub(super) fn answer(&self, call: &mut Call, request: &FetchRequest) -> Served {
        call.arrived_at = Some(self.clock.now());
        if call.address == POOL_URL {
            return self.answer_as_pool(call, request);
        }
        // The apiserver checks a WebSocket's token only at its handshake.
        let home = call.is_on_channel.then(|| call.namespace.clone());
        let Some(home) = home.or_else(|| self.state().tokens.get(&call.token).cloned()) else {
            return status(401, "Unauthorized", "Unauthorized");
        };
        match call.verb {
            Verb::Review => return self.review(&home, request.json()),
            Verb::Other => return status(404, "NotFound", "the server could not find the requested resource"),
            _ => {}
        }
        if home != call.namespace || self.state().denied.contains(&call.verb) {
            let ((verb, resource), namespace) = (permission(call.verb), &call.namespace);
            let message = format!(
                "pods is forbidden: User \"system:serviceaccount:{home}:runner\" cannot {verb} resource \"{resource}\" \
                 in API group \"\" in the namespace \"{namespace}\""
            );
            return status(403, "Forbidden", &message);
        }
        match call.verb {
            Verb::Create => return self.create(call, request.json()),
            Verb::List => return self.list(call),
            Verb::Watch => return self.watch(call),
            Verb::Events => return self.events(call),
            Verb::CreateClaim | Verb::GetClaim | Verb::ListClaims | Verb::DeleteClaim => {
                return self.answer_about_claims(call, || request.json());
            }
            _ => {}
        }
        let Some(id) = self.find(&call.namespace, &call.pod) else {
            return status(404, "NotFound", &format!("pods \"{}\" not found", call.pod));
        };
        call.reached_pod = Some(id);
        match call.verb {
            Verb::Get => json_text(200, self.pod(id).json.clone()),
            Verb::Delete => self.delete(id, &request.json()),
            Verb::Log => self.log(id, call),
            _ => self.proxy(id, call, request),
        }
    }

    /// Creates a pod directly, as another client of the cluster would.
    pub fn add_pod(&self, namespace: &str, manifest: Value) -> PodId {
        let id = self.state().pods.len();
        let (boot, behaviour) = self.new_pods.borrow_mut()();
        let harness = Harness::new(&manifest, behaviour, self.state().has_channels);
        self.state().pods.push(Pod::new(namespace, format!("uid-{id}"), manifest, boot, harness, self.clock.now()));
        let name = self.pod(id).name.clone();
        self.state().by_name.insert((namespace.to_owned(), name), id);
        self.publish(id, "ADDED");
        self.schedule(id);
        id
    }

    fn find(&self, namespace: &str, name: &str) -> Option<PodId> {
        let id = self.state().by_name.get(&(namespace.to_owned(), name.to_owned())).copied();
        id.filter(|id| self.pod(*id).gone_at.is_none())
    }

    fn create(&self, call: &mut Call, manifest: Value) -> Served {
        let name = &call.pod;
        let used = || self.pods_where(|pod| pod.is_active() && pod.namespace == call.namespace).len();
        let quota = self.state().quota;
        // The quota is checked before the name.
        if let Some((limit, used)) = quota.map(|limit| (limit, used())).filter(|(limit, used)| used >= limit) {
            let figures = format!("requested: pods=1, used: pods={used}, limited: pods={limit}");
            return status(403, "Forbidden", &format!("pods \"{name}\" is forbidden: exceeded quota: runs, {figures}"));
        }
        if let Some(id) = self.find(&call.namespace, name) {
            let prefix = if self.pod(id).terminating_since.is_some() { "object is being deleted: " } else { "" };
            return status(409, "AlreadyExists", &format!("{prefix}pods \"{name}\" already exists"));
        }
        if call.query.contains_key("dryRun") {
            return Served::json(201, &manifest);
        }
        let id = self.add_pod(&call.namespace, manifest);
        call.reached_pod = Some(id);
        json_text(201, self.pod(id).json.clone())
    }

    /// All pages show the pods that existed at the first, and carry its version.
    fn list(&self, call: &Call) -> Served {
        let mut state = self.state();
        let (version, mut items) = if let Some(token) = call.query.get("continue").filter(|token| !token.is_empty()) {
            state.continuations[token.trim_start_matches("page=").parse::<usize>().unwrap()].clone()
        } else {
            let selector = selector(call);
            let is_listed =
                |pod: &&Pod| pod.gone_at.is_none() && pod.namespace == call.namespace && pod.matches(&selector);
            (state.version(), state.pods.iter().filter(is_listed).map(|pod| pod.json.clone()).collect())
        };
        let limit = call.query.get("limit").map_or(usize::MAX, |limit| limit.parse().unwrap());
        let rest = items.split_off(limit.min(state.page_size).min(items.len()));
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if !rest.is_empty() {
            metadata["continue"] = format!("page={}", state.continuations.len()).into();
            state.continuations.push((version, rest));
        }
        let items = items.join(",");
        json_text(200, format!(r#"{{"kind":"PodList","apiVersion":"v1","metadata":{metadata},"items":[{items}]}}"#))
    }

    fn events(&self, call: &Call) -> Served {
        let (kind, name) = call.query["fieldSelector"].split_once(",involvedObject.name=").unwrap();
        if kind == "involvedObject.kind=PersistentVolumeClaim" {
            return self.claim_events(call, name);
        }
        assert_eq!(kind, "involvedObject.kind=Pod");
        let state = self.state();
        let pods = state.pods.iter().filter(|pod| pod.namespace == call.namespace && pod.name == name);
        let items = pods
            .flat_map(|pod| &pod.events)
            .map(|(reason, message)| json!({"involvedObject": {"name": name}, "reason": reason, "message": message}));
        Served::json(200, &json!({"kind": "EventList", "items": items.collect::<Value>()}))
    }

    fn delete(&self, id: PodId, options: &Value) -> Served {
        if options["preconditions"]["uid"].as_str().is_some_and(|uid| uid != self.pod(id).uid) {
            return status(409, "Conflict", "the UID in the precondition does not match the UID in record");
        }
        self.state().pods[id].delete_received_at.get_or_insert(self.clock.now());
        if options["gracePeriodSeconds"] == 0 {
            self.remove(id);
        } else {
            self.terminate(id, Death::Deleted);
        }
        json_text(200, self.pod(id).json.clone())
    }

    fn log(&self, id: PodId, call: &Call) -> Served {
        let container = call.query.get("container").map_or("executor", String::as_str);
        match self.pod(id).stage {
            Stage::Created | Stage::Unschedulable { .. } => Served::text(204, ""),
            Stage::Running | Stage::Ended(_) => {
                let log = Served::text(200, format!("listening on 8080\nlast words of {container}\n"));
                if call.query.contains_key("follow") && self.pod(id).is_active() { log.then_hang() } else { log }
            }
            Stage::InitKilled if container == "setup" => Served::text(200, "last words of setup\n"),
            _ => status(400, "BadRequest", &format!("container \"{container}\" is waiting to start")),
        }
    }

    fn proxy(&self, id: PodId, call: &mut Call, request: &FetchRequest) -> Served {
        let (now, mut state) = (self.clock.now(), self.state());
        let pod = &mut state.pods[id];
        let unavailable = |cause| status(503, "ServiceUnavailable", &format!("error trying to reach service: {cause}"));
        if !pod.has_address() {
            status(400, "BadRequest", "address not allowed")
        } else if !pod.is_active() || matches!(pod.death, Some((_, Death::NodeRemoved))) {
            // The apiserver still dials the dead pod's address.
            unavailable("dial tcp 10.244.0.9:8080: i/o timeout").after(secs(30))
        } else if pod.death.is_some() || pod.harness.listens_from.is_none_or(|from| now < from) {
            unavailable("dial tcp 10.244.0.9:8080: connect: connection refused")
        } else if call.verb == Verb::Channel && pod.harness.opens_channel(request) {
            drop(state);
            self.open_channel(id, request)
        } else {
            let served = pod.harness.answer(call, request, now);
            drop(state);
            if matches!(call.verb, Verb::Send | Verb::Stop) {
                self.report_end_when_due(id, call.job.clone());
            }
            served
        }
    }

    fn review(&self, home: &str, mut review: Value) -> Served {
        let asked = &review["spec"]["resourceAttributes"];
        let below = asked["subresource"].as_str().filter(|name| !name.is_empty());
        let resource = asked["resource"].as_str().unwrap();
        let resource = below.map_or(resource.to_owned(), |name| format!("{resource}/{name}"));
        let is_asked = |verb: &Verb| permission(*verb) == (asked["verb"].as_str().unwrap_or_default(), &resource);
        let is_allowed = asked["namespace"] == home && !self.state().denied.iter().any(is_asked);
        review["status"] = json!({"allowed": is_allowed});
        Served::json(201, &review)
    }
}
