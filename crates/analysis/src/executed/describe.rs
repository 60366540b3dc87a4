//! Names, text and source lines for a block, worked out when it first runs.

use std::path::Path;
use std::sync::Arc;

use heatline_base::{Arch, FileAddress, FxHashMap};
use heatline_debug_info::{Image, Neighbourhood, SourceFrame, Symbol, Symbolizer, demangle};
use heatline_disasm::Disassembler;
use heatline_execution::Block;
use heatline_profile::Module;
use heatline_type_inference::{Access, Inference, Unknown};

use super::machine_code::Modules;
use super::{InsnRequest, TracedFrame, TracedInstruction};
use crate::code::Code;
use crate::types::{Accesses, TypeSource};
use crate::views::{access_or_unknown, label};
use crate::{ListingFrame, SourceText, sources};

/// A source file on this machine, and its text as it was compiled.
type Located = (Arc<Path>, Option<Arc<SourceText>>);

/// Kept for the whole trace, since they remember the units that they have parsed.
#[derive(Default)]
struct Readers<'a> {
    symbolizer: Option<Symbolizer<'a>>,
    types: Option<Arc<dyn TypeSource + 'a>>,
}

self_cell::self_cell! {
    struct Opened {
        owner: Option<Arc<dyn Code>>,
        #[not_covariant]
        dependent: Readers,
    }
}

struct Known {
    path: Arc<str>,
    opened: Opened,
    disassembler: Option<Box<dyn Disassembler>>,
    /// By the start of the function.
    accesses: FxHashMap<FileAddress, Accesses>,
}

impl Known {
    fn new(code: Option<Arc<dyn Code>>, block: &Block, request: &InsnRequest) -> Known {
        let syntax = request.syntax.unwrap_or_default();
        let disassembler = (code.as_ref().and_then(|code| code.disassembler(syntax)))
            .or_else(|| heatline_disasm::disassembler(block.arch, syntax));
        let opened = Opened::new(code, |code| {
            let Some(code) = code else { return Readers::default() };
            let info = code
                .image()
                .filter(|_| request.source || request.calls)
                .and_then(Image::debug_info);
            Readers {
                symbolizer: info.map(|info| info.symbolizer()),
                types: request.data_types.then(|| code.types()).flatten(),
            }
        });
        Known {
            path: block.module.path.as_str().into(),
            opened,
            disassembler,
            accesses: FxHashMap::default(),
        }
    }

    /// `None` for an instruction that touches no memory.
    fn access(
        &mut self,
        bytes: &[u8],
        address: FileAddress,
        symbol: Option<Symbol<'_>>,
    ) -> Option<Access> {
        self.disassembler.as_mut()?.accesses_memory(bytes, address).then_some(())?;
        let infer = || {
            self.opened.with_dependent(|_, readers| {
                let (types, symbol) =
                    readers.types.as_ref().zip(symbol).ok_or(Unknown::NoDebugInfo)?;
                types.accesses(&mut Inference::new(types.graph()), symbol)
            })
        };
        let function = symbol.map_or(FileAddress(u64::MAX), |symbol| symbol.start);
        Some(access_or_unknown(self.accesses.entry(function).or_insert_with(infer), address))
    }
}

pub(super) struct Describer<'a> {
    request: &'a InsnRequest,
    known: FxHashMap<(Arc<Module>, Arch), Known>,
    names: Names<'a>,
}

struct Names<'a> {
    modules: &'a Modules<'a>,
    demangled: FxHashMap<Box<[u8]>, Arc<str>>,
    files: FxHashMap<Arc<str>, Located>,
}

