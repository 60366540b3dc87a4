//! Basic blocks, each decoded once for all threads.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use heatline_base::{Arch, FileAddress, FileOffset, FxHashMap, Id, RuntimeAddress};
use heatline_disasm::{Disassembler, Flow, Instruction, Syntax};
use heatline_profile::Module;

use crate::Cause;

/// The code of one module.
pub trait MachineCode: Send + Sync {
    fn arch(&self) -> Arch;

    fn disassembler(&self) -> Option<Box<dyn Disassembler>>;

    /// The address of the code at `offset`, and its bytes from there on.
    fn code_at(&self, offset: FileOffset) -> Option<(FileAddress, &[u8])>;

    /// The symbol around an address.
    fn function_at(&self, address: FileAddress) -> Option<Range<FileAddress>>;
}

/// Finds a module's code, or says why it cannot. It is called only on the observer's thread.
pub type Load<'a> = &'a dyn Fn(&Module) -> Loaded;
pub(crate) type Loaded = Result<Arc<dyn MachineCode>, Arc<str>>;

/// Instructions of one symbol, up to and including the first that may not go on to the next.
#[derive(Debug)]
pub struct Block {
    /// Blocks are numbered from zero.
    pub id: Id<Block>,
    pub module: Arc<Module>,
    pub arch: Arch,
    pub start: RuntimeAddress,
    pub offset: FileOffset,
    pub function: Option<Range<RuntimeAddress>>,
    /// At least one. Code that has no file goes by its runtime address.
    pub instructions: Box<[Instruction]>,
    /// It ends by changing privilege or segment, as `iret` does.
    pub(crate) ends_far: bool,
    /// It ends with an indirect jump, after loading the stack pointer.
    pub(crate) ends_on_other_stack: bool,
    code: Box<[u8]>,
}

/// Where a block is, before it is decoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) module: Arc<Module>,
    pub(crate) offset: FileOffset,
    pub(crate) start: RuntimeAddress,
}

impl Block {
    #[inline]
    fn distance(&self, index: usize) -> u64 {
        self.instructions[index].address - self.instructions[0].address
    }

    #[inline]
    pub fn ip(&self, index: usize) -> RuntimeAddress {
        self.start + self.distance(index)
    }

    pub fn offset_of(&self, index: usize) -> FileOffset {
        self.offset + self.distance(index)
    }

    #[inline]
    pub fn end(&self) -> RuntimeAddress {
        self.start + self.code.len() as u64
    }

    pub fn bytes(&self, index: usize) -> &[u8] {
        &self.code[self.distance(index) as usize..][..self.instructions[index].length.into()]
    }

    pub fn runtime(&self, address: FileAddress) -> RuntimeAddress {
        self.start + (address - self.instructions[0].address)
    }

    #[inline]
    pub fn exit(&self) -> Flow {
        self.instructions[self.instructions.len() - 1].flow
    }

    pub(crate) fn index_of(&self, address: RuntimeAddress) -> Option<usize> {
        (0..self.instructions.len()).find(|&index| self.ip(index) == address)
    }
}

#[derive(Default)]
pub(crate) struct Blocks(Mutex<Decoded>);

#[derive(Default)]
struct Decoded {
    by_place: FxHashMap<Place, Arc<Block>>,
    by_id: Vec<Arc<Block>>,
}

impl Blocks {
    fn lock(&self) -> MutexGuard<'_, Decoded> {
        self.0.lock().unwrap_or_else(|poison| poison.into_inner())
    }

    pub(crate) fn at(
        &self,
        place: Place,
        load: impl FnOnce() -> Loaded,
    ) -> Result<Arc<Block>, Cause> {
        if let Some(block) = self.lock().by_place.get(&place) {
            return Ok(block.clone());
        }
        let code = load().map_err(|why| Cause::NoCode(place.module.clone(), why))?;
        let mut decoded = self.lock();
        if let Some(block) = decoded.by_place.get(&place) {
            return Ok(block.clone());
        }
        let block = decoded.add(&place, &*code)?;
        decoded.by_place.insert(place, block.clone());
        Ok(block)
    }

    /// A block of the one instruction that starts `bytes`, which may be another next time.
    pub(crate) fn copied(
        &self,
        place: &Place,
        arch: Arch,
        bytes: &[u8],
    ) -> Result<Arc<Block>, Cause> {
        self.lock().add(place, &Copied { arch, address: FileAddress(place.start.0), bytes })
    }

    pub(crate) fn get(&self, id: u32) -> Arc<Block> {
        self.lock().by_id[id as usize].clone()
    }

    /// Appends the blocks that `known` lacks.
    pub(crate) fn update(&self, known: &mut Vec<Arc<Block>>) {
        known.extend_from_slice(&self.lock().by_id[known.len()..]);
    }
}

impl Decoded {
    fn add(&mut self, place: &Place, code: &dyn MachineCode) -> Result<Arc<Block>, Cause> {
        let block = decode(Id::new(self.by_id.len()), place, code).map(Arc::new);
        self.by_id.extend(block.clone());
        block.ok_or_else(|| Cause::NoInstruction(place.module.clone()))
    }
}

fn decode(id: Id<Block>, place: &Place, code: &dyn MachineCode) -> Option<Block> {
    const LONGEST: usize = u8::MAX as usize;
    let (address, bytes) = code.code_at(place.offset)?;
    let function = code.function_at(address);
    let mut disassembler = code.disassembler()?;
    let (mut instructions, mut size, mut ends_far) = (Vec::new(), 0, false);
    while instructions.len() < LONGEST && size < bytes.len() {
        let (rest, here) = (&bytes[size..], address + size as u64);
        let instruction = disassembler.decode(rest, here);
        let has_left = size > 0 && function.as_ref().is_some_and(|it| !it.contains(&here));
        if has_left
            || instruction.flow == Flow::Invalid
            || usize::from(instruction.length) > rest.len()
        {
            break;
        }
        instructions.push(instruction);
        size += usize::from(instruction.length);
        if instruction.flow != Flow::Next {
            ends_far = disassembler.is_far(rest);
            break;
        }
    }
    let ends_on_other_stack = instructions.last()?.flow == Flow::Jump(None)
        && (instructions.iter())
            .any(|it| disassembler.loads_stack_pointer(&bytes[(it.address - address) as usize..]));
    let runtime = |it: FileAddress| place.start + (it - address);
    Some(Block {
        id,
        module: place.module.clone(),
        arch: code.arch(),
        start: place.start,
        offset: place.offset,
        function: function.map(|it| runtime(it.start)..runtime(it.end)),
        instructions: instructions.into(),
        ends_far,
        ends_on_other_stack,
        code: bytes[..size].into(),
    })
}

struct Copied<'a> {
    arch: Arch,
    address: FileAddress,
    bytes: &'a [u8],
}

impl MachineCode for Copied<'_> {
    fn arch(&self) -> Arch {
        self.arch
    }

    fn disassembler(&self) -> Option<Box<dyn Disassembler>> {
        heatline_disasm::disassembler(self.arch, Syntax::default())
    }

    fn code_at(&self, _: FileOffset) -> Option<(FileAddress, &[u8])> {
        let first = self.disassembler()?.decode(self.bytes, self.address);
        Some((self.address, self.bytes.get(..first.length.into())?))
    }

    fn function_at(&self, _: FileAddress) -> Option<Range<FileAddress>> {
        None
    }
}
