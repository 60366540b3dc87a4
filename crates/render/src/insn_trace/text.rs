//! The columns of `perf script --insn-trace`.

use std::io::{self, Write};
use std::ops::Range;

use anstyle::AnsiColor;
use heatline_analysis::{Call, InsnEvent, Moment, Note, Taken, TracedFrame, TracedInstruction};
use heatline_base::{FxHashMap, Id, Interner};

use super::{Format, Prefix, Suffixes, hex_bytes};
use crate::terminal::{BOLD, DIM, PATH};
use crate::text::heading::{file_name, heading};
use crate::{Terminal, access_remark, printable};

/// Deeper calls show their depth as a number.
const INDENT_LIMIT: usize = 48;

/// A source line as it is printed, with the lines that it was inlined into, outermost first.
type Chain = Vec<String>;

#[derive(Default)]
pub struct Text {
    terminal: Terminal,
    prefix: Prefix,
    suffixes: Suffixes,
    chains: Interner<Chain>,
    /// By block and instruction. Empty without source lines.
    chain_ids: FxHashMap<usize, Vec<Id<Chain>>>,
    /// That of the line above, and its thread.
    last_chain: Option<(Id<Chain>, i32)>,
    /// The cycles of the current sample's branches so far.
    cycles: u64,
    /// A call that takes only one line if it calls nothing.
    entered: Option<(Moment, Call)>,
}

impl Format for Text {
    #[inline]
    fn write(&mut self, out: &mut Vec<u8>, at: &Moment, event: InsnEvent<'_>) -> io::Result<()> {
        match event {
            InsnEvent::Run { block, range, note: None } if self.chain_ids.is_empty() => {
                self.suffixes.copy(out, prefix(&mut self.prefix, at)?, block, range);
                Ok(())
            }
            event => self.write_other(out, at, event),
        }
    }
}

impl Text {
    pub fn new(terminal: Terminal) -> Text {
        Text { terminal, ..Text::default() }
    }

    fn write_other(
        &mut self,
        out: &mut Vec<u8>,
        at: &Moment,
        event: InsnEvent<'_>,
    ) -> io::Result<()> {
        if let Some((entered_at, call)) = self.entered.take() {
            match event {
                InsnEvent::Leave(left) if at.thread.tid == entered_at.thread.tid => {
                    return self.write_call(out, &entered_at, left, Some(""), true);
                }
                _ => self.write_call(out, &entered_at, &call, Some(" {"), false)?,
            }
        }
        match event {
            InsnEvent::Block { id, instructions } => self.describe(id, instructions)?,
            InsnEvent::Run { block, range, note } => self.write_run(out, at, block, range, note)?,
            InsnEvent::Sample(ip) => {
                (self.cycles, self.last_chain) = (0, None);
                writeln!(out, "{}", self.terminal.paint(BOLD, format_args!("# sample at {ip}")))?;
            }
            InsnEvent::Gap { address, cause } => {
                let at_address = address.map(|it| format!(" at {it}")).unwrap_or_default();
                let text = format!("--- gap{at_address}: {}", printable(cause));
                out.extend_from_slice(prefix(&mut self.prefix, at)?);
                writeln!(out, "{}", self.terminal.paint(AnsiColor::Yellow.on_default(), text))?;
                self.last_chain = None;
            }
            InsnEvent::Enter(call) => self.entered = Some((at.clone(), call.clone())),
            InsnEvent::Leave(call) => self.write_call(out, at, call, None, true)?,
        }
        Ok(())
    }

    fn describe(&mut self, block: usize, instructions: &[TracedInstruction]) -> io::Result<()> {
        let terminal = &self.terminal;
        self.chain_ids.remove(&block);
        if instructions.iter().any(|it| !it.frames.is_empty()) {
            let chain = |it: &TracedInstruction| {
                let line = |(depth, TracedFrame { frame, text }): (usize, &TracedFrame)| {
                    let indent = 2 * depth.min(INDENT_LIMIT);
                    " ".repeat(indent) + &heading(terminal, frame, text.as_deref(), true, indent)
                };
                self.chains.intern(it.frames.iter().rev().enumerate().map(line).collect())
            };
            self.chain_ids.insert(block, instructions.iter().map(chain).collect());
        }
        self.suffixes.add(block, instructions, |out, it| {
            write!(out, "{:>16x} ", it.ip.0)?;
            match it.symbol.as_deref().zip(it.offset) {
                Some((name, offset)) => write!(out, "{}+{offset:#x}", terminal.name(name, 100))?,
                None => write!(out, "[unknown]")?,
            }
            write!(out, " {}", terminal.paint(DIM, format_args!("({})", printable(&it.dso))))?;
            match &it.text {
                Some(text) => write!(out, "\t\t{}", terminal.paint(BOLD, printable(text)))?,
                None => write!(out, " insn: {}", hex_bytes(&it.bytes))?,
            }
            if let Some(access) = &it.access {
                let remark = access_remark(
                    access,
                    it.text.as_deref().unwrap_or_default(),
                    terminal.width.map_or(usize::MAX, |_| 48),
                );
                write!(
                    out,
                    "\t{}",
                    terminal.paint(PATH, format_args!("# {}", printable(&remark)))
                )?;
            }
            writeln!(out)
        })
    }

