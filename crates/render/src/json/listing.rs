//! `annotate -s`'s functions and instructions.

use std::borrow::Cow;
use std::io::{self, Write};

use heatline_analysis::{Costs, FunctionListing, InstructionRow, Listing, ListingFrame};
use heatline_base::FileAddress;
use serde::Serialize;

use super::data_types::{AccessKeys, access_keys};

#[derive(Serialize)]
struct Body<'a> {
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    symbol: &'a str,
    dso: &'a str,
    address: FileAddress,
    instructions: Vec<Instruction<'a>>,
}

#[derive(Serialize)]
struct Instruction<'a> {
    address: FileAddress,
    text: &'a str,
    #[serde(flatten)]
    source: SourceKeys<'a>,
    #[serde(flatten)]
    costs: Costs,
    memory: bool,
    #[serde(flatten)]
    access: AccessKeys<'a>,
}

/// Where an instruction comes from: its innermost line, and all its frames.
#[derive(Serialize)]
pub(crate) struct SourceKeys<'a> {
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    symbol: Option<&'a str>,
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
    inlined: bool,
    approximate: bool,
}

pub(crate) fn source_keys<'a>(frames: impl Iterator<Item = &'a ListingFrame>) -> SourceKeys<'a> {
    let frame = |it: &'a ListingFrame| Frame {
        symbol: it.symbol.as_deref(),
        file: it.file.as_ref().map(|path| path.to_string_lossy()),
        line: it.line,
        inlined: it.inlined,
        approximate: it.approximate,
    };
    let frames: Vec<_> = frames.map(frame).collect();
    let (file, line) = frames.first().map(|it| (it.file.clone(), it.line)).unwrap_or_default();
    SourceKeys { file, line, frames }
}

pub fn listing(out: &mut impl Write, listing: &Listing) -> io::Result<()> {
    super::document(
        out,
        listing.overview.as_ref(),
        Body { functions: listing.functions.iter().map(function).collect() },
    )
}

fn function(function: &FunctionListing) -> Function<'_> {
    let instructions = function.instructions.iter().map(instruction).collect();
    Function { symbol: &function.symbol, dso: &function.dso, address: function.start, instructions }
}

fn instruction(row: &InstructionRow) -> Instruction<'_> {
    Instruction {
        address: row.address,
        text: &row.text,
        source: source_keys(row.frames.iter()),
        costs: row.costs,
        memory: row.memory,
        access: row.access.as_ref().map(access_keys).unwrap_or_default(),
    }
}
