//! Memory for what is unpacked in one piece.

use memmap2::MmapMut;

use crate::Bytes;

/// Bytes of this size, which `fill` writes. Touching a few megabytes page by page takes as long as
/// unpacking into them, so they are asked for in huge pages.
pub fn filled_bytes(size: usize, fill: impl FnOnce(&mut [u8]) -> Option<()>) -> Option<Bytes> {
    const HUGE_PAGE: usize = 2 << 20;
    if size < HUGE_PAGE / 4 {
        let mut bytes = vec![0; size];
        return fill(&mut bytes).map(|()| bytes.into());
    }
    // The kernel aligns a mapping only if its size is aligned.
    let mut map = MmapMut::map_anon(size.checked_next_multiple_of(HUGE_PAGE)?).ok()?;
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    fill(&mut map[..size]).map(|()| Bytes::from_owner(map).slice(..size))
}
