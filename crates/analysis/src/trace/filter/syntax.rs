//! The language of conditions, which is that of ftrace's own filters.

use regex_lite::{Regex, RegexBuilder};

use crate::{Error, Result};

const NESTING_LIMIT: usize = 64;

#[derive(Debug)]
pub(super) enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    /// The event, its system or its function has a name that matches.
    Subject(Pattern),
    /// It is a call of a function whose name matches.
    Function(Pattern),
    Compare(Comparison),
}

impl Condition {
    pub(super) fn compares(&self) -> bool {
        match self {
            Condition::All(parts) | Condition::Any(parts) => parts.iter().any(Condition::compares),
            Condition::Not(inner) => inner.compares(),
            Condition::Subject(_) | Condition::Function(_) => false,
            Condition::Compare(_) => true,
        }
    }
}

#[derive(Debug)]
pub(super) struct Pattern {
    pub(super) source: String,
    pub(super) regex: Regex,
}

#[derive(Debug)]
pub(super) struct Comparison {
    pub(super) field: String,
    pub(super) operator: Operator,
    /// A number, a name or text; the field decides which.
    pub(super) operand: String,
}

#[derive(Debug)]
pub(super) enum Operator {
    /// Whether less, equal and greater pass.
    Order([bool; 3]),
    AnyBit,
    Matches(Regex),
}

fn regex(source: &str) -> Result<Regex> {
    RegexBuilder::new(source)
        .build()
        .map_err(|error| Error(format!("bad pattern '{source}': {error}")))
}

impl Pattern {
    /// Matches whole names.
    pub(super) fn regex(source: &str) -> Result<Pattern> {
        regex(source)?;
        Ok(Pattern { source: source.into(), regex: regex(&format!("^(?:{source})$"))? })
    }

    /// With `*`, `?` and `[…]`.
    pub(super) fn glob(source: &str) -> Result<Pattern> {
        let escaped = regex_lite::escape(source).replace(r"\*", ".*").replace(r"\?", ".");
        let classes = escaped
            .replace(r"\[!", "[^")
            .replace(r"\[", "[")
            .replace(r"\]", "]")
            .replace(r"\-", "-");
        Ok(Pattern { source: source.into(), ..Pattern::regex(&classes)? })
    }
}

/// A number with `ns`, `us`, `ms` or `s` after it, in nanoseconds.
pub fn parse_duration(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let digits = match unit {
        "ns" => 0,
        "us" | "µs" => 3,
        "ms" => 6,
        "s" => 9,
        _ => return None,
    };
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    format!("{whole}{fraction:0<digits$.digits$}").parse().ok().filter(|_| !number.is_empty())
}

pub(super) fn parse_number(text: &str) -> Option<i128> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let magnitude = match digits.split_at_checked(2) {
        Some(("0x" | "0X", hex)) => u64::from_str_radix(hex, 16),
        _ => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    Some(sign * i128::from(magnitude.ok()?))
}

pub(super) fn parse(text: &str) -> Result<Condition> {
    let mut parser = Parser { text, rest: text };
    let condition = parser.any(0)?;
    if parser.rest.trim().is_empty() { Ok(condition) } else { Err(parser.expected("&& or ||")) }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> Error {
        let place = match self.rest.trim() {
            "" => "the end".into(),
            rest => format!("'{rest:.20}'"),
        };
        Error(format!("in the filter '{:.80}': expected {what} at {place}", self.text.trim()))
    }

    fn eat(&mut self, mark: &str) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn any(&mut self, depth: usize) -> Result<Condition> {
        let mut alternatives = Vec::new();
        while alternatives.is_empty() || self.eat("||") {
            let mut terms = Vec::new();
            while terms.is_empty() || self.eat("&&") {
                terms.push(self.term(depth)?);
            }
            alternatives.push(Condition::All(terms));
        }
        Ok(Condition::Any(alternatives))
    }

    fn term(&mut self, depth: usize) -> Result<Condition> {
        if depth > NESTING_LIMIT {
            return Err(self.expected(&format!("no more than {NESTING_LIMIT} levels of nesting")));
        }
        if self.eat("!") {
            return Ok(Condition::Not(self.term(depth + 1)?.into()));
        }
        if self.eat("(") {
            let inner = self.any(depth + 1)?;
            return if self.eat(")") { Ok(inner) } else { Err(self.expected("')'")) };
        }
        let field = self.word().ok_or_else(|| self.expected("the name of a field"))?.to_owned();
        let is_alone = self.rest.trim().is_empty()
            || ["&&", "||", ")"].iter().any(|it| self.rest.trim_start().starts_with(it));
        let (mark, operand) = if is_alone {
            ("!=", "0")
        } else {
            let marks = ["==", "!=", "<=", ">=", "=~", "!~", "<", ">", "~", "&", "="];
            let mark = marks.into_iter().find(|mark| self.eat(mark));
            (
                mark.ok_or_else(|| self.expected("a comparison"))?,
                self.word().ok_or_else(|| self.expected("a value"))?,
            )
        };
        let operator = match mark {
            "~" => Operator::Matches(Pattern::glob(operand)?.regex),
            "=~" | "!~" => Operator::Matches(regex(&format!("(?i){operand}"))?),
            "&" => Operator::AnyBit,
            "!=" => Operator::Order([true, false, true]),
            _ => Operator::Order(['<', '=', '>'].map(|sign| mark.contains(sign))),
        };
        let comparison =
            Condition::Compare(Comparison { field, operator, operand: operand.into() });
        Ok(if mark == "!~" { Condition::Not(comparison.into()) } else { comparison })
    }

    /// Quotes are needed only around spaces and operators.
    fn word(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let (word, rest) = match text.chars().next()? {
            quote @ ('"' | '\'') => text[1..].split_once(quote)?,
            _ => {
                let end = text.find(|it: char| it.is_whitespace() || "()&|=!<>~".contains(it));
                Some(text.split_at(end.unwrap_or(text.len())))
                    .filter(|(word, _)| !word.is_empty())?
            }
        };
        self.rest = rest;
        Some(word)
    }
}
