//! One operation of the document.

use std::collections::BTreeMap;

use http::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::schemas::Schemas;
use crate::api::error::ErrorEnvelope;

const USUAL_ERRORS: [(u16, &str, &str); 7] = [
    (400, "Invalid", "The input does not fit its schema."),
    (401, "Unauthorized", "The token is missing, expired, revoked or another workspace's."),
    (403, "Forbidden", "The token lacks a scope, or is limited to another run or execution."),
    (404, "NotFound", "There is no such workspace, or no such thing in it."),
    (413, "TooLarge", "The body is too large."),
    (500, "Internal", "Something failed inside edgepool. The Worker's log has the cause."),
    (503, "Unavailable", "The workspace is restarting or overloaded, or the deployment lacks a valid setting."),
];

pub const BYTES: &str = "application/octet-stream";

type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

enum Content {
    None,
    Text,
    /// One of [`USUAL_ERRORS`], by name.
    Usual(&'static str),
    Json(SchemaOf),
    /// Of this media type.
    Bytes(&'static str),
}

pub struct Operation {
    pub method: Method,
    pub path: &'static str,
    id: &'static str,
    summary: &'static str,
    about: &'static str,
    parameters: Vec<Value>,
    body: Option<SchemaOf>,
    takes_bytes: bool,
    example: Option<Value>,
    answers: BTreeMap<u16, (&'static str, Content)>,
    /// Further media types of an answer, by its status.
    other_forms: Vec<(u16, &'static str)>,
    /// The body of its errors, where that is not the usual envelope.
    own_error: Option<SchemaOf>,
}

/// `route` is a method and a path, such as `GET /tokens`.
pub fn operation(route: &'static str, id: &'static str, summary: &'static str) -> Operation {
    let (method, path) = route.split_once(' ').unwrap_or((route, ""));
    Operation {
        method: method.parse().unwrap(),
        path,
        id,
        summary,
        about: "",
        parameters: Vec::new(),
        body: None,
        takes_bytes: false,
        example: None,
        answers: BTreeMap::new(),
        other_forms: Vec::new(),
        own_error: None,
    }
}

impl Operation {
    pub fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    pub fn query(self, name: &str, schema: &Value, description: &str) -> Self {
        self.parameter(json!({ "in": "query", "name": name, "schema": schema, "description": description }))
    }

    pub fn required_query(self, name: &str, schema: &Value) -> Self {
        self.parameter(json!({ "in": "query", "name": name, "schema": schema, "required": true }))
    }

    pub fn paged(self) -> Self {
        self.query("cursor", &json!({ "type": "string" }), "The `nextCursor` of the page before.").query(
            "limit",
            &json!({ "type": "integer", "minimum": 1, "maximum": crate::api::page::MAX_PAGE }),
            "The most rows in the page.",
        )
    }

    pub fn can_be_forced(self) -> Self {
        self.query(
            "force",
            &json!({ "type": "boolean" }),
            "Stops trying to delete the remaining pods once the cluster has accepted no delete for 15 s.",
        )
        .answers::<crate::service::removal::ForcedRemoval>(200, "With `force`: the pods that were given up.")
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn takes_bytes(self) -> Self {
        Self { takes_bytes: true, ..self }
    }

    /// Of the body. Generated requests seldom pass every rule, so this is also what takes schemathesis past them.
    pub fn example(self, example: Value) -> Self {
        Self { example: Some(example), ..self }
    }

    pub fn answers<T: JsonSchema>(self, status: u16, meaning: &'static str) -> Self {
        self.answer(status, meaning, Content::Json(SchemaGenerator::subschema_for::<T>))
    }

    pub fn answers_text(self, meaning: &'static str) -> Self {
        self.answer(200, meaning, Content::Text)
    }

    pub fn answers_bytes(self, status: u16, media_type: &'static str, meaning: &'static str) -> Self {
        self.answer(status, meaning, Content::Bytes(media_type))
    }

    pub fn also_as(mut self, statuses: &[u16], media_type: &'static str) -> Self {
        self.other_forms.extend(statuses.iter().map(|status| (*status, media_type)));
        self
    }

    pub fn answers_websocket(self, meaning: &'static str) -> Self {
        self.answer(101, meaning, Content::None)
    }

    pub fn answers_nothing(self, meaning: &'static str) -> Self {
        self.answer(204, meaning, Content::None)
    }

    /// The body of the errors that are added after this.
    pub fn errors_as<T: JsonSchema>(self) -> Self {
        Self { own_error: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn fails(self, status: u16, meaning: &'static str) -> Self {
        let content = Content::Json(self.own_error.unwrap_or(SchemaGenerator::subschema_for::<ErrorEnvelope>));
        self.answer(status, meaning, content)
    }

    /// `needs` says which token may call it, or is `None` where no token is needed.
    pub fn render(mut self, tag: &str, path: &str, needs: Option<&str>, schemas: &mut Schemas) -> Value {
        let in_path = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> =
            in_path.map(|name| json!({ "$ref": format!("#/components/parameters/{name}") })).collect();
        parameters.append(&mut self.parameters);
        if !parameters.is_empty() {
            self = self.fails_as_usual(&[400]);
        }
        if path.contains('{') {
            self = self.fails_as_usual(&[404, 413]);
        }
        if needs.is_some() {
            self = self.fails_as_usual(&[401, 403, 500, 503]);
        }

        let needs_text = needs.map_or_else(|| "Needs no token.".to_owned(), |needs| format!("Needs {needs}."));
        let responses = self
            .answers
            .iter()
            .map(|(status, (meaning, content))| (status.to_string(), response(meaning, content, schemas)));
        let mut rendered = json!({
            "operationId": self.id,
            "tags": [tag],
            "summary": self.summary,
            "description": format!("{} {needs_text}", self.about).trim_start(),
            "parameters": parameters,
            "responses": responses.collect::<Map<_, _>>(),
        });
        if let Some(body) = self.body {
            let mut content = json!({ "application/json": { "schema": body(&mut schemas.requests) } });
            if let Some(example) = self.example {
                content["application/json"]["example"] = example;
            }
            rendered["requestBody"] = json!({ "required": true, "content": content });
        }
        if self.takes_bytes {
            rendered["requestBody"] = json!({ "content": { BYTES: { "schema": bytes() } } });
        }
        for (status, media_type) in self.other_forms {
            rendered["responses"][status.to_string()]["content"][media_type] = json!({ "schema": bytes() });
        }
        if needs.is_none() {
            rendered["security"] = json!([]);
        }
        rendered
    }

    fn fails_as_usual(mut self, statuses: &[u16]) -> Self {
        for (status, name, meaning) in USUAL_ERRORS.into_iter().filter(|(status, ..)| statuses.contains(status)) {
            let content = self.own_error.map_or(Content::Usual(name), Content::Json);
            self.answers.entry(status).or_insert((meaning, content));
        }
        self
    }

    pub fn parameter(mut self, parameter: Value) -> Self {
        self.parameters.push(parameter);
        self
    }

    fn answer(mut self, status: u16, meaning: &'static str, content: Content) -> Self {
        self.answers.insert(status, (meaning, content));
        self
    }
}

fn bytes() -> Value {
    json!({ "type": "string", "format": "binary" })
}

fn response(meaning: &str, content: &Content, schemas: &mut Schemas) -> Value {
    let (media_type, schema) = match content {
        Content::None => return json!({ "description": meaning }),
        Content::Usual(name) => return json!({ "$ref": format!("#/components/responses/{name}") }),
        Content::Text => ("text/plain", json!({ "type": "string" })),
        Content::Bytes(media_type) => (*media_type, bytes()),
        Content::Json(of) => ("application/json", of(&mut schemas.answers).to_value()),
    };
    json!({ "description": meaning, "content": { media_type: { "schema": schema } } })
}

pub fn usual_errors(schemas: &mut Schemas) -> Map<String, Value> {
    let content = Content::Json(SchemaGenerator::subschema_for::<ErrorEnvelope>);
    USUAL_ERRORS.iter().map(|(_, name, meaning)| ((*name).to_owned(), response(meaning, &content, schemas))).collect()
}
