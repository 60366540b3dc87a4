//! `annotate -s`'s functions and instructions.

use std::io::{self, Write};
use std::path::Path;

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
    file: Option<&'a Path>,
    line: Option<u32>,
    frames: &'a [ListingFrame],
    #[serde(flatten)]
    costs: Costs,
    memory: bool,
    #[serde(flatten)]
    access: AccessKeys<'a>,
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
    let innermost = row.frames.first();
    Instruction {
        address: row.address,
        text: &row.text,
        file: innermost.and_then(|frame| frame.file.as_deref()),
        line: innermost.and_then(|frame| frame.line),
        frames: &row.frames,
        costs: row.costs,
        memory: row.memory,
        access: row.access.as_ref().map(access_keys).unwrap_or_default(),
    }
}
