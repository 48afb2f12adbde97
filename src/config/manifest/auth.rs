//! How a manifest pool is authenticated to.

use serde::{Deserialize, Serialize};

/// Names one of the connection's secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SecretRef {
    /// 1 to 64 of `A-Za-z0-9_.-`.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct SecretHeader {
    pub name: String,
    pub secret_ref: SecretRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase", try_from = "AuthFields")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(!try_from, rename = "ManifestAuth"))]
pub enum Auth {
    None,
    /// Sends the prefix and the secret, with nothing between them, in one header.
    ApiKey {
        header_name: String,
        secret_ref: SecretRef,
        #[serde(skip_serializing_if = "Option::is_none")]
        value_prefix: Option<String>,
    },
    Bearer {
        secret_ref: SecretRef,
    },
    Basic {
        username_secret_ref: SecretRef,
        password_secret_ref: SecretRef,
    },
    /// Fetches a bearer token, and keeps it until it expires or is refused.
    Oauth2ClientCredentials {
        token_url: String,
        client_id_secret_ref: SecretRef,
        client_secret_secret_ref: SecretRef,
        #[serde(skip_serializing_if = "Option::is_none")]
        scope: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        audience: Option<String>,
    },
    CustomHeaders {
        headers: Vec<SecretHeader>,
    },
}

impl Auth {
    /// Each with its path below `auth`.
    pub(super) fn secret_refs(&self) -> Vec<(String, &SecretRef)> {
        match self {
            Self::None => Vec::new(),
            Self::ApiKey { secret_ref, .. } | Self::Bearer { secret_ref } => vec![("secretRef".into(), secret_ref)],
            Self::Basic { username_secret_ref: username, password_secret_ref: password } => {
                vec![("usernameSecretRef".into(), username), ("passwordSecretRef".into(), password)]
            }
            Self::Oauth2ClientCredentials { client_id_secret_ref: id, client_secret_secret_ref: secret, .. } => {
                vec![("clientIdSecretRef".into(), id), ("clientSecretSecretRef".into(), secret)]
            }
            Self::CustomHeaders { headers } => {
                let numbered = headers.iter().enumerate();
                numbered.map(|(index, header)| (format!("headers.{index}.secretRef"), &header.secret_ref)).collect()
            }
        }
    }
}

/// The fields of every scheme. serde reads a tagged enum from a buffer, and its errors then name no field.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuthFields {
    r#type: Scheme,
    header_name: Option<String>,
    secret_ref: Option<SecretRef>,
    value_prefix: Option<String>,
    username_secret_ref: Option<SecretRef>,
    password_secret_ref: Option<SecretRef>,
    token_url: Option<String>,
    client_id_secret_ref: Option<SecretRef>,
    client_secret_secret_ref: Option<SecretRef>,
    scope: Option<String>,
    audience: Option<String>,
    headers: Option<Vec<SecretHeader>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scheme {
    None,
    ApiKey,
    Bearer,
    Basic,
    Oauth2ClientCredentials,
    CustomHeaders,
}

impl TryFrom<AuthFields> for Auth {
    type Error = serde_json::Error;

    fn try_from(fields: AuthFields) -> Result<Self, Self::Error> {
        let missing = <Self::Error as serde::de::Error>::missing_field;
        Ok(match fields.r#type {
            Scheme::None => Self::None,
            Scheme::ApiKey => Self::ApiKey {
                header_name: fields.header_name.ok_or_else(|| missing("headerName"))?,
                secret_ref: fields.secret_ref.ok_or_else(|| missing("secretRef"))?,
                value_prefix: fields.value_prefix,
            },
            Scheme::Bearer => Self::Bearer { secret_ref: fields.secret_ref.ok_or_else(|| missing("secretRef"))? },
            Scheme::Basic => Self::Basic {
                username_secret_ref: fields.username_secret_ref.ok_or_else(|| missing("usernameSecretRef"))?,
                password_secret_ref: fields.password_secret_ref.ok_or_else(|| missing("passwordSecretRef"))?,
            },
            Scheme::Oauth2ClientCredentials => Self::Oauth2ClientCredentials {
                token_url: fields.token_url.ok_or_else(|| missing("tokenUrl"))?,
                client_id_secret_ref: fields.client_id_secret_ref.ok_or_else(|| missing("clientIdSecretRef"))?,
                client_secret_secret_ref: (fields.client_secret_secret_ref)
                    .ok_or_else(|| missing("clientSecretSecretRef"))?,
                scope: fields.scope,
                audience: fields.audience,
            },
            Scheme::CustomHeaders => Self::CustomHeaders { headers: fields.headers.ok_or_else(|| missing("headers"))? },
        })
    }
}