impl<'a> Describer<'a> {
    pub(super) fn new(modules: &'a Modules<'a>, request: &'a InsnRequest) -> Describer<'a> {
        let (demangled, files) = Default::default();
        Describer {
            request,
            known: FxHashMap::default(),
            names: Names { modules, demangled, files },
        }
    }

    /// The name of the symbol that holds a block.
    pub(super) fn symbol(&mut self, block: &Block) -> Option<Arc<str>> {
        let code = self.names.modules.find(&block.module).code?;
        Some(self.names.demangle(code.symbol_at(code.address_of(block.offset)?)?.name))
    }

    pub(super) fn describe(&mut self, block: &Block) -> Vec<TracedInstruction> {
        let Describer { request, known, names } = self;
        let new = || Known::new(names.modules.find(&block.module).code, block, request);
        let known = known.entry((block.module.clone(), block.arch)).or_insert_with(new);
        let code = known.opened.borrow_owner().clone();
        let code = code.as_deref();
        // Code that was copied from the process goes by its runtime address.
        let shift = code
            .and_then(|code| code.address_of(block.offset))
            .map(|it| it - block.instructions[0].address);
        let labels = |address: FileAddress| label(code?, address + shift?);
        let describe = |index: usize| {
            let (bytes, decoded_at) = (block.bytes(index), block.instructions[index].address);
            let located = code.zip(shift.map(|shift| decoded_at + shift));
            let symbol =
                located.and_then(|(code, address)| Some((code.symbol_at(address)?, address)));
            let name = symbol.map(|(symbol, _)| names.demangle(symbol.name));
            let frames = located.map(|(code, address)| {
                known.opened.with_dependent_mut(|_, readers| {
                    let Some(symbolizer) = &mut readers.symbolizer else { return Vec::new() };
                    if code.image().is_some_and(|image| image.is_stub(address)) {
                        return Vec::new();
                    }
                    let start = FileAddress(address.0.wrapping_sub(block.ip(index) - block.start));
                    let around = || {
                        Some(Neighbourhood {
                            block: start..start + (block.end() - block.start),
                            function: symbol?.0.range(),
                        })
                    };
                    names.frames(
                        &symbolizer.frames(address, around),
                        name.as_ref(),
                        code,
                        request.source,
                    )
                })
            });
            let printer =
                known.disassembler.as_mut().filter(|_| request.syntax.is_some() && !request.calls);
            let text = printer.map(|it| it.text(bytes, decoded_at, &labels));
            let address = located.map_or(decoded_at, |(_, address)| address);
            let access =
                request.data_types.then(|| known.access(bytes, address, symbol.map(|it| it.0)));
            TracedInstruction {
                ip: block.ip(index),
                symbol: name,
                offset: symbol.map(|(symbol, address)| address - symbol.start),
                dso: known.path.clone(),
                bytes: bytes.to_vec(),
                text,
                access: access.flatten(),
                frames: frames.unwrap_or_default(),
            }
        };
        (0..block.instructions.len()).map(describe).collect()
    }
}

impl Names<'_> {
    fn demangle(&mut self, name: &[u8]) -> Arc<str> {
        if let Some(known) = self.demangled.get(name) {
            return known.clone();
        }
        self.demangled.entry(name.into()).or_insert(demangle(name).into()).clone()
    }

    fn frames(
        &mut self,
        lines: &[SourceFrame<'_>],
        symbol: Option<&Arc<str>>,
        code: &dyn Code,
        with_text: bool,
    ) -> Vec<TracedFrame> {
        let frame = |(depth, line): (usize, &SourceFrame<'_>)| {
            let inlined = depth + 1 < lines.len();
            let (file, text) =
                line.file.as_ref().map(|path| self.file(path, code, with_text)).unzip();
            let symbol = symbol
                .filter(|_| !inlined)
                .cloned()
                .or_else(|| Some(self.demangle(line.function?)));
            TracedFrame {
                frame: ListingFrame {
                    symbol,
                    file,
                    line: line.line,
                    inlined,
                    approximate: line.approximate,
                },
                text: text
                    .flatten()
                    .and_then(|text| Some(text.line(line.line?)?.trim().to_owned())),
            }
        };
        lines.iter().enumerate().map(frame).collect()
    }

    fn file(&mut self, recorded: &Arc<str>, code: &dyn Code, with_text: bool) -> Located {
        let Modules { db, origin, .. } = self.modules;
        let locate = || {
            let file = sources::locate(*db, &[(recorded, Some(code))], origin.folder.as_slice())
                .0
                .remove(0);
            let text = with_text.then(|| file.compiled_text(*db, code.image())).flatten();
            (file.path, text)
        };
        self.files.entry(recorded.clone()).or_insert_with(locate).clone()
    }
}
