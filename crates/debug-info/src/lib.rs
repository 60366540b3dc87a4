//! Symbols, source lines and inline frames from ELF and DWARF, and finding the files that hold
//! them.
//!
//! Only this crate knows gimli and object. It knows nothing of samples. Everything
//! costly is done on first use, so opening a binary is cheap.

mod bpf_object;
mod call_frames;
mod checksums;
mod code_regions;
mod compression;
mod data;
mod data_labels;
mod demangle;
mod dwarf;
mod elf;
mod elf_symbols;
mod frame_rules;
pub mod host;
mod image;
mod info_section;
pub mod jit;
mod kallsyms;
mod lines;
pub mod locate;
mod plt;
mod relocatable;
mod running_symbols;
mod spans;
mod split;
mod symbols;
mod types;

pub use bpf_object::{CodeSection, Reference};
pub use call_frames::{CallFrames, FrameSection};
pub use checksums::Checksums;
pub use compression::unpack_file;
pub use data::{Data, DataPlace, Region, Relocated};
pub use demangle::demangle;
pub use dwarf::DebugInfo;
pub use elf::{Elf, ElfError};
pub use image::Image;
pub use kallsyms::Kallsyms;
pub use lines::{Neighbourhood, SourceFrame, Symbolizer};
pub use split::SupplementLink;
pub use symbols::{Binding, Symbol, SymbolTable, SymbolTableBuilder};
pub use types::{Declared, DwarfTypes, FunctionInfo};
