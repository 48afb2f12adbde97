//! An authorised request, as a handler sees it.

use std::fmt::Display;
use std::ops::RangeInclusive;

use domain::input::{Invalid, parse_body};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use super::Response;
use super::error::ApiError;
use crate::service::Caller;
use crate::service::precondition::Precondition;
use crate::service::uploads::Upload;

pub type Reply = Result<Response, ApiError>;
/// The path's parameters by name, still percent-encoded.
pub type Parameters = Vec<(String, String)>;

pub struct Call {
    pub caller: Caller,
    pub request_id: String,
    /// See [`super::Request::own_origin`].
    pub own_origin: String,
    pub parameters: Parameters,
    pub query: Query,
    pub precondition: Precondition,
    pub body: Upload,
}

impl Call {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        parse_body(&self.body.bytes)
    }

    /// Also drops the body, which a request that then waits must not keep in memory.
    pub fn take_json<T: DeserializeOwned>(&mut self) -> Result<T, Invalid> {
        parse_body(&std::mem::take(&mut self.body).bytes)
    }

    pub fn parameter<T: TryFrom<String, Error: Display>>(&self, name: &str) -> Result<T, Invalid> {
        let found = self.parameters.iter().find(|(known, _)| known == name);
        parse_segment(name, found.map_or("", |(_, segment)| segment))
    }
}

pub fn parse_segment<T: TryFrom<String, Error: Display>>(name: &str, segment: &str) -> Result<T, Invalid> {
    let text =
        percent_decode_str(segment).decode_utf8().map_err(|_| Invalid::at(name, "is not percent-encoded UTF-8"))?;
    T::try_from(text.into_owned()).map_err(|fault| Invalid::at(name, fault.to_string()))
}

fn parse_word<T: Copy>(name: &str, text: &str, all: &[T], word: fn(T) -> &'static str) -> Result<T, Invalid> {
    let found = all.iter().copied().find(|it| word(*it).eq_ignore_ascii_case(text.trim()));
    let words = || all.iter().copied().map(word).collect::<Vec<_>>().join(", ");
    found.ok_or_else(|| Invalid::at(name, format!("must be one of {}", words())))
}

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(query: &str) -> Self {
        Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    /// The value as given, even when it is empty.
    pub fn raw(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// An empty value counts as absent, as templates and forms produce those.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.raw(name).filter(|value| !value.is_empty())
    }

    /// Each value of a parameter that may be repeated.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    /// Each item of a list, which has commas between its items or repeats the parameter.
    pub fn list<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.all(name).flat_map(|list| list.split(','))
    }

    pub fn id<T: TryFrom<String, Error: Display>>(&self, name: &str) -> Result<Option<T>, Invalid> {
        let id = self.text(name).map(|text| T::try_from(text.to_owned()));
        id.transpose().map_err(|fault| Invalid::at(name, fault.to_string()))
    }

    /// In any case.
    pub fn one_of<T: Copy>(&self, name: &str, all: &[T], word: fn(T) -> &'static str) -> Result<Option<T>, Invalid> {
        self.text(name).map(|text| parse_word(name, text, all, word)).transpose()
    }

    /// The same for a list. Each word is returned once.
    pub fn some_of<T: Copy + PartialEq>(
        &self,
        name: &str,
        all: &[T],
        word: fn(T) -> &'static str,
    ) -> Result<Vec<T>, Invalid> {
        let given: Vec<T> = self.list(name).map(|text| parse_word(name, text, all, word)).collect::<Result<_, _>>()?;
        Ok(all.iter().copied().filter(|it| given.contains(it)).collect())
    }

    pub fn number(&self, name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>, Invalid> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        let fault = || Invalid::at(name, format!("must be a whole number from {} to {}", range.start(), range.end()));
        number.map(Some).ok_or_else(fault)
    }

    pub fn flag(&self, name: &str) -> Result<bool, Invalid> {
        match self.text(name).map(str::to_ascii_lowercase).as_deref() {
            None | Some("false" | "0") => Ok(false),
            Some("true" | "1") => Ok(true),
            Some(_) => Err(Invalid::at(name, "must be true or false")),
        }
    }
}
