//! Small x86-64 functions over types that are made up, damaged ones among them.

use heatline_base::{Arch, FileAddress};
use heatline_type_graph::{
    Arguments, Base, Callee, Encoding, FrameRules, Kind, Location, Member, Pointer, Record,
    RecordKind, Signature, TypeId, TypeTable, Variable,
};

use crate::*;

/// All of its functions take these arguments.
#[derive(Default)]
struct World {
    language: Language,
    arguments: Vec<Variable>,
}

impl Program for World {
    fn language(&self) -> Language {
        self.language
    }

    fn callee(&self, _: u64, _: Option<u64>) -> Option<Callee> {
        let arguments = Arguments::Located(self.arguments.clone());
        Some(Callee { signature: Signature::default(), arguments, first_argument: None })
    }
}

const ENTRY: FileAddress = FileAddress(0x1000);

const LONG: TypeId = TypeId(0);
const NODE_POINTER: TypeId = TypeId(1);
const NODE: TypeId = TypeId(2);
const CHUNK_POINTER: TypeId = TypeId(6);
const EITHER_POINTER: TypeId = TypeId(7);

/// `struct node { struct node *next; long weight; long slots[4]; long last; }`, `struct chunk { long
/// size, uses; }` and a union of the two.
fn node_types() -> TypeTable {
    let mut types = TypeTable::default();
    types.add("long", Kind::Scalar { size: 8, encoding: Encoding::Integer });
    types.add("", Kind::Pointer { target: NODE, size: 8, style: Pointer::Raw });
    let members = vec![
        Member::field("next", NODE_POINTER, 0),
        Member::field("weight", LONG, 8),
        Member::field("slots", TypeId(3), 16),
        Member::field("last", LONG, 48),
    ];
    types.add("node", Kind::Record(Record { size: 56, members, ..Record::default() }));
    types.add("", Kind::Array { element: LONG, count: Some(4) });
    let members = vec![Member::field("size", LONG, 0), Member::field("uses", LONG, 8)];
    let chunk = types.add("chunk", Kind::Record(Record { size: 16, members, ..Record::default() }));
    let members = vec![Member::field("node", NODE, 0), Member::field("chunk", chunk, 0)];
    let union = Record { kind: RecordKind::Union, size: 56, members, ..Record::default() };
    let either = types.add("either", Kind::Record(union));
    for target in [chunk, either] {
        types.add("", Kind::Pointer { target, size: 8, style: Pointer::Raw });
    }
    types
}

/// The answers for a function whose first argument is a `struct node *`.
fn answers(types: &TypeTable, arch: Arch, code: &[u8]) -> Vec<String> {
    let variables = argument_variables(types, arch, ENTRY, &[(Some("n".into()), NODE_POINTER)]);
    answers_in(&World::default(), types, arch, code, variables)
}

fn answers_in(
    world: &World,
    types: &TypeTable,
    arch: Arch,
    code: &[u8],
    variables: Vec<Variable>,
) -> Vec<String> {
    let (parts, frame) = (vec![(ENTRY, code)], FrameRules::default());
    let function = Function { arch, entry: ENTRY, parts, variables, frame };
    let accesses = Inference::new(types).accesses(world, &function).unwrap();
    let show = |access: Access| match access.target {
        Target::Data(data) if data.fields.is_empty() => data.name.to_string(),
        Target::Data(data) => data.fields.iter().map(Touched::label).collect::<Vec<_>>().join(","),
        Target::Machinery(machinery) => machinery.label().to_owned(),
        Target::Unknown(why) => format!("{why:?}"),
    };
    accesses.into_iter().map(show).collect()
}

fn check(code: &[&[u8]], expected: &[&str]) {
    assert_eq!(answers(&node_types(), Arch::X86_64, &code.concat()), expected);
}

fn check_in(world: &World, variables: &[Variable], code: &[&[u8]], expected: &[&str]) {
    let (types, code) = (node_types(), code.concat());
    assert_eq!(answers_in(world, &types, Arch::X86_64, &code, variables.to_vec()), expected);
}

/// A `struct node *` over these bytes of the function.
fn node(code: std::ops::Range<u64>, location: Location) -> Variable {
    let code = ENTRY.0 + code.start..ENTRY.0 + code.end;
    Variable { name: None, ty: NODE_POINTER, code, location, piece: None }
}

const IN_RBX: Location = Location::Value(Base::Register(3), 0);
const IN_RDI: Location = Location::Value(Base::Register(5), 0);

const CALL: &[u8] = b"\xe8\0\x10\0\0";
const LOAD_WEIGHT: &[u8] = b"\x48\x8b\x47\x08"; // mov 8(%rdi),%rax
const FOLLOW_NEXT: &[u8] = b"\x48\x8b\x3f"; // mov (%rdi),%rdi

#[test]
fn a_pointer_is_followed_round_a_loop() {
    check(&[LOAD_WEIGHT, FOLLOW_NEXT, b"\xeb\xf7"], &["weight", "next"]);
}

#[test]
fn a_stride_of_whole_elements_keeps_the_field() {
    // lea (,%rsi,8),%rax; sub %rsi,%rax; mov 48(%rdi,%rax,8),%rax
    check(&[b"\x48\x8d\x04\xf5\0\0\0\0", b"\x48\x29\xf0", b"\x48\x8b\x44\xc7\x30"], &["last"]);
}

#[test]
fn an_index_must_fit_an_array() {
    // mov 16(%rdi,%rsi,8),%rax; mov 8(%rdi,%rsi,8),%rax
    check(&[b"\x48\x8b\x44\xf7\x10", b"\x48\x8b\x44\xf7\x08"], &["slots", "Stride"]);
}

