//! JSON Schemas from the Rust types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

/// A type reads and writes by different rules: a field with a default may be left out, but is always sent.
pub struct Schemas {
    pub requests: SchemaGenerator,
    pub answers: SchemaGenerator,
}

impl Schemas {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into())
            .with_transform(RecursiveTransform(tidy));
        Self { requests: settings.clone().for_deserialize().into(), answers: settings.for_serialize().into() }
    }

    /// A type that travels both ways gets the looser schema, which is the request's.
    pub fn into_components(mut self) -> Map<String, Value> {
        let mut components = self.answers.take_definitions(true);
        components.extend(self.requests.take_definitions(true));
        components
    }
}

/// Says that an optional field is absent and not `null`, and drops what only Rust needs.
fn tidy(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if let Some(property) = property.as_object_mut().filter(|_| !required.contains(&json!(name))) {
            forbid_null(property);
        }
    }
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect::<Vec<_>>().join("\n\n");
    }
    if let Some(format) = schema.get("format").and_then(Value::as_str).filter(|format| format.starts_with("uint")) {
        if format == "uint32" {
            schema.entry("maximum").or_insert(u32::MAX.into());
        }
        schema.remove("format");
    }
}

fn forbid_null(property: &mut Map<String, Value>) {
    property.retain(|key, value| key != "default" || !value.is_null());
    if let Some([kind, null]) = property.get("type").and_then(Value::as_array).map(Vec::as_slice)
        && null == "null"
    {
        property.insert("type".to_owned(), kind.clone());
    }
    if let Some([Value::Object(some), null]) = property.get("anyOf").and_then(Value::as_array).cloned().as_deref()
        && null.get("type").is_some_and(|kind| kind == "null")
    {
        property.remove("anyOf");
        property.extend(some.clone());
    }
}
