//! A binary together with its debug info, wherever that is kept.

use std::sync::{Arc, OnceLock};

use heatline_base::FileAddress;

use crate::code_regions::code_regions;
use crate::elf_symbols::add_code_symbols;
use crate::plt::plt_symbols;
use crate::split::Companions;
use crate::{CallFrames, DebugInfo, Elf, Symbol, SymbolTable, SymbolTableBuilder};

pub struct Image {
    binary: Arc<Elf>,
    debug_file: Option<Arc<Elf>>,
    debug_info: Option<DebugInfo>,
    call_frames: CallFrames,
    symbols: OnceLock<SymbolTable>,
    plt: OnceLock<SymbolTable>,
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
            code_regions: OnceLock::new(),
            binary,
            debug_file,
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