#[test]
fn an_offset_outside_the_object_gets_no_field() {
    check(&[b"\x48\x8b\x47\x40", b"\x48\x8b\x47\xf8"], &["OutOfBounds", "OutOfBounds"]);
}

#[test]
fn a_wide_access_names_each_field() {
    check(&[b"\x0f\x10\x07"], &["next,weight"]);
}

#[test]
fn a_call_or_an_instruction_without_a_rule_leaves_no_stale_type() {
    check(&[b"\x48\x0f\xcf", LOAD_WEIGHT], &["UntypedPointer"]); // bswap %rdi
    check(&[b"\xff\xd0", LOAD_WEIGHT], &["(return address)", "UntypedPointer"]);
}

#[test]
fn a_spill_carries_its_type() {
    // push %rbx; push %rdi; call *%rax; pop %rdi
    let expected =
        ["(saved register)", "struct node *", "(return address)", "struct node *", "weight"];
    check(&[b"\x53\x57\xff\xd0\x5f", LOAD_WEIGHT], &expected);
}

#[test]
fn a_variable_may_be_the_sum_of_two_registers() {
    let sum = node(0..5, Location::Indexed { base: 5, index: 4, scale: 8, offset: 0 });
    // mov 48(%rdi,%rsi,8),%rax; mov 48(%rdi,%rdx,8),%rax
    let code: [&[u8]; 2] = [b"\x48\x8b\x44\xf7\x30", b"\x48\x8b\x44\xd7\x30"];
    check_in(&World::default(), &[sum], &code, &["last", "UntypedPointer"]);
}

#[test]
fn an_empty_range_counts_unless_a_jump_arrives_there() {
    let instant = [node(2..2, IN_RDI)];
    check_in(&World::default(), &instant, &[b"\x31\xc0", LOAD_WEIGHT], &["weight"]);
    let looping = [b"\x31\xc0", LOAD_WEIGHT, b"\x48\x0f\xcf\xeb\xf7"];
    check_in(&World::default(), &instant, &looping, &["UntypedPointer"]);
}

#[test]
fn a_callee_gives_its_argument_a_type() {
    let world = World { arguments: vec![node(0..1, IN_RDI)], ..World::default() };
    check_in(&world, &[], &[LOAD_WEIGHT, CALL], &["weight", "(return address)"]);
}

#[test]
fn a_call_in_go_keeps_no_register() {
    // mov 8(%rbx),%rax
    let (code, variables) = ([CALL, b"\x48\x8b\x43\x08"], [node(0..1, IN_RBX)]);
    for (language, after) in [(Language::C, "weight"), (Language::Go, "UntypedPointer")] {
        let world = World { language, ..World::default() };
        check_in(&world, &variables, &code, &["(return address)", after]);
    }
}

#[test]
fn a_variable_for_one_member_of_a_union_decides_while_it_lasts() {
    let either = Variable { ty: EITHER_POINTER, ..node(0..8, IN_RDI) };
    let (variables, expected) =
        ([either, node(0..4, IN_RDI)], ["weight", "node.weight | chunk.uses"]);
    check_in(&World::default(), &variables, &[LOAD_WEIGHT, LOAD_WEIGHT], &expected);
}

#[test]
fn a_count_of_bytes_leads_to_an_object_that_is_declared_later() {
    // add %rsi,%rdi
    let code = [b"\x48\x01\xf7", LOAD_WEIGHT, LOAD_WEIGHT];
    let variables = [Variable { ty: CHUNK_POINTER, ..node(0..1, IN_RDI) }, node(7..11, IN_RDI)];
    check_in(&World::default(), &variables, &code, &["weight", "weight"]);
}

#[test]
fn padding_and_floats_on_the_stack_are_known_by_their_instructions() {
    // push %rax; pop %rcx; movsd %xmm0,-8(%rsp); movq %xmm0,-8(%rsp)
    let code: [&[u8]; 3] = [b"\x50\x59", b"\xf2\x0f\x11\x44\x24\xf8", b"\x66\x0f\xd6\x44\x24\xf8"];
    check(&code, &["(stack alignment)", "(stack alignment)", "double", "Temporary"]);
}

#[test]
fn a_pair_with_write_back_on_aarch64() {
    // ldp x1, x2, [x0], #48; ldr x3, [x0]; ldr x3, [x1, #8]
    let code = [0xa8c3_0801_u32, 0xf940_0003, 0xf940_0423].map(u32::to_le_bytes).concat();
    assert_eq!(answers(&node_types(), Arch::Aarch64, &code), ["next,weight", "last", "weight"]);
}

#[test]
fn damaged_types_give_a_reason() {
    let itself = vec![Member::field("inner", NODE, 0); 3];
    for kind in [
        Kind::Unknown,
        Kind::Declaration(RecordKind::Struct),
        Kind::Alias(NODE),
        Kind::Record(Record { size: 56, members: itself, ..Record::default() }),
    ] {
        let mut types = node_types();
        types.0[NODE.0 as usize].kind = kind;
        assert_eq!(answers(&types, Arch::X86_64, LOAD_WEIGHT), ["Undescribed"]);
    }
}

#[test]
fn arbitrary_bytes_end_with_an_answer_for_each_access() {
    let mut seed = 1u64;
    let mut byte = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 56) as u8
    };
    for arch in [Arch::X86_64, Arch::Aarch64] {
        for _ in 0..100 {
            let code: Vec<u8> = (0..1023).map(|_| byte()).collect();
            let lifted = Lifted::new(arch, &[(ENTRY, &code)]).unwrap();
            let accesses = lifted.steps.iter().filter(|step| step.memory.is_some()).count();
            assert_eq!(answers(&node_types(), arch, &code).len(), accesses);
        }
    }
}
