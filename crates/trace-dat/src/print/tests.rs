//! Formats against what a C compiler and the kernel's printf make of them.

use heatline_base::{Bytes, Cursor, Endian};

use crate::{Format, Kernel, Layout, Style, Symbols};

const LAYOUT: Layout = Layout { endian: Endian::Little, word: 8 };

fn printed(kernel: &Kernel, head: &str, source: &str, record: &[u8], style: Style) -> String {
    let text = format!("{head}\n\nprint fmt: {source}\n");
    let format = Format::new("ftrace", text.into(), LAYOUT).unwrap();
    let mut out = Vec::new();
    kernel.write_event(&mut out, &format, record, style);
    String::from_utf8(out).unwrap()
}

fn kernel() -> Kernel {
    let mut kernel = Kernel::new(LAYOUT);
    kernel.set_symbols(Symbols::new("0000000000001000 T first\n0000000000002000 T last\n".into()));
    kernel
}

fn print(source: &str) -> String {
    let head = "name: sample\nID: 1\nformat:
        field:int n; offset:0; size:4; signed:1;
        field:__data_loc char[] name; offset:4; size:4; signed:0;
        field:u8 raw[16]; offset:8; size:16; signed:0;
        field:__rel_loc u16[] list; offset:24; size:4; signed:0;";
    let raw = [10, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xab, 0xcd];
    let record =
        [&(-2i32).to_le_bytes()[..], &[28, 0, 4, 0], &raw, &[4, 0, 4, 0], b"abc\0", &[7, 0, 0, 1]];
    printed(&kernel(), head, source, &record.concat(), Style::Short)
}

#[test]
fn conversions() {
    assert_eq!(
        print(
            r#""%d %u %hhx %#06x %-4d| %+.3d %#o %X %c %%", REC->n, REC->n, REC->n, 26, 5, 7, 8, 255, 'z'"#
        ),
        "-2 4294967294 fe 0x001a 5   | +007 010 FF z %"
    );
    assert_eq!(
        print(r#""%5s|%-5s|" "%.*s\t", __get_str(name), "x", 2, __get_str(name)"#),
        "  abc|x    |ab\t"
    );
}

#[test]
fn arithmetic_follows_c() {
    assert_eq!(
        print(r#""%d %d %d %d", 1 + 2 * 3 << 1, REC->n < 0, REC->n < 0U, REC->n / 2"#),
        "14 1 0 -1"
    );
    assert_eq!(
        print(r#""%lld %llu %d", (s64)REC->n, (unsigned char)(REC)->n, (gfp_t)4 | sizeof(u16)"#),
        "-2 254 6"
    );
    assert_eq!(print(r#""%s", REC->n > 0 ? "up" : REC->n ? "down" : "flat""#), "down");
    assert_eq!(
        print(r#""%x %x", REC->raw[15], ((u16 *)__get_rel_dynamic_array(list))[1]"#),
        "cd 100"
    );
}

#[test]
fn common_fields_are_also_members_of_ent() {
    let head = "name: sample\nID: 1\nformat:\nfield:int common_pid; offset:0; size:4; signed:1;";
    assert_eq!(printed(&kernel(), head, r#""%d", REC->ent.pid"#, &[7, 0, 0, 0], Style::Short), "7");
}

#[test]
fn what_cannot_be_known_is_a_question_mark() {
    assert_eq!(print(r#""%d %d %d", 1 / (REC->n + 2), REC->raw[16], SOME_ENUM + 1"#), "? ? ?");
}

#[test]
fn helpers() {
    assert_eq!(
        print(
            r#""%s %s", __print_symbolic(REC->n, {X, "x"}, {-2, "ENOENT"}), __print_symbolic(9, {1, "a"}, { })"#
        ),
        "ENOENT 0x9"
    );
    assert_eq!(
        print(
            r#""%s", __print_flags(REC->raw[0] | 0x41, "|", {3, "BOTH"}, {1, "ONE"}, {1 << 3, "C"})"#
        ),
        "BOTH|C|0x40"
    );
    assert_eq!(
        print(
            r#""%s %s %s", __print_hex(REC->raw, 2), __print_hex_str(REC->raw, 2), __print_dynamic_array(list, 2)"#
        ),
        "0a 00 0a00 {0x7,0x100}"
    );
    assert_eq!(print(r#""%s %s", __get_cpumask(list), __get_bitmask(list)"#), "0-2,24 01000007");
}

#[test]
fn pointer_extensions() {
    assert_eq!(
        print(r#""%ps %pS %ps %p", 0x1010, 0x1010, 0x10, 0"#),
        "first first+0x10 0x10 (nil)"
    );
    assert_eq!(
        print(r#""%pI4 %pi4l %pI6c %pM %3phD", REC->raw, REC->raw, REC->raw, REC->raw, REC->raw"#),
        "10.0.0.1 001.000.000.010 a00:1::abcd 0a:00:00:01:00:00 0a-00-00"
    );
    assert_eq!(print(r#""%pUL", REC->raw"#), "0100000A-0000-0000-0000-00000000ABCD");
}

#[test]
fn a_format_that_cannot_be_parsed_gives_the_fields() {
    let deep = format!(r#""%d", {}1{}"#, "(".repeat(100_000), ")".repeat(100_000));
    let long = format!(r#""%d", 1{}"#, " + REC->n".repeat(100_000));
    let doubling =
        format!(r#""%s", {}1{}"#, "__print_dynamic_array(list, ".repeat(60), ")".repeat(60));
    for source in [r#""%s", decode(REC->n)"#, r#""%d %d", 1"#, r#""open"#, &deep, &long, &doubling]
    {
        assert!(print(source).starts_with("[FAILED TO PARSE] n=-2 name=abc raw="));
    }
}

#[test]
fn trace_printk_unpacks_its_arguments() {
    let line = br#"0x50 : "%s=%lld %c%hd %pI4\n""#;
    let section = Bytes::from([&(line.len() as u32).to_le_bytes()[..], line].concat());
    let mut kernel = kernel();
    kernel.read_constants(&section, &mut Cursor::new(&section, Endian::Little)).unwrap();
    let head = "name: bprint\nID: 6\nformat:
        field:unsigned long ip; offset:0; size:8; signed:0;
        field:const char * fmt; offset:8; size:8; signed:0;
        field:u32 buf[]; offset:16; size:0; signed:0;";
    let words = [0x1004, 0x50].map(u64::to_le_bytes).concat();
    let record = [&words[..], b"ab\0\0", &(-5i64).to_le_bytes(), b"x\0\x09\x001.2.3.4\0"].concat();
    assert_eq!(printed(&kernel, head, "\"\"", &record, Style::Plain), "first: ab=-5 x9 1.2.3.4");
}
