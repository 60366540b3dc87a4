//! The pprof format: one protocol buffer, usually inside gzip. It does no I/O of its own.

mod census;
mod hidden;
mod messages;

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
pub use messages::*;
use prost::Message;

pub const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

const LIMIT_MIB: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a damaged gzip file ({0})")]
    Gzip(io::Error),
    #[error("a pprof profile may unpack to at most {LIMIT_MIB} MiB")]
    TooLarge,
    #[error(
        "a pprof profile may have at most {} million samples, locations, functions and strings, and {} million labels and lines",
        census::MOST_ENTRIES / 1_000_000,
        census::MOST_PARTS / 1_000_000
    )]
    TooMany,
    #[error("not a pprof profile, or a damaged one; other recordings must be unpacked first")]
    NotPprof,
    #[error("the profile's pattern for hidden frames is not understood: {0}")]
    Pattern(regex_lite::Error),
}

impl Profile {
    pub fn parse(bytes: &[u8]) -> Result<Profile, Error> {
        let mut unpacked = Vec::new();
        let is_packed = bytes.starts_with(GZIP_MAGIC);
        if is_packed {
            let mut decoder = MultiGzDecoder::new(bytes).take((LIMIT_MIB << 20) as u64 + 1);
            decoder.read_to_end(&mut unpacked).map_err(Error::Gzip)?;
        }
        let message = if is_packed { &unpacked } else { bytes };
        if message.len() > LIMIT_MIB << 20 {
            return Err(Error::TooLarge);
        }
        if census::is_over_limits(message) {
            return Err(Error::TooMany);
        }
        // The format has no magic number, but its first string must be the empty one.
        let is_plausible = |it: &Profile| {
            it.strings.first().is_some_and(Vec::is_empty) && !it.sample_types.is_empty()
        };
        let mut profile =
            Profile::decode(message).ok().filter(is_plausible).ok_or(Error::NotPprof)?;
        profile.drop_hidden_frames()?;
        Ok(profile)
    }

    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut encoder = GzEncoder::new(out, Compression::fast());
        encoder.write_all(&self.encode_to_vec())?;
        encoder.try_finish()
    }
}
