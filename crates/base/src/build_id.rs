//! The identity of one build of a binary.

use std::fmt;

/// A GNU build id of any length.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BuildId(Box<[u8]>);

impl BuildId {
    /// `None` if the bytes are all zero, which recorders write for "unknown".
    pub fn new(bytes: &[u8]) -> Option<BuildId> {
        bytes.iter().any(|&byte| byte != 0).then(|| BuildId(bytes.into()))
    }

    /// Whether both name the same build. perf pads short ids with zeros and cuts long ones at 20
    /// bytes.
    pub fn matches(&self, other: &BuildId) -> bool {
        const RECORDED_LENGTH: usize = 20;
        (0..RECORDED_LENGTH).all(|i| self.0.get(i).unwrap_or(&0) == other.0.get(i).unwrap_or(&0))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_zero_padding_is_ignored() {
        let id = |bytes: &[u8]| BuildId::new(bytes).unwrap();
        assert!(id(&[1, 2]).matches(&id(&[1, 2, 0, 0])));
        assert!(!id(&[1, 2]).matches(&id(&[1, 2, 0, 3])));
        assert_eq!(BuildId::new(&[0; 20]), None);
    }
}
