//! Which parts of Arm code are Thumb, and which are data. The bytes themselves cannot say.

use std::sync::Arc;

use heatline_base::FileAddress;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Content {
    #[default]
    Code,
    Thumb,
    Data,
}

/// The start of each region in order, with the letter of its ELF mapping symbol: `t` for Thumb,
/// `d` for data, and any other for the architecture's usual encoding.
#[derive(Clone, Debug, Default)]
pub struct Regions(pub Arc<[(FileAddress, u8)]>);

impl Regions {
    /// What is at `address`, and as much of `code` as belongs to the same region.
    pub(crate) fn at<'a>(&self, address: FileAddress, code: &'a [u8]) -> (Content, &'a [u8]) {
        let (before, after) =
            self.0.split_at(self.0.partition_point(|&(start, _)| start <= address));
        let content = match before.last() {
            Some((_, b't')) => Content::Thumb,
            Some((_, b'd')) => Content::Data,
            _ => Content::Code,
        };
        let within =
            after.first().and_then(|&(end, _)| code.get(..usize::try_from(end - address).ok()?));
        (content, within.unwrap_or(code))
    }
}
