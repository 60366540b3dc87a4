//! Formats that other tools define.

mod folded;
mod svg;

use std::io::{self, Write};

pub use folded::{Weight, folded};
use heatline_analysis::PprofExport;
pub use svg::{linked_svg, svg};

pub fn pprof(out: &mut impl Write, export: &PprofExport) -> io::Result<()> {
    export.profile.write(out)
}
