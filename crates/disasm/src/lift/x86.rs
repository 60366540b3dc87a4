//! Lifts x86-64.

use heatline_base::FileAddress;
use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfo, InstructionInfoFactory, MemorySize,
    Mnemonic, OpAccess, OpKind, Register as Named, UsedMemory,
};

use super::{Memory, Op, Register, Space, Sum, UNMODELLED};

const RAX: Register = 0;
const RBP: Register = 6;
const RSP: Register = 7;
const SCRATCH: Register = 16;

pub(super) struct Lifter<'a> {
    decoder: Decoder<'a>,
    factory: InstructionInfoFactory,
}

impl<'a> Lifter<'a> {
    pub(super) fn new(code: &'a [u8], start: FileAddress) -> Self {
        let decoder = Decoder::with_ip(64, code, start.0, DecoderOptions::NONE);
        Lifter { decoder, factory: InstructionInfoFactory::new() }
    }

    /// The memory that it touches, and whether that is one floating-point number.
    pub(super) fn lift_next(&mut self, ops: &mut Vec<Op>) -> (Option<Memory>, bool) {
        let instruction = self.decoder.decode();
        let info = self.factory.info(&instruction);
        let memory = memory(&instruction, info);
        let first = ops.len();
        if (Rules { instruction: &instruction, ops }).apply().is_none() {
            ops.truncate(first);
            clobber(&instruction, info, memory, ops);
        }
        (memory, matches!(instruction.memory_size(), MemorySize::Float32 | MemorySize::Float64))
    }
}

fn number(register: Named) -> Option<Register> {
    const DWARF: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| DWARF[register.full_register().number()])
}

fn is_written(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

/// The operand that is spelled out.
fn address(instruction: &Instruction) -> Sum {
    let constant = instruction.memory_displacement64().cast_signed();
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    let mut sum = Sum { base: number(base), ..Sum::constant(constant) };
    if index != Named::None {
        let scale = instruction.memory_index_scale().into();
        sum = sum.indexed(number(index).unwrap_or(UNMODELLED), scale);
    }
    // A kernel's per-CPU base counts as zero, which leaves the address that the linker gave.
    // Older ones keep the canary where user code has it.
    sum.space = match instruction.segment_prefix() {
        Named::FS => Some(Space::Thread),
        Named::GS if sum == Sum::constant(0x28) => Some(Space::Thread),
        Named::GS if sum.base.is_none() && sum.index.is_none() => Some(Space::Static),
        _ => instruction.is_ip_rel_memory_operand().then_some(Space::Static),
    };
    sum
}

fn memory(instruction: &Instruction, info: &InstructionInfo) -> Option<Memory> {
    let is_real = |access| !matches!(access, OpAccess::None | OpAccess::NoMemAccess);
    let mut used = info.used_memory().iter().filter(|used| is_real(used.access()));
    let first = used.next()?;
    let spelled = instruction.op_kinds().position(|kind| kind == OpKind::Memory);
    let (address, size, access) = match spelled {
        Some(operand) => {
            let size = match instruction.is_vsib() {
                true => first.memory_size().size(),
                false => instruction.memory_size().size(),
            };
            (address(instruction), size, info.op_access(operand as u32))
        }
        None => {
            let used: &UsedMemory = used.find(|used| is_written(used.access())).unwrap_or(first);
            let base = Sum::register(number(used.base()).unwrap_or(UNMODELLED));
            (base.plus(used.displacement().cast_signed()), used.memory_size().size(), used.access())
        }
    };
    let reads = !matches!(access, OpAccess::Write | OpAccess::CondWrite);
    Some(Memory { address, size: size as u16, reads, writes: is_written(access) })
}

fn clobber(
    instruction: &Instruction,
    info: &InstructionInfo,
    memory: Option<Memory>,
    ops: &mut Vec<Op>,
) {
    use Mnemonic::*;
    if let Some(Memory { address, size, writes: true, .. }) = memory {
        ops.push(Op::Store { value: Sum::register(UNMODELLED), address, size });
    }
    let counts = matches!(
        instruction.mnemonic(),
        Shr | Sar
            | Shl
            | Shrx
            | Sarx
            | Shlx
            | Mul
            | Mulx
            | Imul
            | Div
            | Idiv
            | Bsf
            | Bsr
            | Tzcnt
            | Lzcnt
            | Popcnt
            | Bzhi
            | Bextr
            | Pext
            | Cqo
            | Cvttsd2si
            | Cvttss2si
    );
    // A write of 32 bits is listed as one of the whole register.
    let is_narrow =
        instruction.op0_kind() == OpKind::Register && instruction.op0_register().size() < 8;
    for used in info.used_registers().iter().filter(|used| is_written(used.access())) {
        if let Some(register) = number(used.register()) {
            let is_result = number(instruction.op0_register()) == Some(register);
            let is_integer = counts || is_narrow && is_result;
            ops.push(if is_integer { Op::Integer(register) } else { Op::Clobber(register) });
        }
    }
    match instruction.mnemonic() {
        Syscall | Int => ops.push(Op::Clobber(RAX)),
        INVALID => ops.extend((0..SCRATCH).map(Op::Clobber)),
        _ => {}
    }
}

struct Rules<'a> {
    instruction: &'a Instruction,
    ops: &'a mut Vec<Op>,
}

