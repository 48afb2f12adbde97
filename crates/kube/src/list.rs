//! One page of a list of objects.

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct List<T> {
    pub metadata: ListMetadata,
    pub items: Vec<T>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMetadata {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next_page: String,
}
