//! Walking a copy of the user stack by call-frame information.

use std::cell::Cell;
use std::sync::OnceLock;

use framehop::aarch64::{ArchAarch64, PtrAuthMask, UnwindRegsAarch64};
use framehop::x86_64::{ArchX86_64, Reg, UnwindRegsX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress};
use heatline_base::{Arch, Bytes, FileAddress, FileOffset, FxHashMap, Id, RuntimeAddress};
use heatline_perf_data::{Registers, Sample};

use crate::{Module, StackEnd};

const DEPTH_LIMIT: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleSection {
    EhFrame,
    DebugFrame,
}

/// What unwinding needs to know of one binary.
pub trait UnwindInfo: Sync {
    fn arch(&self) -> Option<Arch>;
    /// The lowest address that is loaded.
    fn start(&self) -> FileAddress;
    fn address_of(&self, offset: FileOffset) -> Option<FileAddress>;
    fn section(&self, name: &str) -> Option<(FileAddress, Bytes)>;
    fn rule_section(&self, address: FileAddress) -> Option<RuleSection>;
    /// Whether the rule at `address` says that there is no caller.
    fn is_outermost(&self, address: FileAddress) -> bool;
    /// Whether the function at `address` moves to another stack, which its rules do not say.
    fn switches_stacks(&self, address: FileAddress) -> bool;
}

/// One module's unwind tables, shared by all threads.
pub(crate) enum Tables<'a> {
    Missing,
    /// Generated code has no tables, but usually keeps frame pointers.
    Generated,
    Binary {
        info: &'a dyn UnwindInfo,
        sections: Box<[OnceLock<framehop::Module<Bytes>>; 2]>,
    },
}

/// framehop's view of one section, in file addresses so that it serves every process.
fn load(info: &dyn UnwindInfo, section: RuleSection) -> framehop::Module<Bytes> {
    let range =
        |name| info.section(name).map(|(start, bytes)| start.0..(start + bytes.len() as u64).0);
    let bytes = |name| info.section(name).map(|(_, bytes)| bytes);
    let base_svma = info.start().0;
    let common = ExplicitModuleSectionInfo { base_svma, ..Default::default() };
    let sections = match section {
        RuleSection::DebugFrame => {
            ExplicitModuleSectionInfo { debug_frame: bytes(".debug_frame"), ..common }
        }
        RuleSection::EhFrame => ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: bytes(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: bytes(".eh_frame_hdr"),
            ..common
        },
    };
    framehop::Module::new(String::new(), base_svma..u64::MAX, base_svma, sections)
}

/// How to leave the frame at some address.
#[derive(Clone, Copy)]
enum Step<'a> {
    Rule(&'a framehop::Module<Bytes>, FileAddress),
    /// Try the frame pointer, and if that leads nowhere end for this reason.
    Guess(StackEnd),
    End(StackEnd),
}

/// Finds the module and offset of an address in the sampled process.
pub(crate) type Resolve<'a> = &'a dyn Fn(RuntimeAddress) -> Option<(Id<Module>, FileOffset)>;

/// One thread's unwinder and its caches.
pub(crate) struct Unwinder<'a> {
    steps: Steps<'a>,
    /// How far into its copy of the stack the last walk read.
    last_depth: Cell<usize>,
    arch: Option<Arch>,
    x86_64: Option<framehop::Cache<ArchX86_64>>,
    aarch64: Option<framehop::Cache<ArchAarch64>>,
}

impl<'a> Unwinder<'a> {
    /// `tables` has an entry for each module.
    pub(crate) fn new(tables: &'a [Tables<'a>]) -> Self {
        let mut archs = tables.iter().filter_map(|tables| match tables {
            Tables::Binary { info, .. } => info.arch(),
            _ => None,
        });
        let arch = archs.find(|arch| matches!(arch, Arch::X86_64 | Arch::Aarch64));
        let steps = Steps { tables, known: FxHashMap::default() };
        Unwinder { steps, last_depth: Cell::new(0), arch, x86_64: None, aarch64: None }
    }

    /// Calls `emit` with each user frame, innermost first.
    pub(crate) fn unwind(
        &mut self,
        sample: &Sample<'_>,
        registers: Registers<'_>,
        resolve: Resolve<'_>,
        emit: impl FnMut(FrameAddress),
    ) -> StackEnd {
        // Each step's read waits for the last one's, and the copy is not in the CPU's cache. So
        // what the last walk needed is fetched all at once.
        let lines = sample.user_stack.iter().take(self.last_depth.take()).step_by(64);
        std::hint::black_box(lines.fold(0, |all, byte| all | byte));
        let copy = (sample, &self.last_depth);
        // Registers go by their numbers in each architecture's `perf_regs.h`.
        let get = |number| registers.get(number).unwrap_or(0);
        match self.arch.filter(|_| registers.is_64_bit) {
            Some(Arch::X86_64) => {
                let (bp, sp, ip) = (get(6), get(7), get(8));
                let mut state = UnwindRegsX86_64::new(ip, sp, bp);
                let low = [Reg::RAX, Reg::RBX, Reg::RCX, Reg::RDX, Reg::RSI, Reg::RDI];
                let high =
                    [Reg::R8, Reg::R9, Reg::R10, Reg::R11, Reg::R12, Reg::R13, Reg::R14, Reg::R15];
                for (register, number) in low.into_iter().zip(0..).chain(high.into_iter().zip(16..))
                {
                    if let Some(value) = registers.get(number) {
                        state.set(register, value);
                    }
                }
                let cache = self.x86_64.get_or_insert_with(framehop::Cache::new);
                self.steps.walk(cache, state, (ip, sp), copy, resolve, emit)
            }
            Some(Arch::Aarch64) => {
                // Pointer authentication signs return addresses above the 48 bits that are mapped.
                let mask = PtrAuthMask((1 << 48) - 1);
                let (fp, lr, sp, ip) = (get(29), get(30), get(31), get(32));
                let mut state = UnwindRegsAarch64::new_with_ptr_auth_mask(mask, lr, sp, fp);
                state.set_callee_saved_from_sample(std::array::from_fn(|index| {
                    get(19 + index as u32)
                }));
                let cache = self.aarch64.get_or_insert_with(framehop::Cache::new);
                self.steps.walk(cache, state, (ip, sp), copy, resolve, emit)
            }
            _ if self.steps.tables.iter().any(|it| matches!(it, Tables::Binary { .. })) => {
                StackEnd::UnsupportedArch
            }
            _ => StackEnd::MissingBinary,
        }
    }
}

