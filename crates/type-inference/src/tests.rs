//! Small x86-64 functions over types that are made up, damaged ones among them.

use heatline_base::{Arch, FileAddress};
use heatline_type_graph::{
    Encoding, FrameRules, Kind, Member, Pointer, Record, RecordKind, TypeId, TypeTable,
};

use crate::*;

struct Bare;

impl Program for Bare {}

const LONG: TypeId = TypeId(0);
const NODE_POINTER: TypeId = TypeId(1);
const NODE: TypeId = TypeId(2);

/// `struct node { struct node *next; long weight; long slots[4]; long last; }`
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
    types
}

/// The answers for a function whose first argument is a `struct node *`.
fn answers(types: &TypeTable, arch: Arch, code: &[u8]) -> Vec<String> {
    let entry = FileAddress(0x1000);
    let variables = argument_variables(types, arch, entry, &[(Some("n".into()), NODE_POINTER)]);
    let function = Function {
        arch,
        entry,
        parts: vec![(entry, code)],
        variables,
        frame: FrameRules::default(),
    };
    let accesses = Inference::new(types).accesses(&Bare, &function).unwrap();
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
            let lifted = Lifted::new(arch, &[(FileAddress(0x1000), &code)]).unwrap();
            let accesses = lifted.steps.iter().filter(|step| step.memory.is_some()).count();
            assert_eq!(answers(&node_types(), arch, &code).len(), accesses);
        }
    }
}
