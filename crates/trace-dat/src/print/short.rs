//! The forms that trace-cmd and perf give to some events in place of their own formats.

use std::io::Write;

use super::{Program, Writer};
use crate::{Field, Format, Integer};
use heatline_base::digits::{decimal, hex, hex_bytes, joined, prefixed_hex};

#[derive(Debug)]
pub(super) enum Short {
    /// With the letter for each bit of the task's state.
    Switch(Vec<(u64, u8)>),
    Wakeup,
    TimerStart,
    TimerExpiry,
    /// Goes before the event's own format.
    CallSite,
    TlbFlush,
    Futex,
    Stack,
    RawMarker,
    /// No abbreviation, but its format does not say how to print it either.
    BinaryPrint,
}

impl Short {
    pub(super) fn of(format: &Format, program: Option<&Program>) -> Option<Short> {
        Some(match (&*format.system, &*format.name) {
            ("sched", "sched_switch") => {
                Short::Switch(match program.and_then(|it| it.names_for("prev_state")) {
                    Some(names) => names
                        .iter()
                        .filter_map(|(bit, name)| Some((*bit, *name.first()?)))
                        .collect(),
                    None => (0..).map(|bit| 1 << bit).zip(*b"SDTtXZPI").collect(),
                })
            }
            ("sched", "sched_wakeup" | "sched_wakeup_new") => Short::Wakeup,
            ("timer", "hrtimer_start") => Short::TimerStart,
            ("timer", "hrtimer_expire_entry") => Short::TimerExpiry,
            ("kmem", "kfree" | "kmalloc" | "kmalloc_node") => Short::CallSite,
            ("kmem", "kmem_cache_alloc" | "kmem_cache_alloc_node" | "kmem_cache_free") => {
                Short::CallSite
            }
            ("tlb", "tlb_flush") => Short::TlbFlush,
            ("syscalls", "sys_enter_futex") => Short::Futex,
            ("ftrace", "kernel_stack") => Short::Stack,
            ("ftrace", "raw_data") => Short::RawMarker,
            ("ftrace", "bprint") => Short::BinaryPrint,
            _ => return None,
        })
    }

    pub(super) fn is_whole(&self) -> bool {
        !matches!(self, Short::CallSite)
    }

