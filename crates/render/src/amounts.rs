//! The words for an absolute cost and for its change, in tables, images and editors.

use heatline_analysis::{Change, Unit};

/// Three digits and a unit, as `12.3 ms` or `4.56 G`.
pub fn amount(period: f64, unit: Unit) -> String {
    let (step, names): (f64, &[&str]) = match unit {
        Unit::Nanoseconds => (1000.0, &[" ns", " µs", " ms", " s"]),
        Unit::Bytes => (1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"]),
        _ => (1000.0, &["", " k", " M", " G", " T"]),
    };
    let (mut value, mut index) = (period, 0);
    while value.abs() >= 999.5 && index + 1 < names.len() {
        (value, index) = (value / step, index + 1);
    }
    match value.abs() {
        0.0 => "0".into(),
        size if index == 0 || size >= 99.95 => format!("{value:.0}{}", names[index]),
        9.995.. => format!("{value:.1}{}", names[index]),
        _ => format!("{value:.2}{}", names[index]),
    }
}

pub fn difference(change: &Change, unit: Unit) -> String {
    format!("{}{}", if change.difference > 0.0 { "+" } else { "" }, amount(change.difference, unit))
}

/// `+35%`, `×12`, `new` or `gone`.
pub fn relative(change: &Change) -> String {
    match change.percent {
        None if change.after > 0.0 => "new".into(),
        None | Some(-0.5..0.5) => "0%".into(),
        Some(_) if change.after == 0.0 => "gone".into(),
        Some(percent @ 999.5..) => format!("×{:.0}", percent / 100.0 + 1.0),
        // It is not gone, so it must not round to that.
        Some(percent) => format!("{:+.0}%", percent.round().max(-99.0)),
    }
}

/// `1.20 s → 640 ms (-47%)`
pub fn before_and_after(change: &Change, unit: Unit) -> String {
    let noise = if change.is_beyond_noise() { "" } else { ", within noise" };
    format!(
        "{} → {} ({}{noise})",
        amount(change.before, unit),
        amount(change.after, unit),
        relative(change)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_three_digits() {
        assert_eq!(amount(-12_340_000.0, Unit::Nanoseconds), "-12.3 ms");
        assert_eq!(amount(999_600_000.0, Unit::Nanoseconds), "1.00 s");
        assert_eq!(amount(3.0 * 1024.0 * 1024.0, Unit::Bytes), "3.00 MiB");
        assert_eq!(amount(42.0, Unit::Count), "42");
    }
}
