//! Results to standard output, and warnings to standard error.

use std::io::{self, BufWriter, StdoutLock, Write};

use anstream::ColorChoice;
use clap::builder::styling::{AnsiColor, Style};
use heatline_render::{Terminal, printable};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

#[derive(clap::Args)]
pub(crate) struct Color {
    /// When to use colour; auto follows NO_COLOR and leaves pipes plain
    #[arg(long, value_name = "WHEN", default_value = "auto", num_args = 0..=1, default_missing_value = "always", help_heading = "Output")]
    color: clap::ColorChoice,
}

impl Color {
    pub(crate) fn terminal(&self) -> Terminal {
        ColorChoice::write_global(match self.color {
            clap::ColorChoice::Auto => ColorChoice::Auto,
            clap::ColorChoice::Always => ColorChoice::Always,
            clap::ColorChoice::Never => ColorChoice::Never,
        });
        Terminal {
            color: anstream::AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            width: terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into()),
            folder: std::env::current_dir().ok().filter(|folder| folder.parent().is_some()),
        }
    }
}

pub(crate) type Stdout = BufWriter<StdoutLock<'static>>;

/// Runs `write` on a buffered standard output. Warnings follow it, where they stay in sight.
pub(crate) fn print(
    warnings: &[String],
    write: impl FnOnce(&mut Stdout) -> io::Result<()>,
) -> io::Result<()> {
    crate::progress::clear();
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let written = write(&mut out).and_then(|()| out.flush());
    warnings.iter().for_each(|warning| warn(warning));
    written
}

pub(crate) fn warn(message: &str) {
    complain("warning", AnsiColor::Yellow.on_default().bold(), message);
}

pub(crate) fn error(message: &str) {
    complain("error", AnsiColor::Red.on_default().bold(), message);
}

fn complain(label: &str, style: Style, message: &str) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", printable(message));
}
