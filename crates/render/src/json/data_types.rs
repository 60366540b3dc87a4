//! `annotate --data-type`'s types and fields, and what one instruction touches.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::{self, Write};

use heatline_analysis::{Access, Coverage, DataTypes, Reordering, Target, TypeCost, Usage, Via};
use heatline_base::Cost;
use heatline_type_graph::Field;
use serde::Serialize;

use super::layout::WithFields;
use crate::data_type::{field_names, frame_offset, saved_content};

#[derive(Serialize)]
struct Body<'a> {
    weighted_by: &'static str,
    types: Vec<Type<'a>>,
    machinery: Vec<Named<&'a str>>,
    untyped: Vec<Reason<'a>>,
    coverage: Coverage,
}

#[derive(Serialize)]
struct Type<'a> {
    #[serde(flatten)]
    layout: WithFields<'a, Vec<Used<'a, &'a Field>>>,
    #[serde(flatten)]
    usage: Used<'a, ()>,
    reordering: &'a Option<Reordering>,
}

#[derive(Serialize)]
struct Used<'a, T> {
    #[serde(flatten)]
    what: T,
    #[serde(rename = "self")]
    own: Cost,
    loads: Cost,
    stores: Cost,
    levels: Vec<Named<String>>,
    lines: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Named<N> {
    name: N,
    #[serde(rename = "self")]
    own: Cost,
}

#[derive(Serialize)]
struct Reason<'a> {
    reason: &'a str,
    #[serde(rename = "self")]
    own: Cost,
}

#[derive(Serialize)]
struct Line<'a> {
    file: Cow<'a, str>,
    line: u32,
    #[serde(rename = "self")]
    own: Cost,
}

pub fn data_types(out: &mut impl Write, all: &DataTypes) -> io::Result<()> {
    let body = Body {
        weighted_by: if all.is_by_latency { "latency" } else { "period" },
        types: all.types.iter().map(one_type).collect(),
        machinery: all.machinery.iter().map(|&(name, own)| Named { name, own }).collect(),
        untyped: all.untyped.iter().map(|&(reason, own)| Reason { reason, own }).collect(),
        coverage: all.coverage,
    };
    super::document(out, Some(&all.overview), body)
}

fn one_type(cost: &TypeCost) -> Type<'_> {
    let rows = cost.layout.fields.iter().zip(&cost.fields);
    let rows = rows.filter(|(field, usage)| !field.expanded || !usage.own().is_zero());
    let mut fields: Vec<_> = rows.map(|(field, usage)| used(field, usage)).collect();
    fields.sort_by_key(|field| Reverse(field.own));
    let layout = WithFields { layout: &cost.layout, fields };
    Type { layout, usage: used((), &cost.usage), reordering: &cost.reordering }
}

fn used<T>(what: T, usage: &Usage) -> Used<'_, T> {
    Used {
        what,
        own: usage.own(),
        loads: usage.loads,
        stores: usage.stores,
        levels: usage
            .levels
            .iter()
            .map(|&(level, own)| Named { name: level.to_string(), own })
            .collect(),
        lines: usage
            .lines
            .iter()
            .map(|(at, own)| Line { file: at.path.to_string_lossy(), line: at.line, own: *own })
            .collect(),
    }
}

/// The keys that an instruction has for its access.
#[derive(Default, Serialize)]
pub(crate) struct AccessKeys<'a> {
    data_type: Option<Touch<'a>>,
    untyped_because: Option<&'static str>,
    stack: Option<bool>,
}

#[derive(Serialize)]
struct Touch<'a> {
    #[serde(rename = "type")]
    name: &'a str,
    offset: i64,
    field: Option<String>,
    evidence: &'static str,
    variable: Option<&'a str>,
    /// Of the type, and of the access.
    size: Option<u64>,
    width: u16,
}

pub(crate) fn access_keys(access: &Access) -> AccessKeys<'_> {
    let (stack, width) = (Some(access.on_stack), access.size);
    let touch = match &access.target {
        Target::Unknown(why) => {
            return AccessKeys { data_type: None, untyped_because: Some(why.reason()), stack };
        }
        Target::Data(data) => Touch {
            name: &data.name,
            offset: data.offset.cast_signed(),
            field: field_names(data),
            evidence: data.evidence.label(),
            variable: data.via.as_ref().map(|(Via::Variable(name) | Via::Pointer(name))| &**name),
            size: Some(data.size),
            width,
        },
        Target::Machinery(machinery) => {
            let field = saved_content(machinery);
            Touch {
                name: machinery.label(),
                offset: frame_offset(machinery).unwrap_or(0),
                evidence: if field.is_some() { "call frame" } else { "convention" },
                field,
                variable: None,
                size: None,
                width,
            }
        }
    };
    AccessKeys { data_type: Some(touch), untyped_because: None, stack }
}
