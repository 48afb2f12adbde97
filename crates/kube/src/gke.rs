//! GKE takes an access token from Google, which issues one for a JWT that a service account's key has signed.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use domain::input::trim;
use domain::time::Timestamp;
use rsa::PrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::Sha256;

use super::oauth::TokenRequest;

/// The key file's `token_uri` is ignored, so that a file cannot send the Worker elsewhere.
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
/// Without the second, RBAC sees the account's numeric id in place of its email address.
const SCOPES: &str = "https://www.googleapis.com/auth/cloud-platform https://www.googleapis.com/auth/userinfo.email";
/// The longest that Google accepts.
const ASSERTION_SECONDS: i64 = 3600;
/// Room for a key of 4,096 bits. Signing with a far larger one would block the isolate.
const MAX_PEM_BYTES: usize = 4096;
const BAD_PRIVATE_KEY: &str = "has a private_key that is damaged, or is not an RSA key of at most 4,096 bits";
const REMEDY: &str = "Check that the service account and its key exist and are enabled: `gcloud iam service-accounts \
    keys list --iam-account EMAIL`. A new key can take a minute to work.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct KeyFile {
    r#type: String,
    client_email: String,
    private_key: String,
    private_key_id: Option<String>,
    universe_domain: Option<String>,
}

pub struct ServiceAccountKey {
    email: String,
    id: Option<String>,
    key: PrivateKey,
}

impl ServiceAccountKey {
    /// The error ends a sentence about the secret, and never quotes it.
    pub fn parse(pasted: &str) -> Result<Self, &'static str> {
        // Terraform and Google's API give the file in base64.
        let decoded = BASE64_STANDARD.decode(trim(pasted).split_whitespace().collect::<String>());
        let file: KeyFile = serde_json::from_slice(decoded.as_deref().unwrap_or(trim(pasted).as_bytes()))
            .map_err(|_| "is not JSON; give the whole content of the key file, not its path or its private_key")?;
        if file.r#type != "service_account" {
            return Err("is not of the type service_account, which `gcloud iam service-accounts keys create` writes");
        }
        if file.universe_domain.is_some_and(|domain| domain != "googleapis.com") {
            return Err("has a universe_domain other than googleapis.com, which is not supported");
        }
        if file.client_email.is_empty() {
            return Err("has no client_email");
        }
        // Passing through a shell or a variable can escape the line breaks twice.
        let pem = file.private_key.replace("\\n", "\n");
        let key = (pem.len() <= MAX_PEM_BYTES).then(|| PrivateKey::from_pkcs8_pem(pem.trim()).ok()).flatten();
        Ok(Self { email: file.client_email, id: file.private_key_id, key: key.ok_or(BAD_PRIVATE_KEY)? })
    }

    pub fn token_request(&self, now: Timestamp) -> Result<TokenRequest, &'static str> {
        Ok(TokenRequest {
            provider: "Google",
            url: TOKEN_URL.to_owned(),
            fields: vec![("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".to_owned())],
            secret_fields: vec![("assertion", self.assertion(now)?)],
            remedy: REMEDY,
        })
    }

    fn assertion(&self, now: Timestamp) -> Result<String, &'static str> {
        let named = [("alg", Some("RS256")), ("typ", Some("JWT")), ("kid", self.id.as_deref())];
        let header: Value = named.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let issued = now.0 / 1000;
        let claims = json!({
            "iss": self.email, "aud": TOKEN_URL, "scope": SCOPES, "iat": issued, "exp": issued + ASSERTION_SECONDS,
        });
        let content = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        Ok(format!("{content}.{}", self.sign(&content)?))
    }

    fn sign(&self, content: &str) -> Result<String, &'static str> {
        let signature = self.key.pkcs1v15_sign::<Sha256>(content.as_bytes());
        Ok(BASE64_URL_SAFE_NO_PAD.encode(signature.map_err(|_| BAD_PRIVATE_KEY)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fields::Fields;

    const FILE: &str = include_str!("../../../tests/fixtures/google/key.json");
    /// What Google's library posted for that key. `record.py` beside it writes it.
    const RECORDED: &str = include_str!("../../../tests/fixtures/google/request.json");

    fn changed(field: &str, value: &str) -> String {
        let mut file: Value = serde_json::from_str(FILE).unwrap();
        file[field] = value.into();
        file.to_string()
    }

    fn pem() -> String {
        serde_json::from_str::<Value>(FILE).unwrap().text("/private_key").to_owned()
    }

    fn header_and_claims(jwt: &str) -> Vec<Value> {
        let parse = |part| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap();
        jwt.split('.').take(2).map(parse).collect()
    }

    #[test]
    fn the_request_is_the_one_that_googles_library_makes() {
        let recorded: Value = serde_json::from_str(RECORDED).unwrap();
        let theirs = recorded.text("/form/assertion");
        let now = Timestamp(header_and_claims(theirs)[1]["iat"].as_i64().unwrap() * 1000 + 999);
        let key = ServiceAccountKey::parse(FILE).unwrap();
        let TokenRequest { fields, secret_fields, .. } = key.token_request(now).unwrap();
        let mut form: Value = [fields, secret_fields].concat().into_iter().collect();
        assert_eq!(header_and_claims(form.text("/assertion")), header_and_claims(theirs));
        form["assertion"] = theirs.into();
        assert_eq!(form, recorded["form"]);
        // The two space their JSON differently, so the signatures are compared over Google's text.
        let (content, signature) = theirs.rsplit_once('.').unwrap();
        assert_eq!(key.sign(content).unwrap(), signature);
    }

    #[test]
    fn a_pasted_key_reads_like_the_file() {
        let assertion = |pasted: &str| ServiceAccountKey::parse(pasted).unwrap().assertion(Timestamp(0));
        let encoded = BASE64_STANDARD.encode(FILE);
        let (start, rest) = encoded.split_at(76);
        for pasted in [
            format!("\u{feff}{}", FILE.replace('\n', "\r\n")),
            FILE.replace('\n', ""),
            format!("{start}\n{rest}\n"),
            changed("private_key", &pem().replace('\n', "\\n")),
            changed("private_key", &pem().replace('\n', "\r\n")),
        ] {
            assert_eq!(assertion(&pasted), assertion(FILE));
        }
    }

    #[test]
    fn an_unusable_key_is_explained() {
        for (pasted, words) in [
            (String::new(), "is not JSON"),
            ("./key.json".to_owned(), "not its path"),
            (pem(), "or its private_key"),
            (changed("type", "authorized_user"), "type service_account"),
            (changed("universe_domain", "example.com"), "universe_domain"),
            (changed("client_email", ""), "no client_email"),
            (changed("private_key", ""), "damaged"),
            (changed("private_key", &pem().replacen("MII", "", 1)), "damaged"),
        ] {
            let fault = ServiceAccountKey::parse(&pasted).err().unwrap();
            assert!(fault.contains(words), "{fault}");
        }
    }

    #[test]
    fn a_damaged_private_key_signs_rightly_or_not_at_all() {
        let right = ServiceAccountKey::parse(FILE).unwrap().sign("text").unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let clean = pem();
        for at in (0..clean.len()).filter(|at| *at < 100 || at % 8 == 0) {
            let mut damaged = clean.clone();
            damaged.replace_range(at..=at, &random.alphanumeric().to_string());
            let signed = ServiceAccountKey::parse(&changed("private_key", &damaged)).and_then(|key| key.sign("text"));
            assert!(signed.ok().is_none_or(|signature| signature == right), "at {at}");
        }
    }
}
