//! What a profiler says of a sample besides its stack: a request's name, an allocation's size.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub key: String,
    pub value: LabelValue,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LabelValue {
    Text(String),
    Number { value: i64, unit: String },
}

impl fmt::Display for LabelValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LabelValue::Text(text) => text.fmt(f),
            LabelValue::Number { value, .. } => value.fmt(f),
        }
    }
}
