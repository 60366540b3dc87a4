//! A condition with its names resolved for one kind of event, or one function.

use std::cmp::Ordering;

use heatline_trace_dat::{Field, Format, Kernel};

use super::syntax::{Comparison, Condition, Operator, parse_duration, parse_number};
use crate::trace::signature::Parameter;
use crate::trace::{Function, Phase, TraceEvent, Value};

/// What the events that share a binding have in common.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) format: Option<&'a Format>,
    pub(super) function: Option<&'a Function>,
}

#[derive(Clone)]
pub(super) enum Place {
    Field(Field),
    Argument(usize),
    Register(usize),
    Result,
    Duration,
    Depth,
    Function,
    Caller,
    Thread,
    Cpu,
    Comm,
    Flags,
    PreemptCount,
}

pub(super) enum Bound<'a> {
    Always(bool),
    All(Vec<Bound<'a>>),
    Any(Vec<Bound<'a>>),
    Not(Box<Bound<'a>>),
    /// With the operand as a number, if it is one.
    Compare(Place, &'a Comparison, Option<i128>),
}

impl<'a> Subject<'a> {
    pub(super) fn of(event: &TraceEvent<'a>) -> Subject<'a> {
        Subject {
            kernel: event.kernel,
            format: event.format,
            function: event.call.map(|it| it.function),
        }
    }

    /// What a pattern of `-F` may match.
    pub(super) fn names(self) -> Vec<String> {
        let of_event = |Format { system, name, .. }: &Format| {
            [name.clone(), system.clone(), format!("{system}/{name}"), format!("{system}:{name}")]
        };
        self.format
            .into_iter()
            .flat_map(of_event)
            .chain(self.function.map(Function::label))
            .collect()
    }

    fn parameters(self) -> &'a [Parameter] {
        self.function.and_then(|it| it.signature.as_ref()).map_or(&[], |it| &it.parameters)
    }

    /// Of two with one name, the first is meant.
    pub(super) fn places(self) -> Vec<(String, Place)> {
        let named = |(name, place): (&str, Place)| (name.to_owned(), place);
        let mut places = Vec::new();
        if self.function.is_some() {
            places.extend(
                [("duration", Place::Duration), ("ret", Place::Result), ("retval", Place::Result)]
                    .map(named),
            );
            places.extend(
                self.parameters()
                    .iter()
                    .enumerate()
                    .map(|(at, it)| (it.name.clone(), Place::Argument(at))),
            );
            places.extend((0..6).map(|at| (format!("arg{}", at + 1), Place::Register(at))));
            places.extend(
                [
                    ("function", Place::Function),
                    ("func", Place::Function),
                    ("caller", Place::Caller),
                    ("depth", Place::Depth),
                ]
                .map(named),
            );
        } else {
            let fields = self.format.into_iter().flat_map(Format::all_fields);
            places.extend(fields.map(|field| (field.name.clone(), Place::Field(field.clone()))));
        }
        places.extend(
            [("common_flags", Place::Flags), ("common_preempt_count", Place::PreemptCount)]
                .map(named),
        );
        places.extend(["common_pid", "pid", "tid"].map(|name| named((name, Place::Thread))));
        places.extend(
            [
                ("CPU", Place::Cpu),
                ("cpu", Place::Cpu),
                ("COMM", Place::Comm),
                ("comm", Place::Comm),
            ]
            .map(named),
        );
        places
    }

    pub(super) fn place(self, name: &str) -> Option<Place> {
        self.places().into_iter().find_map(|(known, place)| (known == name).then_some(place))
    }

    /// The enumerators, flags or errors that a place can be compared with.
    pub(super) fn value_names(self, place: &Place) -> Vec<(i128, String)> {
        let names = match place {
            Place::Argument(index) => self.parameters()[*index].names(),
            Place::Result => {
                self.function.and_then(|it| it.signature.as_ref()?.result.as_ref()?.names())
            }
            Place::Field(field) => {
                let names =
                    self.format.into_iter().flat_map(|it| self.kernel.value_names(it, field));
                return names
                    .map(|(bits, name)| {
                        (field.integer.value(*bits), String::from_utf8_lossy(name).into())
                    })
                    .collect();
            }
            _ => None,
        };
        names
            .into_iter()
            .flat_map(|it| it.iter())
            .map(|(value, name)| (value, name.into()))
            .collect()
    }

    pub(super) fn is_text(place: &Place) -> bool {
        match place {
            Place::Field(field) => !field.is_scalar(),
            _ => matches!(place, Place::Function | Place::Caller | Place::Comm),
        }
    }

    /// The number that an operand stands for, beside this place.
    pub(super) fn number(self, place: &Place, operand: &str) -> Option<i128> {
        if let Place::Duration = place {
            return parse_duration(operand).map(i128::from).or(parse_number(operand));
        }
        parse_number(operand)
            .or_else(|| {
                // Errors are negative already, and people write both ENOENT and -ENOENT.
                let (is_negative, name) =
                    operand.strip_prefix('-').map_or((false, operand), |it| (true, it));
                let (value, _) = self.value_names(place).into_iter().find(|(_, it)| it == name)?;
                Some(if is_negative { -value.abs() } else { value })
            })
            .or(["false", "true"].iter().position(|it| *it == operand).map(|it| it as i128))
            .or((operand == "NULL").then_some(0))
    }

    /// A stack belongs to the event before it, unless the condition asks about stacks.
    pub(super) fn follows_last_event(self, condition: &Condition) -> bool {
        self.format.is_some_and(|it| it.system == "ftrace" && it.name.ends_with("_stack"))
            && !self.is_named_in(condition)
    }

    /// Whether any pattern in the condition matches.
    pub(super) fn is_named_in(self, condition: &Condition) -> bool {
        match condition {
            Condition::All(parts) | Condition::Any(parts) => {
                parts.iter().any(|it| self.is_named_in(it))
            }
            Condition::Not(inner) => self.is_named_in(inner),
            Condition::Subject(pattern) => self.names().iter().any(|it| pattern.regex.is_match(it)),
            Condition::Function(pattern) => {
                self.function.is_some_and(|it| pattern.regex.is_match(&it.label()))
            }
            Condition::Compare(_) => false,
        }
    }

    pub(super) fn bind<'c>(self, condition: &'c Condition) -> Bound<'c> {
        let each = |parts: &'c [Condition]| parts.iter().map(|part| self.bind(part)).collect();
        match condition {
            Condition::All(parts) => Bound::All(each(parts)),
            Condition::Any(parts) => Bound::Any(each(parts)),
            Condition::Not(inner) => Bound::Not(self.bind(inner).into()),
            Condition::Subject(_) | Condition::Function(_) => {
                Bound::Always(self.is_named_in(condition))
            }
            Condition::Compare(comparison) => match self.place(&comparison.field) {
                Some(place) => Bound::Compare(
                    place.clone(),
                    comparison,
                    self.number(&place, &comparison.operand),
                ),
                None => Bound::Always(false),
            },
        }
    }
}

impl Bound<'_> {
    /// `None` at the entry of a call if that depends on how it returns.
    pub(super) fn holds(&self, event: &TraceEvent<'_>) -> Option<bool> {
        let unless_any = |parts: &[Bound<'_>], decisive: bool| {
            let mut otherwise = Some(!decisive);
            for part in parts {
                match part.holds(event) {
                    Some(it) if it == decisive => return Some(decisive),
                    Some(_) => {}
                    None => otherwise = None,
                }
            }
            otherwise
        };
        match self {
            Bound::Always(it) => Some(*it),
            Bound::All(parts) => unless_any(parts, false),
            Bound::Any(parts) => unless_any(parts, true),
            Bound::Not(inner) => inner.holds(event).map(|it| !it),
            Bound::Compare(Place::Result | Place::Duration, ..)
                if event.call.is_some_and(|it| it.phase == Phase::Entry) =>
            {
                None
            }
            Bound::Compare(place, comparison, operand) => {
                Some(compare(event, place, comparison, *operand) == Some(true))
            }
        }
    }
}

