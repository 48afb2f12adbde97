//! Stand-ins for the token endpoints of Google and Entra. They check each request as those do, and the model cluster
//! accepts their tokens until they expire.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use host::FetchRequest;
use rsa::PrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use serde_json::{Value, json};
use sha2::Sha256;

use super::{Cluster, NAMESPACE};
use crate::machine::{Machine, RequestExt, Served, millis, secs};

pub const GOOGLE_KEY: &str = include_str!("../../fixtures/google/key.json");
pub const GOOGLE_URL: &str = "https://oauth2.googleapis.com/token";
pub const TENANT: &str = "11111111-2222-3333-4444-555555555555";
pub const CLIENT_ID: &str = "99999999-8888-7777-6666-555555555555";
/// It has characters that a form must encode.
pub const CLIENT_SECRET: &str = "SECRET-a+b&c=d~e%";

type Form = BTreeMap<String, String>;
/// A status, an `error` and an `error_description`.
type Refusal = (u16, &'static str, String);

pub struct State {
    /// Every request, answered or not.
    pub requests: Vec<FetchRequest>,
    pub lifetime: Duration,
    pub delay: Duration,
    pub client_secret: &'static str,
    /// Answers in place of the provider.
    pub fault: Option<fn(&FetchRequest) -> Served>,
}

#[derive(Clone)]
pub struct Providers {
    cluster: Cluster,
    state: Rc<RefCell<State>>,
}

impl Providers {
    /// Answers the machine's token requests from now on, and leaves its other fetches to the cluster.
    pub fn beside(cluster: &Cluster, machine: &Machine) -> Self {
        let state = State {
            requests: Vec::new(),
            lifetime: secs(3599),
            delay: millis(100),
            client_secret: CLIENT_SECRET,
            fault: None,
        };
        let providers = Self { cluster: cluster.clone(), state: Rc::new(RefCell::new(state)) };
        let network = providers.clone();
        machine.on_fetch(move |request| {
            if request.url.ends_with("/token") { network.serve(request) } else { network.cluster.serve(request) }
        });
        providers
    }

    pub fn state(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    pub fn requests(&self) -> usize {
        self.state().requests.len()
    }

    fn serve(&self, request: &FetchRequest) -> Served {
        self.state().requests.push(request.clone());
        if let Some(fault) = self.state().fault {
            return fault(request);
        }
        assert_eq!(request.method, "POST");
        assert_eq!(request.header("content-type"), Some("application/x-www-form-urlencoded"));
        let form: Form = url::form_urlencoded::parse(request.body.as_ref().unwrap()).into_owned().collect();
        let verdict =
            if request.url == GOOGLE_URL { self.check_google(&form) } else { self.check_entra(&request.url, &form) };
        let served = match verdict {
            Ok(()) => self.issue(),
            Err((status, error, words)) => Served::json(status, &json!({"error": error, "error_description": words})),
        };
        served.after(self.state().delay)
    }

    fn issue(&self) -> Served {
        let (token, lifetime) = (format!("SECRET-access-token-{}.", self.requests()), self.state().lifetime);
        let answer = json!({"access_token": token, "token_type": "Bearer", "expires_in": lifetime.as_secs()});
        self.cluster.state().tokens.insert(token.clone(), NAMESPACE.to_owned());
        let cluster = self.cluster.clone();
        self.cluster.clock.spawn(async move {
            cluster.clock.sleep(lifetime).await;
            cluster.state().tokens.remove(&token);
        });
        Served::json(200, &answer)
    }

    fn check_google(&self, form: &Form) -> Result<(), Refusal> {
        assert_eq!(form.keys().collect::<Vec<_>>(), ["assertion", "grant_type"]);
        assert_eq!(form["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
        let account: Value = serde_json::from_str(GOOGLE_KEY).unwrap();
        let key = PrivateKey::from_pkcs8_pem(account["private_key"].as_str().unwrap()).unwrap().to_public_key();
        let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
        let (content, signature) = form["assertion"].rsplit_once('.').unwrap();
        let parts: Vec<Value> = content.split('.').map(|part| serde_json::from_slice(&decode(part)).unwrap()).collect();
        let is_signed = key.pkcs1v15_verify::<Sha256>(content.as_bytes(), &decode(signature)).is_ok();
        if !is_signed || parts[0] != json!({"alg": "RS256", "typ": "JWT", "kid": account["private_key_id"]}) {
            return Err((400, "invalid_grant", "Invalid JWT Signature.".to_owned()));
        }
        let now = self.cluster.clock.now().0 / 1000;
        let issued = parts[1]["iat"].as_i64().filter(|issued| (now - 60..=now).contains(issued)).unwrap();
        let claims = json!({
            "iss": account["client_email"], "aud": GOOGLE_URL, "iat": issued, "exp": issued + 3600,
            "scope": "https://www.googleapis.com/auth/cloud-platform https://www.googleapis.com/auth/userinfo.email",
        });
        assert_eq!(parts[1], claims);
        Ok(())
    }

    fn check_entra(&self, url: &str, form: &Form) -> Result<(), Refusal> {
        assert_eq!(form.keys().collect::<Vec<_>>(), ["client_id", "client_secret", "grant_type", "scope"]);
        assert_eq!(form["grant_type"], "client_credentials");
        assert_eq!(form["scope"], "6dae42f8-4368-4678-94ff-3960e28e3630/.default");
        let (status, error, words) = if url != format!("https://login.microsoftonline.com/{TENANT}/oauth2/v2.0/token") {
            (400, "invalid_request", "AADSTS90002: Tenant not found.")
        } else if form["client_id"] != CLIENT_ID {
            (400, "unauthorized_client", "AADSTS700016: Application was not found in the directory.")
        } else if form["client_secret"] != self.state().client_secret {
            (401, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
        } else {
            return Ok(());
        };
        Err((status, error, format!("{words}\r\nTrace ID: 1\r\nCorrelation ID: 2")))
    }
}