impl Rules<'_> {
    /// `None` if no rule fits.
    fn apply(&mut self) -> Option<()> {
        use Mnemonic::*;
        let instruction = self.instruction;
        let top = Sum::register(RSP);
        match instruction.mnemonic() {
            Nop | Endbr64 | Test | Ret => {}
            Cmp => self.ops.extend(self.immediate(1).map(Op::Compare)),
            Mov | Movzx | Movsx | Movsxd => return self.copy(),
            Cdqe => self.ops.push(Op::Assign { to: RAX, value: Sum::register(RAX), narrow: true }),
            Lea => return self.assign(address(instruction)),
            Xor | Sub if self.register(0).is_some() && self.register(0) == self.register(1) => {
                return self.assign(Sum::constant(0));
            }
            mnemonic @ (Add | Sub) => {
                let sign = if mnemonic == Add { 1 } else { -1 };
                if let Some(constant) = self.immediate(1) {
                    return self.update(|it| Sum::register(it).plus(constant.wrapping_mul(sign)));
                }
                let other = self.value(1)?;
                return self.update(|it| Sum::register(it).indexed(other, sign));
            }
            Inc => return self.update(|it| Sum::register(it).plus(1)),
            Dec => return self.update(|it| Sum::register(it).plus(-1)),
            Neg => return self.update(|it| Sum::constant(0).indexed(it, -1)),
            Not => return self.update(|it| Sum::constant(-1).indexed(it, -1)),
            Shl => {
                let scale = 1 << self.immediate(1).filter(|bits| (0..31).contains(bits))?;
                return self.update(|it| Sum::default().indexed(it, scale));
            }
            Imul if instruction.op_count() == 3 => {
                let (from, scale) = (self.value(1)?, self.immediate(2)?);
                return self.assign(Sum::default().indexed(from, scale));
            }
            Imul if instruction.op_count() == 2 => {
                let (to, right) = (self.register(0)?, self.value(1)?);
                self.ops.push(Op::Multiply { to, left: to, right });
            }
            And => {
                let (to, mask) = (self.register(0)?, self.immediate(1)?);
                let mask = if self.size(0) == 4 { mask & 0xffff_ffff } else { mask };
                self.ops.push(Op::Mask { to, from: to, mask });
            }
            Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovg | Cmovge | Cmovl | Cmovle | Cmovne
            | Cmovno | Cmovnp | Cmovns | Cmovo | Cmovp | Cmovs => {
                let (to, right) = (self.register(0)?, self.value(1)?);
                self.ops.push(Op::Select { to, left: to, right });
            }
            Xchg if self.size(0) == 8 => {
                let (old, new) = (self.value(0)?, self.register(1)?);
                self.ops.push(Op::set(SCRATCH, Sum::register(old)));
                self.put(Sum::register(new))?;
                self.ops.push(Op::set(new, Sum::register(SCRATCH)));
            }
            Push if instruction.stack_pointer_increment() == -8 => {
                let value = self.operand(0)?;
                self.ops.push(Op::Store { value, address: top.plus(-8), size: 8 });
                self.ops.push(Op::set(RSP, top.plus(-8)));
            }
            Pop => self.pop(self.register(0)?),
            Leave => {
                self.ops.push(Op::set(RSP, Sum::register(RBP)));
                self.pop(RBP);
            }
            Call => {
                let target = match instruction.near_branch_target() {
                    0 => Sum::register(self.value(0).unwrap_or(UNMODELLED)),
                    target => Sum::within(Space::Static, target.cast_signed()),
                };
                self.ops.push(Op::Call(target));
            }
            Jmp if instruction.near_branch_target() == 0 => {
                let target = self.value(0).unwrap_or(UNMODELLED);
                self.ops.push(Op::Jump(target));
            }
            _ => return None,
        }
        Some(())
    }

    fn is_memory(&self, operand: u32) -> bool {
        self.instruction.op_kind(operand) == OpKind::Memory
    }

    fn size(&self, operand: u32) -> u16 {
        match self.is_memory(operand) {
            true => self.instruction.memory_size().size() as u16,
            false => self.instruction.op_register(operand).size() as u16,
        }
    }

    /// A general register of 32 or 64 bits. Writing a smaller one keeps the rest.
    fn register(&self, operand: u32) -> Option<Register> {
        number(self.instruction.op_register(operand)).filter(|_| self.size(operand) >= 4)
    }

    fn immediate(&self, operand: u32) -> Option<i64> {
        let value = self.instruction.try_immediate(operand).ok()?;
        Some(match self.instruction.op_kind(operand) {
            OpKind::Immediate32 if self.instruction.mnemonic() != Mnemonic::Mov => {
                (value as i32).into()
            }
            _ => value.cast_signed(),
        })
    }

    /// The register that holds an operand, once it has been loaded if need be.
    fn value(&mut self, operand: u32) -> Option<Register> {
        if !self.is_memory(operand) {
            return self.register(operand);
        }
        let (address, size) = (address(self.instruction), self.size(operand));
        self.ops.push(Op::Load { to: SCRATCH, address, size, signed: false });
        Some(SCRATCH)
    }

    fn operand(&mut self, operand: u32) -> Option<Sum> {
        self.immediate(operand)
            .map(Sum::constant)
            .or_else(|| self.value(operand).map(Sum::register))
    }

    fn assign(&mut self, value: Sum) -> Option<()> {
        let to = self.register(0)?;
        self.ops.push(Op::Assign { to, value, narrow: self.size(0) < 8 });
        Some(())
    }

    /// Writes the first operand.
    fn put(&mut self, value: Sum) -> Option<()> {
        if !self.is_memory(0) {
            return self.assign(value);
        }
        self.ops.push(Op::Store { value, address: address(self.instruction), size: self.size(0) });
        Some(())
    }

    fn update(&mut self, change: impl FnOnce(Register) -> Sum) -> Option<()> {
        let old = self.value(0)?;
        self.put(change(old))
    }

    fn copy(&mut self) -> Option<()> {
        let signed = matches!(self.instruction.mnemonic(), Mnemonic::Movsx | Mnemonic::Movsxd);
        if self.is_memory(1) {
            let (to, address) = (self.register(0)?, address(self.instruction));
            self.ops.push(Op::Load { to, address, size: self.size(1), signed });
        } else if self.is_memory(0) {
            let stored = number(self.instruction.op1_register()).map(Sum::register);
            self.put(stored.or(self.immediate(1).map(Sum::constant))?)?;
        } else {
            let (to, value) = (self.register(0)?, self.operand(1)?);
            self.ops.push(Op::Assign { to, value, narrow: signed || self.size(0) < 8 });
        }
        Some(())
    }

    fn pop(&mut self, to: Register) {
        let top = Sum::register(RSP);
        self.ops.push(Op::set(RSP, top.plus(8)));
        self.ops.push(Op::Load { to, address: top.plus(-8), size: 8, signed: false });
    }
}
