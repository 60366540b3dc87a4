//! A binary together with its debug info, wherever that is kept.

use std::sync::{Arc, OnceLock};

use heatline_base::FileAddress;

use crate::code_regions::code_regions;
use crate::data_labels::DataLabels;
use crate::elf_symbols::add_code_symbols;
use crate::locate::Missing;
use crate::plt::plt_symbols;
use crate::split::Companions;
use crate::{CallFrames, DebugInfo, Elf, Symbol, SymbolTable, SymbolTableBuilder};

pub struct Image {
    binary: Arc<Elf>,
    debug_file: Option<Arc<Elf>>,
    /// A file that lies where the debug file would, and why it could not be read.
    pub unreadable_debug_file: Option<Missing>,
    debug_info: Option<DebugInfo>,
    call_frames: CallFrames,
    symbols: OnceLock<SymbolTable>,
    plt: OnceLock<SymbolTable>,
    data_labels: OnceLock<DataLabels>,
    code_regions: OnceLock<Arc<[(FileAddress, u8)]>>,
}

impl Image {
    pub fn new(binary: Elf, debug_file: Option<Elf>) -> Image {
        Image::with_companions(binary, debug_file, Companions::default())
    }

    pub(crate) fn with_companions(
        binary: Elf,
        debug_file: Option<Elf>,
        companions: Companions,
    ) -> Image {
        let (binary, debug_file) = (Arc::new(binary), debug_file.map(Arc::new));
        let debug = debug_file.as_ref().unwrap_or(&binary);
        Image {
            debug_info: DebugInfo::new(debug.clone(), companions),
            call_frames: CallFrames::new(binary.clone(), debug.clone()),
            symbols: OnceLock::new(),
            plt: OnceLock::new(),
            data_labels: OnceLock::new(),
            code_regions: OnceLock::new(),
            binary,
            debug_file,
            unreadable_debug_file: None,
        }
    }

    pub fn binary(&self) -> &Elf {
        &self.binary
    }

    pub fn debug_file(&self) -> Option<&Elf> {
        self.debug_file.as_deref()
    }

    pub fn debug_info(&self) -> Option<&DebugInfo> {
        self.debug_info.as_ref()
    }

    pub fn call_frames(&self) -> &CallFrames {
        &self.call_frames
    }

    /// Where Arm code turns to Thumb or to data, each with the letter of its mapping symbol.
    pub fn code_regions(&self) -> Arc<[(FileAddress, u8)]> {
        let files = self.debug_file().into_iter().chain([self.binary()]);
        self.code_regions.get_or_init(|| code_regions(files).into()).clone()
    }

    /// Whether `address` is in a stub that the linker made, which has no source.
    pub fn is_stub(&self, address: FileAddress) -> bool {
        self.binary.is_in_plt(address)
    }

    /// The code symbol that covers `address`.
    pub fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        self.table().containing(address).or_else(|| self.plt().containing(address))
    }

    /// The variable or GOT slot that covers `address`, or else its section of data.
    pub fn data_label_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        self.data_labels.get_or_init(|| DataLabels::new(self)).containing(address)
    }

    /// Whether nothing calls the code at `address`. The dynamic linker's entry has no unwind rule
    /// that could say so.
    pub fn is_root(&self, address: FileAddress) -> bool {
        const LONGEST_ENTRY: u64 = 128;
        let entry = self.binary.entry;
        let lacks_rule = |distance| self.call_frames.section_for(entry + distance).is_none();
        self.call_frames.is_outermost(address)
            || address - entry < LONGEST_ENTRY
                && (0..=address - entry).all(lacks_rule)
                && entry.0 != 0
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.table().iter().chain(self.plt().iter())
    }

    fn table(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| {
            let mut table = SymbolTableBuilder::default();
            for elf in self.debug_file.iter().chain([&self.binary]) {
                add_code_symbols(elf, &mut table);
            }
            table.build()
        })
    }

    fn plt(&self) -> &SymbolTable {
        self.plt.get_or_init(|| plt_symbols(&self.binary, self.table()))
    }
}