    fn write_run(
        &mut self,
        out: &mut Vec<u8>,
        at: &Moment,
        block: usize,
        range: Range<usize>,
        note: Option<Note>,
    ) -> io::Result<()> {
        for index in range.clone() {
            let chain = self.chain_ids.get(&block).map(|ids| (ids[index], at.thread.tid));
            let last = std::mem::replace(&mut self.last_chain, chain);
            if let Some((chain, tid)) = chain.filter(|&it| Some(it) != last) {
                let (lines, above) = (
                    &self.chains[chain],
                    last.filter(|it| it.1 == tid).map(|it| &self.chains[it.0]),
                );
                let same = lines
                    .iter()
                    .zip(above.into_iter().flatten())
                    .take_while(|(a, b)| a == b)
                    .count();
                for line in &lines[same.min(lines.len().saturating_sub(1))..] {
                    writeln!(out, "{line}")?;
                }
            }
            self.suffixes.copy(out, prefix(&mut self.prefix, at)?, block, index..index + 1);
            if let Some(Note { is_confirmed, branch }) = note {
                out.pop();
                if let Some(branch) = branch.filter(|_| index + 1 == range.end) {
                    self.write_branch(out, branch)?;
                }
                out.extend_from_slice(if is_confirmed { b"\n" } else { b"\t# unconfirmed\n" });
            }
        }
        Ok(())
    }

    fn write_branch(&mut self, out: &mut Vec<u8>, branch: Taken) -> io::Result<()> {
        let verdict = branch.mispredicted.map_or("taken", |it| if it { "MISPRED" } else { "PRED" });
        write!(out, "\t# {verdict}")?;
        if let Some(cycles) = branch.cycles {
            self.cycles += u64::from(cycles);
            write!(out, " {cycles} cycles [{}]", self.cycles)?;
            if let Some(instructions) = branch.instructions {
                write!(out, " {:.2} IPC", f64::from(instructions) / f64::from(cycles))?;
            }
        }
        Ok(())
    }

    /// `opening` follows the name on the line that starts a call.
    fn write_call(
        &mut self,
        out: &mut Vec<u8>,
        at: &Moment,
        call: &Call,
        opening: Option<&str>,
        is_over: bool,
    ) -> io::Result<()> {
        out.extend_from_slice(prefix(&mut self.prefix, at)?);
        let (terminal, callee) = (&self.terminal, &call.callee);
        match (is_over, call.duration) {
            (true, Some(it)) => {
                write!(out, "{:>10} {:>7}.{:03} us", call.instructions, it / 1000, it % 1000)?
            }
            (true, None) => write!(out, "{:>10} {:14}", call.instructions, "")?,
            (false, _) => write!(out, "{:25}", "")?,
        }
        let indent = 2 * call.depth.min(INDENT_LIMIT);
        write!(out, " | {:indent$}", "")?;
        if call.depth > INDENT_LIMIT {
            write!(out, "[{}] ", call.depth)?;
        }
        let name = terminal.name(callee.symbol.as_deref().unwrap_or("[unknown]"), 90 + indent);
        match opening {
            None => write!(out, "}} {}", terminal.paint(DIM, name))?,
            Some(opening) => {
                let place = match &callee.site {
                    Some((file, line)) => format!("inlined at {}:{line}", file_name(file)),
                    None if callee.inlined => "inlined".to_owned(),
                    None => file_name(callee.dso.as_ref().as_ref()),
                };
                let resumed = if call.has_start { "" } else { ", entered earlier" };
                write!(
                    out,
                    "{name} {}{opening}",
                    terminal.paint(DIM, format_args!("({place}{resumed})"))
                )?;
            }
        }
        writeln!(out, "{}", if is_over && !call.has_end { " (unfinished)" } else { "" })
    }
}

#[inline]
fn prefix<'a>(prefix: &'a mut Prefix, at: &Moment) -> io::Result<&'a [u8]> {
    let write_thread = |out: &mut Vec<u8>| {
        write!(out, "{:>16} {:>7} ", printable(&at.thread.comm), at.thread.tid)?;
        at.cpu.map_or(Ok(()), |cpu| write!(out, "[{cpu:03}] "))
    };
    prefix.update(at, write_thread, |out| match at.time {
        Some(time) => write!(out, "{:>5}.{:09}:  ", time / 1_000_000_000, time % 1_000_000_000),
        None => write!(out, " "),
    })
}