    /// `None` if this kernel's event lacks what the form needs.
    pub(super) fn write(
        &self,
        out: &mut Vec<u8>,
        writer: Writer<'_>,
        format: &Format,
    ) -> Option<()> {
        let (record, symbols) = (writer.scope.record, &writer.kernel.symbols);
        let number = |name: &str| format.field(name)?.number(record);
        let labelled = |out: &mut Vec<u8>, label: &str, name| {
            out.extend_from_slice(label.as_bytes());
            number(name).map(|value| decimal(out, value))
        };
        let task = |out: &mut Vec<u8>, [name, id, priority]: [&'static str; 3]| {
            out.extend_from_slice(format.field(name)?.text(record)?);
            labelled(out, ":", id)?;
            out.extend_from_slice(b" [");
            decimal(out, number(priority)? as i32);
            out.push(b']');
            Some(())
        };
        let timer = |out: &mut Vec<u8>| {
            out.extend_from_slice(b"hrtimer=");
            number("hrtimer").or_else(|| number("timer")).map(|address| prefixed_hex(out, address))
        };
        let timer_function = |out: &mut Vec<u8>| {
            let address = number("function")?;
            out.extend_from_slice(b" function=");
            let Some(symbol) = symbols.at(address) else {
                return write!(out, "0x{address:08x}").ok();
            };
            out.extend_from_slice(symbol.name);
            out.push(b'/');
            prefixed_hex(out, address - symbol.address);
            Some(())
        };
        let to_the_end = |field: &Field| record.get(field.offset..);
        match self {
            Short::Switch(letters) => {
                task(out, ["prev_comm", "prev_pid", "prev_prio"])?;
                out.push(b' ');
                let (state, start) = (number("prev_state")?, out.len());
                let set = letters.iter().filter(|(bit, _)| state & bit != 0);
                joined(out, set, b"|", |out, &(_, letter)| out.push(letter));
                out.extend((out.len() == start).then_some(b'R'));
                out.extend_from_slice(b" ==> ");
                task(out, ["next_comm", "next_pid", "next_prio"])?;
            }
            Short::Wakeup => {
                task(out, ["comm", "pid", "prio"])?;
                if format.field("success").is_some() {
                    labelled(out, " success=", "success")?;
                }
                write!(out, " CPU:{:03}", number("target_cpu")?).ok()?;
            }
            Short::TimerStart => {
                timer(out)?;
                timer_function(out)?;
                labelled(out, " expires=", "expires")?;
                labelled(out, " softexpires=", "softexpires")?;
            }
            Short::TimerExpiry => {
                timer(out)?;
                labelled(out, " now=", "now")?;
                timer_function(out);
            }
            Short::CallSite => {
                let address = number("call_site").filter(|&it| symbols.at(it).is_some())?;
                out.push(b'(');
                super::pointers::write_address(out, writer.kernel, b"S", address);
                out.extend_from_slice(b") ");
            }
            Short::TlbFlush => {
                const REASONS: [&str; 4] = [
                    "flush on task switch",
                    "remote shootdown",
                    "local shootdown",
                    "local mm shootdown",
                ];
                let (pages, reason) = (number("pages")? as i64, number("reason")?);
                let name = REASONS.get(reason as usize).unwrap_or(&"");
                write!(out, "pages={pages} reason={name} ({reason})").ok()?;
            }
            Short::Futex => futex(out, number)?,
            Short::Stack => {
                let field = format.field("caller")?;
                out.extend_from_slice(b"<stack trace >\n");
                let end = Integer::unsigned(field.integer.size).wrap(u64::MAX);
                for address in field.elements(to_the_end(field)?).take_while(|&it| it != end) {
                    out.extend_from_slice(b"=> ");
                    let symbol = symbols.at(address);
                    out.extend(symbol.iter().flat_map(|it| [it.name, b" ("]).flatten());
                    hex(out, address);
                    out.extend_from_slice(if symbol.is_some() { b")\n" } else { b"\n" });
                }
            }
            Short::RawMarker => {
                write!(out, "# {:x} ", number("id")?).ok()?;
                hex_bytes(out, to_the_end(format.field("buf")?)?.iter().copied(), b" ");
            }
            Short::BinaryPrint => writer.binary_print(out, format)?,
        }
        Some(())
    }
}

/// Shows only the arguments that the operation uses.
fn futex(out: &mut Vec<u8>, number: impl Fn(&str) -> Option<u64>) -> Option<()> {
    const PRIVATE: u64 = 128;
    const REALTIME: u64 = 256;
    // A `#` marks a count. The timeout's place holds `val2` for those that have none.
    let operation = number("op")?;
    let (name, arguments) = match operation & !(PRIVATE | REALTIME) {
        0 => ("WAIT", "val utime"),
        1 => ("WAKE", "#val"),
        2 => ("FD", "#val"),
        3 => ("REQUEUE", "#val #val2 uaddr2"),
        4 => ("CMP_REQUEUE", "#val #val2 uaddr2 val3"),
        5 => ("WAKE_OP", "#val #val2 uaddr2 val3"),
        6 => ("LOCK_PI", "utime"),
        7 => ("UNLOCK_PI", ""),
        8 => ("TRYLOCK_PI", ""),
        9 => ("WAIT_BITSET", "val utime val3"),
        10 => ("WAKE_BITSET", "#val val3"),
        11 => ("WAIT_REQUEUE_PI", "val utime uaddr2 val3"),
        12 => ("CMP_REQUEUE_PI", "#val #val2 uaddr2 val3"),
        _ => return None,
    };
    write!(out, "op=FUTEX_{name}").ok()?;
    for (bit, flag) in [(PRIVATE, "|FUTEX_PRIVATE_FLAG"), (REALTIME, "|FUTEX_CLOCK_REALTIME")] {
        out.extend(flag.bytes().filter(|_| operation & bit != 0));
    }
    for argument in std::iter::once("uaddr").chain(arguments.split_whitespace()) {
        let name = argument.trim_start_matches('#');
        let value = number(if name == "val2" { "utime" } else { name })?;
        match argument.starts_with('#') {
            true => write!(out, " {name}={value}").ok()?,
            false => write!(out, " {name}=0x{value:08x}").ok()?,
        }
    }
    Some(())
}