/// `None` if the value is unknown, or of another kind than the operand.
fn compare(
    event: &TraceEvent<'_>,
    place: &Place,
    comparison: &Comparison,
    operand: Option<i128>,
) -> Option<bool> {
    let passes = |order: Ordering| match comparison.operator {
        Operator::Order(passing) => Some(passing[(order as i8 + 1) as usize]),
        _ => None,
    };
    let by_text = |text: &[u8]| match &comparison.operator {
        Operator::Matches(regex) => Some(regex.is_match(&String::from_utf8_lossy(text))),
        _ => passes(text.cmp(comparison.operand.as_bytes())),
    };
    let call = event.call.as_ref();
    let value = match place {
        Place::Field(field) if !field.is_scalar() => {
            // A marker ends with a line end, which nobody would type in a filter.
            let text = field.text(event.record)?;
            return by_text(text.strip_suffix(b"\n").unwrap_or(text));
        }
        Place::Comm => return by_text(event.comm.as_bytes()),
        Place::Function => return by_text(call?.function.name.as_ref()?.as_bytes()),
        Place::Caller => return by_text(call?.caller()?),
        Place::Field(field) if operand.is_none() => {
            let (kernel, address) = (event.kernel, field.number(event.record)?);
            return by_text(
                kernel.string_at(address).or_else(|| Some(kernel.symbols.at(address)?.name))?,
            );
        }
        Place::Field(field) => Value::Named { number: field.value(event.record)?, name: None },
        Place::Argument(index) => call?.arguments()?.nth(*index)?.1,
        Place::Register(index) => Value::Unsigned(*call?.frame.registers().get(*index)?),
        Place::Result => call?.result()?,
        Place::Duration => Value::Unsigned(call?.returned?.duration),
        Place::Depth => Value::Signed(call?.frame.depth.into()),
        Place::Thread => Value::Signed(event.common.tid.into()),
        Place::Flags => Value::Unsigned(event.common.flags.into()),
        Place::PreemptCount => Value::Unsigned(event.common.preempt_count.into()),
        Place::Cpu => Value::Unsigned(event.cpu.into()),
    };
    match (&comparison.operator, value, operand) {
        (Operator::Matches(_), Value::Named { name, .. }, _) => by_text(name?.as_bytes()),
        (_, Value::Function { symbol, .. }, None) => by_text(symbol?),
        (Operator::AnyBit, ..) => Some(value.number()? & operand? != 0),
        _ => passes(value.number()?.cmp(&operand?)),
    }
}
