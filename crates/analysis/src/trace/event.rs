//! One event of a trace, as a visitor sees it.

use heatline_base::Id;
use heatline_base::digits::{hex, joined};
use heatline_trace_dat::{Common, Format, Integer, Kernel, Lost};

use super::functions::Function;
use super::stacks::StackFrame;
use super::value::Value;

#[derive(Clone, Copy)]
pub struct TraceEvent<'a> {
    pub kernel: &'a Kernel,
    /// An index into [`super::Trace::instances`].
    pub instance: usize,
    pub cpu: u32,
    pub time: u64,
    /// Only perf records the process. ftrace's "pid" is the thread, which is in `common`.
    pub pid: Option<i32>,
    pub comm: &'a str,
    pub common: Common,
    /// On this CPU, just before this event.
    pub lost: Option<Lost>,
    /// `None` if the recording does not describe the event.
    pub format: Option<&'a Format>,
    /// Empty where a call's entry and exit were joined.
    pub record: &'a [u8],
    pub call: Option<Call<'a>>,
    /// The call chain that perf recorded, innermost first. ftrace's stacks are events of their own.
    pub stack: Option<&'a [StackFrame<'a>]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// From the function tracer, which sees no returns.
    Hit,
    Entry,
    Exit,
    /// An entry together with its exit.
    Whole,
}

/// The most that a tracer captures is six.
const REGISTER_LIMIT: usize = 8;

/// A call that has not returned yet.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub function: Id<Function>,
    pub depth: i32,
    pub return_address: Option<u64>,
    pub(super) registers: [u64; REGISTER_LIMIT],
    pub(super) register_count: u8,
    /// Whether a filter cannot judge the call before it returns.
    pub(super) is_deferred: bool,
    pub(super) entered: Option<Entered>,
    pub(super) time_in_callees: u64,
}

/// What an entry's own line would have shown.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entered {
    pub(super) time: u64,
    pub(super) cpu: u32,
    pub(super) common: Common,
}

impl Frame {
    #[inline]
    pub(super) fn new(function: Id<Function>, depth: i32) -> Frame {
        let (return_address, registers, register_count, is_deferred, entered, time_in_callees) =
            Default::default();
        Frame {
            function,
            depth,
            return_address,
            registers,
            register_count,
            is_deferred,
            entered,
            time_in_callees,
        }
    }

    /// Empty if arguments were not recorded, or the entry was lost.
    #[inline]
    pub fn registers(&self) -> &[u64] {
        &self.registers[..self.register_count.into()]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Return {
    /// When the call began, in nanoseconds on the kernel's local clock.
    pub start: u64,
    pub duration: u64,
    /// The register that holds results, if it was recorded.
    pub register: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub phase: Phase,
    pub function: &'a Function,
    pub frame: &'a Frame,
    /// Those whose entries were seen, outermost first.
    pub callers: &'a [Frame],
    pub returned: Option<Return>,
    pub(super) kernel: &'a Kernel,
}

impl<'a> Call<'a> {
    /// `None` if there is no signature, or no arguments were recorded.
    #[inline]
    pub fn arguments(&self) -> Option<impl Iterator<Item = (&'a str, Value<'a>)> + use<'a>> {
        let (registers, symbols) = (self.frame.registers(), &self.kernel.symbols);
        let parameters =
            &self.function.signature.as_ref().filter(|_| !registers.is_empty())?.parameters;
        Some(parameters.iter().map(move |it| (&*it.name, it.value(registers, symbols))))
    }

    /// Appends `name=value, …`, or the raw registers if there is no signature.
    pub fn write_arguments(&self, out: &mut Vec<u8>) {
        let registers = self.frame.registers();
        let Some(signature) = self.function.signature.as_ref().filter(|_| !registers.is_empty())
        else {
            return joined(out, registers.iter().copied(), b", ", hex);
        };
        for parameter in &signature.parameters {
            parameter.label.write(out);
            parameter.value(registers, &self.kernel.symbols).write(out);
        }
        if signature.is_variadic {
            out.extend_from_slice(b", ...");
        }
    }

    /// `None` if results were not recorded, or the function returns nothing.
    #[inline]
    pub fn result(&self) -> Option<Value<'_>> {
        let register = self.returned.as_ref()?.register.as_ref()?;
        let Some(signature) = &self.function.signature else {
            return Some(match Integer::signed(self.kernel.layout.word).value(*register) {
                error @ -4095..0 => Value::Signed(error as i64),
                _ => Value::Unsigned(*register),
            });
        };
        Some(signature.result.as_ref()?.value(std::slice::from_ref(register), &self.kernel.symbols))
    }

    /// The duration less that of the traced calls within. Unknown if the entry was lost.
    pub fn own_time(&self) -> Option<u64> {
        self.frame.entered?;
        Some(self.returned?.duration.saturating_sub(self.frame.time_in_callees))
    }

    /// The name of the function that the call returns to.
    pub fn caller(&self) -> Option<&'a [u8]> {
        Some(self.kernel.symbols.at(self.frame.return_address?)?.name)
    }
}
