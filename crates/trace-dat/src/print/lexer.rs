//! The tokens of the C that a format prints with.

use super::template::take_while;
use crate::Integer;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Number(u64, Integer),
    Text(Vec<u8>),
    Mark(&'static str),
}

/// Longer ones come first.
const MARKS: [&str; 32] = [
    "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "(", ")", "[", "]", "{", "}", ",", "?",
    ":", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", ".", ";",
];

pub(super) fn tokens(mut text: &[u8], word: u8) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    loop {
        take_while(&mut text, |&byte| byte.is_ascii_whitespace() || byte == 0);
        let name = take_while(&mut text, |&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let token = match (name.first(), text.first()) {
            (Some(b'0'..=b'9'), _) => number(str::from_utf8(name).ok()?, word)?,
            (Some(_), _) => Token::Name(str::from_utf8(name).ok()?),
            (None, None) => return Some(tokens),
            (None, Some(b'\'')) => {
                Token::Number((*quoted(&mut text)?.first()?).into(), Integer::INT)
            }
            (None, Some(b'"')) => Token::Text(quoted(&mut text)?),
            (None, Some(_)) => {
                let mark = MARKS.iter().find(|mark| text.starts_with(mark.as_bytes()))?;
                text = &text[mark.len()..];
                Token::Mark(mark)
            }
        };
        match (tokens.last_mut(), token) {
            (Some(Token::Text(before)), Token::Text(more)) => before.extend(more),
            (_, token) => tokens.push(token),
        }
    }
}

fn number(text: &str, word: u8) -> Option<Token<'static>> {
    let text = text.to_ascii_lowercase();
    let (digits, suffix) = text.split_at(text.find(['u', 'l']).unwrap_or(text.len()));
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0b", digits)) => (digits, 2),
        _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let least = [4, word, 8][suffix.matches('l').count().min(2)];
    let allowed = |it: &Integer| match it.is_signed {
        true => !suffix.contains('u'),
        false => suffix.contains('u') || radix != 10 || it.size == 8,
    };
    let types =
        [least, 8].into_iter().flat_map(|size| [Integer::signed(size), Integer::unsigned(size)]);
    Some(Token::Number(value, types.filter(allowed).find(|it| it.value(value) == value.into())?))
}

/// Takes a string or a character, from its opening quote to its closing one.
fn quoted(text: &mut &[u8]) -> Option<Vec<u8>> {
    let quote = *text.split_off_first()?;
    let mut end = 0;
    while *text.get(end)? != quote {
        end += if text[end] == b'\\' { 2 } else { 1 };
    }
    Some(unescape(&text.split_off(..=end)?[..end]))
}

pub(super) fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    while let Some(&byte) = text.split_off_first() {
        plain.push(match (byte == b'\\').then(|| text.split_off_first()).flatten() {
            Some(b'n') => b'\n',
            Some(b't') => b'\t',
            Some(b'r') => b'\r',
            Some(b'0') => 0,
            Some(&other) => other,
            None => byte,
        });
    }
    plain
}
