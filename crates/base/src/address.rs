//! The three ways to name a byte of code.
//!
//! ```text
//! RuntimeAddress ── the mapping ──▶ FileOffset ── the ELF segment ──▶ FileAddress
//! ```
//!
//! The second step cannot be skipped: lld places text a page away from its offset in the file.

use std::fmt;

macro_rules! address {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl std::ops::Add<u64> for $name {
            type Output = Self;

            #[inline]
            fn add(self, bytes: u64) -> Self {
                Self(self.0.wrapping_add(bytes))
            }
        }

        impl std::ops::Sub for $name {
            type Output = u64;

            #[inline]
            fn sub(self, start: Self) -> u64 {
                self.0.wrapping_sub(start.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        /// A hex string, because JSON numbers lose bits above 2^53.
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

address! {
    /// An address in a running process or kernel.
    RuntimeAddress
}

address! {
    /// A position in a mapped file. Code that has no file (the kernel, a JIT) keeps its runtime
    /// address here.
    FileOffset
}

address! {
    /// The address that the linker gave, as symbol tables and DWARF state it.
    FileAddress
}
