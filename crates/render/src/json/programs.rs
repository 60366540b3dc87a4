//! BPF programs. Where bpftool has a key for a fact, it is the one used here.

use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use heatline_analysis::{CodePlace, CodeRow, FunctionRow, ProgramRow, Programs};
use heatline_bpf::{Function, Map, Program};
use heatline_btf::c;
use serde_json::{Value, json};

pub fn programs(out: &mut impl Write, programs: &Programs) -> io::Result<()> {
    let body = json!({
        "programs": programs.programs.iter().map(program).collect::<Value>(),
        "unused_maps": programs.unused_maps.iter().map(map).collect::<Value>(),
        "whole": programs.whole,
        "warnings": programs.warnings,
    });
    super::document(out, None, body)
}

fn program(row: &ProgramRow) -> Value {
    let (program, loaded) = (&*row.program, row.program.loaded.as_ref());
    let functions = program.functions.iter().zip(&row.functions);
    json!({
        "id": program.id,
        "name": program.name,
        "type": program.kind,
        "tag": program.tag.map(|tag| tag.to_string()),
        "section": program.section,
        "load_time": row.load_time,
        "unload_time": row.unload_time,
        "loaded_at": row.loaded_at.and_then(|it| it.duration_since(UNIX_EPOCH).ok()).map(|it| it.as_secs()),
        "uid": loaded.map(|it| it.uid),
        "gpl_compatible": loaded.map(|it| it.is_gpl_compatible),
        "btf_id": loaded.and_then(|it| it.btf_id),
        "bytes_xlated": loaded.map(|it| it.xlated_size).filter(|&size| size > 0),
        "bytes_jited": loaded.map(|it| it.jited_size),
        "bytes_memlock": loaded.and_then(|it| it.locked_memory),
        "run_cnt": loaded.map(|it| it.runs),
        "run_time_ns": loaded.map(|it| it.run_time.as_nanos() as u64),
        "recursion_misses": loaded.map(|it| it.recursion_misses),
        "self": row.own(),
        "functions": functions.map(|(it, row)| function(program, it, row)).collect::<Value>(),
        "maps": program.maps.iter().map(map).collect::<Value>(),
    })
}

fn function(program: &Program, function: &Function, row: &FunctionRow) -> Value {
    let declaration = program.declaration(function);
    let code = |rows: &[CodeRow]| {
        (!rows.is_empty()).then(|| rows.iter().map(instruction).collect::<Value>())
    };
    json!({
        "name": function.symbol,
        "btf_name": declaration.map(|it| it.name()),
        "prototype": declaration.map(c::definition),
        "address": function.address,
        "size": function.size,
        "self": row.own,
        "instructions": code(&row.ebpf),
        "jit": code(&row.jit),
    })
}

fn instruction(row: &CodeRow) -> Value {
    let mut value = match row.place {
        CodePlace::Ebpf { index, opcode } => {
            json!({"index": index, "opcode": opcode, "relocation": row.relocation})
        }
        CodePlace::Jit(address) => json!({"address": address}),
    };
    let line = row.line.as_ref();
    value["text"] = json!(row.text);
    value["file"] = json!(line.map(|it| &it.file));
    value["line"] = json!(line.map(|it| it.number));
    value["column"] = json!(line.map(|it| it.column));
    value["source"] = json!(line.map(|it| &it.text));
    value
}

fn map(map: &Map) -> Value {
    json!({
        "id": map.id,
        "name": map.name,
        "type": map.kind,
        "max_entries": map.max_entries,
        "key": map.key_type(),
        "value": map.value_type(),
        "bytes_key": map.key_size,
        "bytes_value": map.value_size,
    })
}
