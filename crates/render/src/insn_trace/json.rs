//! One JSON object a line: for each instruction, or for each call as it ends.

use std::io::{self, Write};

use heatline_analysis::{Call, InsnEvent, InsnRequest, Moment, Note, TracedInstruction};
use heatline_base::RuntimeAddress;
use serde::Serialize;

use super::{Format, Prefix, Suffixes, hex_bytes};
use crate::json::inert;
use crate::json::{AccessKeys, SourceKeys, access_keys, source_keys};

#[derive(Default)]
pub struct Json {
    has_source: bool,
    has_types: bool,
    prefix: Prefix,
    suffixes: Suffixes,
    /// How many samples with branch records have begun.
    samples: u64,
}

#[derive(Default, Serialize)]
struct Instruction<'a> {
    ip: Option<RuntimeAddress>,
    symbol: Option<&'a str>,
    offset: Option<u64>,
    dso: Option<&'a str>,
    text: Option<&'a str>,
    bytes: Option<&'a str>,
    #[serde(flatten)]
    source: Option<SourceKeys<'a>>,
    #[serde(flatten)]
    access: Option<AccessKeys<'a>>,
    #[serde(flatten)]
    gap: Option<Gap<'a>>,
}

#[derive(Serialize)]
struct Gap<'a> {
    gap: &'a str,
    address: Option<RuntimeAddress>,
}

#[derive(Serialize)]
struct Sampled {
    sample: u64,
    confirmed: bool,
    branch: Option<Branch>,
}

#[derive(Serialize)]
struct Branch {
    mispredicted: Option<bool>,
    cycles: Option<u16>,
}

#[derive(Serialize)]
struct Ended<'a> {
    symbol: Option<&'a str>,
    dso: &'a str,
    inlined: bool,
    depth: usize,
    instructions: u64,
    start: Option<u64>,
    duration: Option<u64>,
    complete: bool,
}

impl Json {
    pub fn new(request: &InsnRequest) -> Json {
        Json { has_source: request.source, has_types: request.data_types, ..Json::default() }
    }
}

impl Format for Json {
    #[inline]
    fn write(&mut self, out: &mut Vec<u8>, at: &Moment, event: InsnEvent<'_>) -> io::Result<()> {
        let write_thread = |out: &mut Vec<u8>| {
            let (pid, tid, comm) = (at.thread.pid, at.thread.tid, inert::string(&at.thread.comm)?);
            write!(
                out,
                r#"{{"comm":{comm},"pid":{pid},"tid":{tid},"cpu":{},"time":"#,
                inert::string(&at.cpu)?
            )
        };
        let prefix = self.prefix.update(at, write_thread, |out| inert::write(out, &at.time))?;
        match event {
            InsnEvent::Block { id, instructions } => {
                self.suffixes.add(id, instructions, |out, it| {
                    instruction(out, it, self.has_source, self.has_types)
                })?;
            }
            InsnEvent::Run { block, range, note: None } => {
                self.suffixes.copy(out, prefix, block, range)
            }
            InsnEvent::Run { block, range, note: Some(Note { is_confirmed, branch }) } => {
                for index in range.clone() {
                    let branch = branch.filter(|_| index + 1 == range.end);
                    let branch = branch
                        .map(|it| Branch { mispredicted: it.mispredicted, cycles: it.cycles });
                    self.suffixes.copy(out, prefix, block, index..index + 1);
                    out.truncate(out.len() - "}\n".len());
                    rest(out, Sampled { sample: self.samples, confirmed: is_confirmed, branch })?;
                }
            }
            InsnEvent::Sample(_) => self.samples += 1,
            InsnEvent::Gap { address, cause } => {
                out.extend_from_slice(prefix);
                rest(
                    out,
                    Instruction {
                        gap: Some(Gap { gap: cause, address }),
                        ..Instruction::default()
                    },
                )?;
            }
            InsnEvent::Enter(_) => {}
            InsnEvent::Leave(&Call {
                ref callee,
                depth,
                has_start,
                has_end,
                instructions,
                start,
                duration,
            }) => {
                let (symbol, dso, inlined) =
                    (callee.symbol.as_deref(), &*callee.dso, callee.inlined);
                out.extend_from_slice(prefix);
                rest(
                    out,
                    Ended {
                        symbol,
                        dso,
                        inlined,
                        depth,
                        instructions,
                        start,
                        duration,
                        complete: has_start && has_end,
                    },
                )?;
            }
        }
        Ok(())
    }
}

fn instruction(
    out: &mut Vec<u8>,
    it: &TracedInstruction,
    has_source: bool,
    has_types: bool,
) -> io::Result<()> {
    let bytes = hex_bytes(&it.bytes);
    let source = has_source.then(|| source_keys(it.frames.iter().map(|it| &it.frame)));
    let row = Instruction {
        ip: Some(it.ip),
        symbol: it.symbol.as_deref(),
        offset: it.offset,
        dso: Some(&it.dso),
        text: Some(it.text.as_ref().unwrap_or(&bytes)),
        bytes: Some(&bytes),
        source,
        access: has_types.then(|| it.access.as_ref().map(access_keys).unwrap_or_default()),
        gap: None,
    };
    rest(out, row)
}

/// Ends an object that has been begun with the keys of `keys`.
fn rest(out: &mut Vec<u8>, keys: impl Serialize) -> io::Result<()> {
    let brace = out.len();
    inert::write(&mut *out, &keys)?;
    out[brace] = b',';
    writeln!(out)
}
