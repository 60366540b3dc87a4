//! printf format strings, and the conversion of numbers and strings that they ask for.

use heatline_base::digits::{self, Snippet};

use crate::Integer;

/// Wider fields are taken to be this wide.
const WIDTH_LIMIT: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Template {
    /// Each conversion, with the text before it.
    pub(super) parts: Vec<(Snippet<16>, Conversion)>,
    pub(super) tail: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Conversion {
    pub(super) letter: u8,
    /// The letters after `%p`.
    pub(super) extension: Vec<u8>,
    /// The size of an integer argument.
    pub(super) size: u8,
    pub(super) padding: Padding,
    /// Whether the width, and the precision, is an argument.
    pub(super) stars: [bool; 2],
    sign: Option<u8>,
    is_alternate: bool,
    /// It has no flag, width or precision, as most do not.
    is_bare: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Padding {
    pub(super) width: usize,
    pub(super) precision: Option<usize>,
    is_left: bool,
    with_zeros: bool,
}

impl Template {
    /// `text` has had its escapes resolved. What is no conversion stays as text.
    pub(super) fn parse(mut text: &[u8], word: u8) -> Template {
        let mut template = Template::default();
        while let Some(&byte) = text.split_off_first() {
            let mut rest = text;
            if byte == b'%'
                && let Some(conversion) = Conversion::parse(&mut rest, word)
            {
                template.parts.push((Snippet::new(std::mem::take(&mut template.tail)), conversion));
                text = rest;
                continue;
            }
            template.tail.push(byte);
            if byte == b'%' {
                text = text.strip_prefix(b"%").unwrap_or(text);
            }
        }
        template
    }
}

pub(super) fn take_while<'a>(text: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    let (taken, rest) = text.split_at(text.iter().take_while(|byte| wanted(byte)).count());
    *text = rest;
    taken
}

impl Conversion {
    fn parse(text: &mut &[u8], word: u8) -> Option<Conversion> {
        let amount = |text: &mut &[u8]| {
            let is_star = !take_while(text, |&byte| byte == b'*').is_empty();
            let add =
                |sum: usize, digit: &u8| (10 * sum + usize::from(digit - b'0')).min(WIDTH_LIMIT);
            (take_while(text, u8::is_ascii_digit).iter().fold(0, add), is_star)
        };
        let flags = take_while(text, |byte| b"-+ #0".contains(byte));
        let (width, has_width_star) = amount(text);
        let precision = (!take_while(text, |&byte| byte == b'.').is_empty()).then(|| amount(text));
        let size = match take_while(text, |byte| b"hlLzZtj".contains(byte)) {
            b"" => 4,
            b"h" => 2,
            b"hh" => 1,
            b"l" | b"z" | b"Z" | b"t" => word,
            _ => 8,
        };
        let letter = *text.split_off_first().filter(|letter| b"diuxXocsp".contains(letter))?;
        Some(Conversion {
            letter,
            extension: take_while(text, |it| letter == b'p' && it.is_ascii_alphanumeric()).into(),
            size: if letter == b'p' { word } else { size },
            padding: Padding {
                width,
                precision: precision.map(|(digits, _)| digits),
                is_left: flags.contains(&b'-'),
                with_zeros: flags.contains(&b'0'),
            },
            stars: [has_width_star, precision.is_some_and(|(_, is_star)| is_star)],
            sign: b"+ ".iter().copied().find(|sign| flags.contains(sign)),
            is_alternate: flags.contains(&b'#'),
            is_bare: flags.is_empty() && width == 0 && !has_width_star && precision.is_none(),
        })
    }

    /// The padding, with each `*` filled in from `next`.
    #[inline]
    pub(super) fn padding(&self, mut next: impl FnMut() -> Option<u64>) -> Padding {
        let mut padding = self.padding;
        if self.stars[0] {
            let width = next().unwrap_or(0) as i32;
            padding.width = (width.unsigned_abs() as usize).min(WIDTH_LIMIT);
            padding.is_left |= width < 0;
        }
        if self.stars[1] {
            padding.precision = next().and_then(|amount| usize::try_from(amount as i32).ok());
        }
        padding
    }

    #[inline]
    pub(super) fn write_number(&self, out: &mut Vec<u8>, padding: Padding, bits: u64) {
        match (self.is_bare, self.letter) {
            (true, b'd') => digits::decimal(out, Integer::signed(self.size).wrap(bits) as i64),
            (true, b'u') => digits::decimal(out, Integer::unsigned(self.size).wrap(bits)),
            (true, b'x') => digits::hex(out, Integer::unsigned(self.size).wrap(bits)),
            _ => self.write_dressed(out, padding, bits),
        }
    }

    fn write_dressed(&self, out: &mut Vec<u8>, padding: Padding, bits: u64) {
        let integer = Integer { size: self.size, is_signed: matches!(self.letter, b'd' | b'i') };
        let value = integer.value(bits);
        let (magnitude, start) = (value.unsigned_abs() as u64, out.len());
        match self.letter {
            b'd' | b'i' => out.extend(if value < 0 { Some(b'-') } else { self.sign }),
            b'x' | b'X' if self.is_alternate && value != 0 => out.extend([b'0', self.letter]),
            b'o' if self.is_alternate && value != 0 => out.push(b'0'),
            _ => {}
        }
        let first_digit = out.len();
        match self.letter {
            b'c' => out.extend(Some(bits as u8).filter(|&letter| letter != 0)),
            _ if value == 0 && padding.precision == Some(0) => {}
            b'x' | b'X' => digits::hex(out, magnitude),
            b'o' => out.extend(format!("{magnitude:o}").bytes()),
            _ => digits::decimal(out, magnitude),
        }
        if self.letter == b'X' {
            out[first_digit..].make_ascii_uppercase();
        }
        let zeros = match padding.precision {
            Some(digits) => digits.min(WIDTH_LIMIT).saturating_sub(out.len() - first_digit),
            None if padding.with_zeros && !padding.is_left => {
                padding.width.saturating_sub(out.len() - start)
            }
            None => 0,
        };
        insert(out, first_digit, b'0', zeros);
        padding.widen(out, start);
    }
}

impl Padding {
    /// Cuts and pads the string that was written from `start` on.
    pub(super) fn fit(self, out: &mut Vec<u8>, start: usize) {
        if let Some(length) = self.precision {
            out.truncate(start + length);
        }
        self.widen(out, start);
    }

    pub(super) fn widen(self, out: &mut Vec<u8>, start: usize) {
        let missing = self.width.saturating_sub(out.len() - start);
        insert(out, if self.is_left { out.len() } else { start }, b' ', missing);
    }
}

fn insert(out: &mut Vec<u8>, at: usize, byte: u8, count: usize) {
    if count > 0 {
        let end = out.len();
        out.resize(end + count, byte);
        out.copy_within(at..end, at + count);
        out[at..at + count].fill(byte);
    }
}
