//! The events that mean more than their text: calls, returns, and those that name tasks.

use heatline_trace_dat::{Field, Format, Kernel};

use super::event::{Frame, Phase, Return};

pub(super) enum Role<'a> {
    Call(CallFields<'a>),
    /// The fields with a task's id and its name.
    NamesTasks(Vec<(&'a Field, &'a Field)>),
    Other,
}

pub(super) struct CallFields<'a> {
    pub(super) phase: Phase,
    function: &'a Field,
    depth: Option<&'a Field>,
    return_address: Option<&'a Field>,
    arguments: Option<&'a Field>,
    times: Option<(&'a Field, &'a Field)>,
    result: Option<&'a Field>,
}

/// Each event's format and role, by id.
pub(super) fn roles(kernel: &Kernel) -> Vec<Option<(&Format, Role<'_>)>> {
    let mut roles = Vec::new();
    for format in kernel.formats() {
        let id = usize::from(format.id);
        roles.resize_with(roles.len().max(id + 1), || None);
        roles[id] = Some((format, role(format).unwrap_or(Role::Other)));
    }
    roles
}

fn role(format: &Format) -> Option<Role<'_>> {
    let field = |name: &str| format.field(name);
    let task = |prefix: &str| field(&format!("{prefix}pid")).zip(field(&format!("{prefix}comm")));
    let (phase, function) = match (&*format.system, &*format.name) {
        ("sched", "sched_switch") => {
            return Some(Role::NamesTasks(vec![task("prev_")?, task("next_")?]));
        }
        ("sched", "sched_wakeup" | "sched_wakeup_new") => {
            return Some(Role::NamesTasks(vec![task("")?]));
        }
        ("ftrace", "function" | "func_repeats") => (Phase::Hit, field("ip")?),
        ("ftrace", "funcgraph_entry" | "fgraph_retaddr_entry") => (Phase::Entry, field("func")?),
        ("ftrace", "funcgraph_exit") => (Phase::Exit, field("func")?),
        _ => return None,
    };
    Some(Role::Call(CallFields {
        phase,
        function,
        depth: field("depth"),
        return_address: field("retaddr").or(field("parent_ip")),
        arguments: field("args"),
        times: field("calltime").zip(field("rettime")),
        result: field("retval"),
    }))
}

impl CallFields<'_> {
    #[inline]
    pub(super) fn address(&self, record: &[u8]) -> Option<u64> {
        self.function.number(record)
    }

    #[inline]
    pub(super) fn depth(&self, record: &[u8]) -> i32 {
        self.depth.and_then(|field| field.number(record)).unwrap_or(0) as i32
    }

    #[inline]
    pub(super) fn read_arguments(&self, record: &[u8], frame: &mut Frame) {
        frame.return_address = self.return_address.and_then(|field| field.number(record));
        if let Some(field) = self.arguments {
            let bytes = record.get(field.offset..).unwrap_or_default();
            frame.register_count = field.read_elements(bytes, &mut frame.registers) as u8;
        }
    }

    #[inline(always)]
    pub(super) fn returned(&self, record: &[u8]) -> Option<Return> {
        let (start, end) = self.times?;
        let (start, end) = (start.number(record)?, end.number(record)?);
        let register = self.result.and_then(|field| field.number(record));
        // Local clocks differ a little between CPUs, and a task may move during a call.
        Some(Return { start, duration: end.saturating_sub(start), register })
    }
}
