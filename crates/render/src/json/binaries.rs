//! The sampled binaries.

use std::io::{self, Write};

use heatline_analysis::{Binaries, BinaryRow};

pub fn binaries(out: &mut impl Write, binaries: &Binaries) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Body<'a> {
        binaries: &'a [BinaryRow],
    }
    super::document(out, Some(&binaries.overview), Body { binaries: &binaries.rows })
}
