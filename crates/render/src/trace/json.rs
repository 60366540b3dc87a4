//! One JSON object for each event, with typed values.

use std::io::{self, Write};

use heatline_analysis::trace::{Call, Field, FieldKind, Format, Phase, StackFrame, Trace, Value};
use heatline_base::RuntimeAddress;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::stream;

pub fn json_lines(out: &mut impl Write, trace: &Trace) -> io::Result<()> {
    let (instances, mut text) = (trace.instances(), Vec::new());
    stream(
        trace,
        |piece| out.write_all(piece),
        |line, event| {
            let mut serializer = crate::json::inert::serializer(&mut *line);
            let mut map = serializer.serialize_map(None)?;
            map.serialize_entry("time", &event.time)?;
            map.serialize_entry("cpu", &Some(event.cpu).filter(|&cpu| cpu != u32::MAX))?;
            map.serialize_entry("pid", &event.pid.unwrap_or(event.common.tid))?;
            map.serialize_entry("tid", &event.common.tid)?;
            map.serialize_entry("comm", &Some(event.comm).filter(|&comm| comm != "<...>"))?;
            map.serialize_entry("instance", instances[event.instance].name)?;
            map.serialize_entry("system", &event.format.map(|it| &it.system))?;
            map.serialize_entry("event", &event.format.map(|it| &it.name))?;
            if let Some(lost) = event.lost {
                map.serialize_entry("lost", &lost.count)?;
            }
            match (&event.call, event.format) {
                (Some(call), _) => call_entries(&mut map, call)?,
                (None, Some(format)) => {
                    text.clear();
                    event.kernel.write_event(&mut text, format, event.record, trace.style);
                    map.serialize_entry("fields", &Fields(format, event.record))?;
                    map.serialize_entry("text", String::from_utf8_lossy(&text).trim_end())?;
                }
                (None, None) => {}
            }
            if let Some(stack) = event.stack {
                map.serialize_entry("stack", &stack.iter().map(Caller::new).collect::<Vec<_>>())?;
            }
            SerializeMap::end(map)?;
            writeln!(line)
        },
    )
}

fn call_entries<M: SerializeMap>(map: &mut M, call: &Call<'_>) -> Result<(), M::Error> {
    let phase = match call.phase {
        Phase::Hit => "hit",
        Phase::Entry => "entry",
        Phase::Exit => "exit",
        Phase::Whole => "call",
    };
    map.serialize_entry("phase", phase)?;
    map.serialize_entry("function", &call.function.name)?;
    map.serialize_entry("module", &call.function.module)?;
    map.serialize_entry("address", &RuntimeAddress(call.function.address))?;
    map.serialize_entry("depth", &(call.phase != Phase::Hit).then_some(call.frame.depth))?;
    map.serialize_entry("caller", &call.caller().map(String::from_utf8_lossy))?;
    map.serialize_entry("args", &call.arguments().map(|_| Arguments(call)))?;
    if call.arguments().is_none() && !call.frame.registers().is_empty() {
        map.serialize_entry("registers", &Registers(call.frame.registers()))?;
    }
    map.serialize_entry("duration", &call.returned.map(|it| it.duration))?;
    call.result().map_or(Ok(()), |result| map.serialize_entry("ret", &Typed(result)))
}

#[derive(serde::Serialize)]
struct Caller<'a> {
    address: RuntimeAddress,
    function: Option<&'a str>,
    offset: Option<u64>,
    module: Option<&'a str>,
}

impl<'a> Caller<'a> {
    fn new(&StackFrame { address, function, module }: &StackFrame<'a>) -> Self {
        let (function, offset) = function.unzip();
        Caller { address, function, offset, module }
    }
}

struct Arguments<'a>(&'a Call<'a>);

impl Serialize for Arguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.0.arguments().into_iter().flatten().map(|(name, value)| (name, Typed(value))),
        )
    }
}

struct Registers<'a>(&'a [u64]);

impl Serialize for Registers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|&bits| RuntimeAddress(bits)))
    }
}

struct Typed<'a>(Value<'a>);

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(serde::Serialize)]
        struct Named<'a, T> {
            value: T,
            name: Option<&'a str>,
        }
        match self.0 {
            Value::Unknown => serializer.serialize_none(),
            Value::Signed(number) => serializer.serialize_i64(number),
            Value::Unsigned(number) => serializer.serialize_u64(number),
            Value::Bool(is_true) => serializer.serialize_bool(is_true),
            Value::Pointer(address) => RuntimeAddress(address).serialize(serializer),
            Value::Named { number, name } => Named { value: number, name }.serialize(serializer),
            Value::Function { address, symbol } => {
                let name = symbol.map(String::from_utf8_lossy);
                Named { value: RuntimeAddress(address), name: name.as_deref() }
                    .serialize(serializer)
            }
            Value::Struct(it) if it.members().next().is_none() => {
                Registers(it.registers).serialize(serializer)
            }
            Value::Struct(it) => {
                serializer.collect_map(it.members().map(|(path, value)| (path, Typed(value))))
            }
        }
    }
}

pub(super) struct Fields<'a>(pub(super) &'a Format, pub(super) &'a [u8]);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map(self.0.own_fields().map(|field| (&field.name, FieldValue(field, self.1))))
    }
}

struct FieldValue<'a>(&'a Field, &'a [u8]);

impl Serialize for FieldValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &FieldValue(field, record) = self;
        match field.kind {
            FieldKind::Pointer => field.number(record).map(RuntimeAddress).serialize(serializer),
            FieldKind::Number if field.type_name == "bool" => {
                field.number(record).map(|it| it != 0).serialize(serializer)
            }
            FieldKind::Number => field.value(record).serialize(serializer),
            _ if field.is_text() => {
                field.text(record).map(String::from_utf8_lossy).serialize(serializer)
            }
            _ => match field.bytes(record) {
                Some(bytes) => {
                    serializer.collect_seq(field.elements(bytes).map(|it| field.integer.value(it)))
                }
                None => serializer.serialize_none(),
            },
        }
    }
}