struct Steps<'a> {
    tables: &'a [Tables<'a>],
    known: FxHashMap<(Id<Module>, FileOffset), Step<'a>>,
}

impl<'a> Steps<'a> {
    fn walk<A: framehop::Arch>(
        &mut self,
        cache: &mut framehop::Cache<A>,
        mut registers: A::UnwindRegs,
        (ip, sp): (u64, u64),
        (sample, depth): (&Sample<'_>, &Cell<usize>),
        resolve: Resolve<'_>,
        mut emit: impl FnMut(FrameAddress),
    ) -> StackEnd {
        let mut read_stack = |address: u64| {
            depth.set(address.wrapping_sub(sp) as usize);
            let rest = sample.user_stack.get(depth.get()..);
            rest.and_then(|rest| rest.first_chunk()).map(|word| u64::from_le_bytes(*word)).ok_or(())
        };
        let mut frame = FrameAddress::InstructionPointer(ip);
        emit(frame);
        let Some(mut place) = resolve(RuntimeAddress(ip)) else { return StackEnd::MissingBinary };
        for _ in 0..DEPTH_LIMIT {
            let step = self.step(place);
            let (module, at) = match step {
                Step::End(end) => return end,
                Step::Guess(_) => (None, frame),
                Step::Rule(module, address) if frame.is_return_address() => (
                    Some(module),
                    FrameAddress::from_return_address(address.0 + 1).unwrap_or(frame),
                ),
                Step::Rule(module, address) => {
                    (Some(module), FrameAddress::InstructionPointer(address.0))
                }
            };
            let caller = framehop::Unwinder::<A, Bytes>::unwind_frame_with_module(
                module,
                at,
                &mut registers,
                cache,
                &mut read_stack,
            );
            let mapped = |caller: FrameAddress| {
                Some((caller, resolve(RuntimeAddress(caller.address_for_lookup()))?))
            };
            match (caller.map(|caller| caller.and_then(mapped)), step) {
                (Ok(Some(next)), _) => (frame, place) = next,
                (_, Step::Guess(end)) => return end,
                (Err(framehop::Error::CouldNotReadStack(_)), _) if sample.user_stack_is_full => {
                    return StackEnd::CopyTooSmall;
                }
                (Err(framehop::Error::CouldNotReadStack(_)), _) => return StackEnd::CopyFailed,
                _ => return self.settle(place),
            }
            emit(frame);
        }
        StackEnd::NoUnwindRule
    }

    fn step(&mut self, (module, offset): (Id<Module>, FileOffset)) -> Step<'a> {
        *self.known.entry((module, offset)).or_insert_with(|| match &self.tables[module.index()] {
            // Without the binary, a frame pointer could silently skip frames.
            Tables::Missing => Step::End(StackEnd::MissingBinary),
            Tables::Generated => Step::Guess(StackEnd::NoUnwindRule),
            Tables::Binary { info, sections } => {
                match info.address_of(offset).map(|at| (at, info.rule_section(at))) {
                    Some((at, _)) if info.switches_stacks(at) => Step::End(StackEnd::SwitchedStack),
                    Some((at, Some(section))) => Step::Rule(
                        sections[section as usize].get_or_init(|| load(*info, section)),
                        at,
                    ),
                    _ => Step::Guess(StackEnd::NoUnwindRule),
                }
            }
        })
    }

    /// framehop also stops at a null pointer, so ask the rule whether this frame is the root.
    fn settle(&mut self, place: (Id<Module>, FileOffset)) -> StackEnd {
        match (&self.tables[place.0.index()], self.step(place)) {
            (Tables::Binary { info, .. }, Step::Rule(_, address)) if info.is_outermost(address) => {
                self.known.insert(place, Step::End(StackEnd::Root));
                StackEnd::Root
            }
            _ => StackEnd::StrayReturnAddress,
        }
    }
}
