//! Reading a manifest, and the rules that its types cannot state.

use serde_json::Value;

use super::{Auth, Manifest, RequestTemplate};
use crate::input::{Invalid, Issue, explain, join_path};

/// The runtime sets these itself, from the URL and the body.
const RESERVED_HEADERS: [&str; 5] = ["host", "content-length", "transfer-encoding", "connection", "upgrade"];

impl Manifest {
    /// The trimmed manifest, and the paths of the keys that were dropped as unknown.
    pub fn parse(payload: &Value) -> Result<(Self, Vec<String>), Invalid> {
        let mut unknown_keys = Vec::new();
        let mut note = |path: serde_ignored::Path<'_>| unknown_keys.push(path.to_string().replace(".?", ""));
        let reader = serde_ignored::Deserializer::new(payload, &mut note);
        let mut manifest: Self = serde_path_to_error::deserialize(reader).map_err(|error| explain(&error))?;
        manifest.trim();
        let mut rules = Rules::default();
        rules.no_nulls(payload, "", &unknown_keys.iter().map(String::as_str).collect());
        rules.manifest(&manifest);
        if rules.0.is_empty() { Ok((manifest, unknown_keys)) } else { Err(Invalid(rules.0)) }
    }

    fn trim(&mut self) {
        let mut texts = vec![&mut self.label, &mut self.base_url];
        match &mut self.auth {
            Auth::Oauth2ClientCredentials { token_url: text, .. } | Auth::ApiKey { header_name: text, .. } => {
                texts.push(text);
            }
            Auth::CustomHeaders { headers } => texts.extend(headers.iter_mut().map(|header| &mut header.name)),
            Auth::None | Auth::Bearer { .. } | Auth::Basic { .. } => {}
        }
        for template in [&mut self.dispatch, &mut self.poll].into_iter().chain(&mut self.release) {
            texts.push(&mut template.path_template);
            texts.extend(template.headers.iter_mut().flatten().map(|header| &mut header.name));
        }
        for text in texts {
            *text = text.trim_matches(|edge: char| edge.is_whitespace() || edge == '\u{feff}').to_owned();
        }
    }
}

#[derive(Default)]
struct Rules(Vec<Issue>);

impl Rules {
    fn require(&mut self, holds: bool, path: &str, message: &str) {
        if !holds {
            self.0.push(Issue::new(path, message));
        }
    }

    fn no_nulls(&mut self, value: &Value, path: &str, unknown_keys: &indexmap::IndexSet<&str>) {
        match value {
            _ if unknown_keys.contains(path) => {}
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.no_nulls(field, &join_path(path, key), unknown_keys);
                }
            }
            other => self.require(!other.is_null(), path, "must not be null; leave it out"),
        }
    }

    fn manifest(&mut self, manifest: &Manifest) {
        let is_slug = is_word(&manifest.provider_id, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        self.require(is_slug, "providerId", "must be 1 to 64 lower-case letters, digits or dashes");
        self.length("label", &manifest.label, 1, 120);
        for (path, url) in manifest.urls() {
            self.length(path, url, 1, 2000);
        }
        self.auth(&manifest.auth);
        for (operation, template) in manifest.templates() {
            self.template(operation, template);
        }
    }

    fn auth(&mut self, auth: &Auth) {
        for (path, secret) in auth.secret_refs() {
            let is_key = is_word(&secret.key, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
            let message = "must name a secret, in 1 to 64 letters, digits, dots, dashes or underscores";
            self.require(is_key, &format!("auth.{path}.key"), message);
        }
        if let Auth::ApiKey { header_name, value_prefix, .. } = auth {
            self.header_name("auth.headerName", header_name);
            self.header_value("auth.valuePrefix", value_prefix.as_deref().unwrap_or_default());
        }
        if let Auth::CustomHeaders { headers } = auth {
            for (index, header) in headers.iter().enumerate() {
                self.header_name(&format!("auth.headers.{index}.name"), &header.name);
            }
        }
    }

    fn template(&mut self, operation: &str, template: &RequestTemplate) {
        self.length(&format!("{operation}.pathTemplate"), &template.path_template, 0, 2000);
        for (index, header) in template.headers.iter().flatten().enumerate() {
            self.header_name(&format!("{operation}.headers.{index}.name"), &header.name);
            self.header_value(&format!("{operation}.headers.{index}.value"), header.value.trim());
        }
        let millis = template.timeout_ms.as_ref().and_then(serde_json::Number::as_f64);
        let is_in_range = millis.is_none_or(|millis| (1.0..=60_000.0).contains(&millis));
        self.require(is_in_range, &format!("{operation}.timeoutMs"), "must be from 1 to 60000 milliseconds");
    }

    /// In UTF-16 units, as cat-factory's browser counts when it reads the manifest back.
    fn length(&mut self, path: &str, text: &str, min: usize, max: usize) {
        let fits = (min..=max).contains(&text.encode_utf16().count());
        self.require(fits, path, &format!("must be {min} to {max} characters long"));
    }

    fn header_name(&mut self, path: &str, name: &str) {
        let is_name = http::HeaderName::from_bytes(name.as_bytes()).is_ok();
        self.require(is_name, path, "must be a header's name, such as X-Api-Key, without a colon or a space");
        let is_reserved = RESERVED_HEADERS.iter().any(|reserved| reserved.eq_ignore_ascii_case(name));
        self.require(!is_reserved, path, "is a header that only the runtime can set");
    }

    fn header_value(&mut self, path: &str, value: &str) {
        let is_printable = value.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t'));
        self.require(is_printable, path, "must be one line of ASCII text");
    }
}

fn is_word(text: &str, is_allowed: fn(u8) -> bool) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(is_allowed)
}
