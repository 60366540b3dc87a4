//! The text of the function and function-graph tracers' events.

use heatline_analysis::trace::{Call, Function, Phase, TraceEvent};
use heatline_base::FxHashMap;
use heatline_base::digits::{Snippet, decimal, prefixed_hex, three_digits};

use super::spaces;
use super::text::{TextOptions, seconds};

/// A damaged depth must not make a line of gigabytes.
const INDENT_LIMIT: usize = 512;

pub(super) struct Calls {
    options: TextOptions,
    /// By function.
    names: Vec<Snippet<32>>,
    /// For each CPU, the start of each function in the last chain of calls that was seen on it.
    chains: FxHashMap<u32, Vec<u64>>,
    /// The start of the function that holds an address.
    starts: FxHashMap<u64, Option<u64>>,
}

impl Calls {
    pub(super) fn new(options: TextOptions) -> Calls {
        Calls {
            options,
            names: Vec::new(),
            chains: FxHashMap::default(),
            starts: FxHashMap::default(),
        }
    }

    #[inline]
    pub(super) fn write(&mut self, out: &mut Vec<u8>, event: &TraceEvent<'_>, call: &Call<'_>) {
        if call.phase == Phase::Hit {
            return self.hit(out, event, call);
        }
        match call.returned {
            Some(returned) => duration(out, returned.duration),
            None => out.extend_from_slice(b"             |  "),
        }
        spaces(out, 2 * (call.frame.depth.max(0) as usize).min(INDENT_LIMIT));
        if call.phase == Phase::Exit {
            out.push(b'}');
            if let Some(name) = call.function.name.as_ref().filter(|_| self.options.names_exits) {
                comment(out, b" /* ", name.as_bytes());
            }
        } else {
            self.name(call.function).write(out);
            arguments(out, call);
            if call.phase == Phase::Whole {
                out.push(b';');
            }
            if call.frame.return_address.is_some()
                && let Some(caller) = call.caller()
            {
                comment(out, b" /* <-", caller);
            }
            if call.phase == Phase::Entry {
                out.extend_from_slice(b" {");
            }
        }
        if let Some(result) = call.result() {
            out.extend_from_slice(b" (ret=");
            result.write(out);
            out.push(b')');
        }
    }

    #[inline]
    fn name(&mut self, function: &Function) -> &Snippet<32> {
        let index = function.id.index();
        if self.names.get(index).is_none_or(Snippet::is_empty) {
            self.names.resize(self.names.len().max(index + 1), Snippet::default());
            self.names[index] = Snippet::new(function.label().trim_start_matches("0x"));
        }
        &self.names[index]
    }

    fn hit(&mut self, out: &mut Vec<u8>, event: &TraceEvent<'_>, call: &Call<'_>) {
        spaces(out, 3 * self.guess_depth(event, call));
        match &call.function.name {
            Some(name) => out.extend_from_slice(name.as_bytes()),
            None => prefixed_hex(out, call.function.address),
        }
        if !call.frame.registers().is_empty() {
            arguments(out, call);
        }
        let Some(format) = event.format.filter(|it| it.name == "func_repeats") else { return };
        let number = |name| format.field(name)?.number(event.record);
        if let Some(count) = number("count")
            && let Some((high, low)) = number("top_delta_ts").zip(number("bottom_delta_ts"))
        {
            out.extend_from_slice(b" (count: ");
            decimal(out, count);
            out.extend_from_slice(b"  last_ts: ");
            seconds(out, event.time.wrapping_sub(high << 32 | low), self.options.nanoseconds);
            out.push(b')');
        }
    }

    /// The function tracer records no depth, so a call goes one level below its caller's last.
    fn guess_depth(&mut self, event: &TraceEvent<'_>, call: &Call<'_>) -> usize {
        let mut start = |address| {
            *self
                .starts
                .entry(address)
                .or_insert_with(|| Some(event.kernel.symbols.at(address)?.address))
        };
        let Some(caller) = call.frame.return_address.and_then(&mut start) else { return 0 };
        let chain = self.chains.entry(event.cpu).or_default();
        let depth = chain.iter().take(INDENT_LIMIT).position(|&known| known == caller).unwrap_or(0);
        chain.resize(chain.len().max(depth + 2), 0);
        chain[depth] = caller;
        chain[depth + 1] = start(call.function.address).unwrap_or(0);
        depth
    }
}

fn comment(out: &mut Vec<u8>, opening: &[u8], name: &[u8]) {
    [opening, name, b" */"].iter().for_each(|part| out.extend_from_slice(part));
}

#[inline]
fn arguments(out: &mut Vec<u8>, call: &Call<'_>) {
    out.push(b'(');
    call.write_arguments(out);
    out.push(b')');
}

/// A mark for how slow it was, and microseconds.
#[inline]
fn duration(out: &mut Vec<u8>, nanoseconds: u64) {
    out.extend_from_slice(match nanoseconds {
        ..=10_000 => b"  ",
        10_001..=100_000 => b"+ ",
        100_001..=1_000_000 => b"! ",
        1_000_001..=1_000_000_000 => b"# ",
        _ => b"$ ",
    });
    let start = out.len();
    decimal(out, nanoseconds / 1000);
    if nanoseconds < 1_000_000_000 {
        out.push(b'.');
        three_digits(out, (nanoseconds % 1000) as u32);
    }
    let width = out.len() - start;
    out.extend_from_slice(b" us ");
    spaces(out, 7usize.saturating_sub(width));
    out.extend_from_slice(b"|  ");
}
