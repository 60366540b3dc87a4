//! Colours, widths and safe text for a terminal.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anstyle::{Ansi256Color, AnsiColor, Style};
use heatline_base::Cost;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const PATH: Style = AnsiColor::Cyan.on_default();

/// Where text is going.
#[derive(Clone, Debug, Default)]
pub struct Terminal {
    pub color: bool,
    /// `None` for a pipe or a file, which get names in full.
    pub width: Option<usize>,
    /// Paths inside this folder are shown relative to it.
    pub folder: Option<PathBuf>,
}

impl Terminal {
    pub(crate) fn paint(&self, style: Style, text: impl Display) -> impl Display {
        let style = if self.color { style } else { Style::new() };
        fmt::from_fn(move |f| write!(f, "{style}{text}{style:#}"))
    }

    /// A share, seven columns wide, blank if there is no cost.
    pub(crate) fn percent(&self, cost: Cost, whole: Cost) -> impl Display {
        let percent = cost.percent_of(whole);
        let text = fmt::from_fn(move |f| match cost {
            Cost::ZERO => f.write_str("       "),
            _ => write!(f, "{percent:6.2}%"),
        });
        self.paint(if cost.is_zero() { Style::new() } else { heat(percent) }, text)
    }

    /// A bar, five columns wide, that is full at `most`.
    pub(crate) fn bar(&self, cost: Cost, most: Cost, whole: Cost) -> impl Display {
        const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
        let eighths = (cost.percent_of(most).min(100.0) * 0.4).round() as usize;
        let bar = "█".repeat(eighths / 8) + PARTS[eighths % 8];
        self.paint(
            if eighths == 0 { Style::new() } else { heat(cost.percent_of(whole)) },
            format!("{bar:<5}"),
        )
    }

    pub(crate) fn path(&self, path: &Path) -> String {
        let relative = self.folder.iter().find_map(|folder| path.strip_prefix(folder).ok());
        printable(&relative.unwrap_or(path).to_string_lossy()).into_owned()
    }

    /// A function's name, in what is left of the line after `used` columns.
    pub(crate) fn name(&self, name: &str, used: usize) -> String {
        const NARROWEST: usize = 24;
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(used).max(NARROWEST));
        heatline_analysis::shorten(&printable(name), room)
    }

    /// A line of source with its tabs expanded, cut to what is left after `used` columns.
    pub(crate) fn source(&self, text: &str, used: usize) -> String {
        const TAB: usize = 8;
        let mut line = String::new();
        for (index, piece) in text.trim_end().split('\t').enumerate() {
            if index > 0 {
                line.extend(std::iter::repeat_n(' ', TAB - line.width() % TAB));
            }
            line.push_str(&printable(piece));
        }
        let Some(room) = self
            .width
            .map(|width| width.saturating_sub(used).max(20))
            .filter(|&room| line.width() > room)
        else {
            return line;
        };
        let mut filled = 0;
        let fits = |letter: &char| {
            filled += letter.width().unwrap_or(0);
            filled < room
        };
        line.chars().take_while(fits).chain(['…']).collect()
    }
}

/// Colours that read on both light and dark backgrounds.
pub(crate) fn heat(percent: f64) -> Style {
    match percent {
        10.0.. => Ansi256Color(196).on_default().bold(),
        3.0.. => Ansi256Color(202).on_default(),
        0.5.. => Ansi256Color(172).on_default(),
        _ => DIM,
    }
}

/// Control characters, and those that reorder a line.
pub(crate) fn acts_on_terminal(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with the characters that a terminal would act on written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_terminal) {
        return text.into();
    }
    let escape = |letter: char| {
        if acts_on_terminal(letter) { letter.escape_default().to_string() } else { letter.into() }
    };
    text.chars().map(escape).collect::<String>().into()
}

/// Writes bytes that keep their own tabs and line ends, but are otherwise made [`printable`].
pub(crate) fn write_printable(
    out: &mut impl std::io::Write,
    mut text: &[u8],
) -> std::io::Result<()> {
    const STRIDE: usize = 512;
    let is_plain = |byte: &u8| (byte.wrapping_sub(b' ') < 95) | (byte.wrapping_sub(b'\t') < 2);
    // Without an early exit this compiles to vector instructions.
    let are_plain = |bytes: &&[u8; STRIDE]| bytes.iter().fold(true, |all, it| all & is_plain(it));
    while !text.is_empty() {
        let strides = STRIDE * text.as_chunks().0.iter().take_while(are_plain).count();
        let plain = strides + text[strides..].iter().take_while(|it| is_plain(it)).count();
        let end = plain + text[plain..].iter().take_while(|it| !is_plain(it)).count();
        out.write_all(&text[..plain])?;
        out.write_all(printable(&String::from_utf8_lossy(&text[plain..end])).as_bytes())?;
        text = &text[end..];
    }
    Ok(())
}

/// `text` and then spaces, to fill `width` columns.
pub(crate) fn padded(text: &str, width: usize) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{text}{:1$}", "", width.saturating_sub(text.width())))
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_cannot_reach_the_terminal() {
        assert_eq!(super::printable("a\x1b[2J\u{9b}\né"), "a\\u{1b}[2J\\u{9b}\\né");
    }
}
