//! One event's format description, a zero byte, and a record to print with it.
#![no_main]

use heatline_trace_dat::{Kernel, MAGIC, Style};

const SYMBOLS: &[u8] = b"0000000000000001 T first\nffffffff81000000 t last\t[module]\n";

/// The sections that perf embeds, around one format. The kernel's one string is at address 0.
fn tracing_data(format: &[u8], string: &[u8]) -> Vec<u8> {
    let strings = [b"0x0 : \"", string, b"\"\n"].concat();
    let count = |number: usize| (number as u32).to_le_bytes();
    let parts: &[&[u8]] = &[
        MAGIC,
        b"0.6\0\0\x08\0\x10\0\0header_page\0\0\0\0\0\0\0\0\0header_event\0\0\0\0\0\0\0\0\0",
        &count(1),
        &(format.len() as u64).to_le_bytes(),
        format,
        &count(0),
        &count(SYMBOLS.len()),
        SYMBOLS,
        &count(strings.len()),
        &strings,
    ];
    parts.concat()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, record) = input.split_at(input.iter().take_while(|&&byte| byte != 0).count());
    let string = text.split(|&byte| byte == b'"').nth(1).unwrap_or_default();
    let kernel = Kernel::from_tracing_data(&tracing_data(text, string).into()).unwrap();
    let padded = [record, &[0; 256]].concat();
    for format in kernel.formats() {
        for style in [Style::Short, Style::Plain, Style::Raw] {
            for record in [record, &padded, text] {
                kernel.write_event(&mut Vec::new(), format, record, style);
            }
        }
        for field in format.own_fields() {
            kernel.value_names(format, field);
        }
    }
});
