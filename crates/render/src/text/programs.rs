//! BPF programs with their functions, maps and instructions.

use std::io::{self, Write};

use heatline_analysis::{CodePlace, CodeRow, ProgramRow, Programs};
use heatline_base::Cost;
use heatline_bpf::{Function, Map, Program};
use heatline_btf::c;

use super::layout::count;
use crate::terminal::{BOLD, DIM, PATH};
use crate::{Terminal, printable};

pub fn programs(out: &mut impl Write, terminal: &Terminal, programs: &Programs) -> io::Result<()> {
    for (index, row) in programs.programs.iter().enumerate() {
        out.write_all(if index > 0 { b"\n" } else { b"" })?;
        summary(out, terminal, row, programs.whole)?;
        for (function, code) in row.program.functions.iter().zip(&row.functions) {
            for rows in [&code.ebpf, &code.jit].into_iter().filter(|rows| !rows.is_empty()) {
                let title = row.program.declaration(function).map(c::definition);
                let title = printable(title.as_deref().unwrap_or(&function.symbol));
                writeln!(out, "\n{}:", terminal.paint(BOLD, title))?;
                instructions(out, terminal, rows)?;
            }
        }
    }
    if !programs.unused_maps.is_empty() {
        writeln!(out, "\n{}", terminal.paint(BOLD, "Used by no program"))?;
    }
    programs.unused_maps.iter().try_for_each(|it| writeln!(out, "    {}", printable(&map(it))))
}

/// The lines that `perf report --header-only` prints.
pub fn perf_program_header(out: &mut impl Write, programs: &Programs) -> io::Result<()> {
    let described =
        programs.programs.iter().map(|row| &row.program).filter(|it| it.loaded.is_some());
    for Program { id, functions, .. } in described.map(|program| &**program) {
        let is_alone = functions.len() == 1;
        write!(out, "# bpf_prog_info {}:{}", id.unwrap_or(0), if is_alone { " " } else { "\n" })?;
        for (index, Function { symbol, address, size, .. }) in functions.iter().enumerate() {
            if !is_alone {
                write!(out, "# \tsub_prog {index}: ")?;
            }
            writeln!(
                out,
                "{} addr {} size {size}",
                printable(symbol),
                address.unwrap_or_default()
            )?;
        }
    }
    Ok(())
}

fn summary(
    out: &mut impl Write,
    terminal: &Terminal,
    row: &ProgramRow,
    whole: Option<Cost>,
) -> io::Result<()> {
    let program = &row.program;
    let id = program.id.map(|id| format!("{id}: ")).unwrap_or_default();
    let name = if program.name.is_empty() { "(no name)" } else { &program.name };
    write!(out, "{}", terminal.paint(BOLD, format_args!("{id}{}", printable(name))))?;
    let facts = [
        Some(program.kind.unwrap_or("(type unknown)").to_owned()),
        program.tag.map(|tag| format!("tag {tag}")),
        program.section.as_ref().map(|section| format!("section {}", printable(section))),
        program.loaded.as_ref().filter(|it| it.is_gpl_compatible).map(|_| "gpl".to_owned()),
        row.own().filter(|_| whole.is_some()).map(|cost| count(cost.samples, "sample")),
    ];
    facts.iter().flatten().try_for_each(|fact| write!(out, "  {fact}"))?;
    writeln!(out)?;
    for line in [lifetime(row, whole.is_some()), sizes(program)].into_iter().flatten() {
        writeln!(out, "    {}", terminal.paint(DIM, line))?;
    }
    for (index, (function, code)) in program.functions.iter().zip(&row.functions).enumerate() {
        write!(out, "    ")?;
        if let Some((cost, whole)) = code.own.zip(whole) {
            write!(out, "{} {:7}  ", terminal.percent(cost, whole), cost.samples)?;
        }
        if let Some(address) = function.address {
            write!(out, "{address} ")?;
        }
        let branch = if index == 0 { "" } else { "  " };
        writeln!(out, "{:6} B  {branch}{}", function.size, printable(&function.symbol))?;
    }
    program.maps.iter().try_for_each(|it| writeln!(out, "    {}", printable(&map(it))))
}

fn lifetime(row: &ProgramRow, is_recorded: bool) -> Option<String> {
    let at =
        |time: u64| format!("at {}.{:06} s", time / 1_000_000_000, time % 1_000_000_000 / 1000);
    if !is_recorded {
        let (time, uid) =
            (humantime::format_rfc3339_seconds(row.loaded_at?), row.program.loaded.as_ref()?.uid);
        return Some(format!("loaded {time} by uid {uid}"));
    }
    let loaded = row.load_time.map_or("before the recording".into(), at);
    let unloaded = row.unload_time.map(|time| format!(", unloaded {}", at(time)));
    Some(format!("loaded {loaded}{}", unloaded.unwrap_or_default()))
}

fn sizes(program: &Program) -> Option<String> {
    let it = program.loaded.as_ref()?;
    let facts = [
        (it.xlated_size > 0).then(|| format!("xlated {} B", it.xlated_size)),
        (it.jited_size > 0).then(|| format!("jited {} B", it.jited_size)),
        it.locked_memory.map(|bytes| format!("memlock {bytes} B")),
        it.btf_id.map(|id| format!("BTF id {id}")),
        (it.runs > 0).then(|| format!("{} in {:?}", count(it.runs, "run"), it.run_time)),
        (it.recursion_misses > 0)
            .then(|| format!("{} missed by recursion", count(it.recursion_misses, "run"))),
    ];
    Some(facts.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty())
}

/// `map 2: flows  array[4]  __u32 -> struct flow`
fn map(map: &Map) -> String {
    let side = |ty: Option<String>, size: Option<u64>| {
        ty.or(size.filter(|&size| size > 0).map(|size| count(size, "byte")))
    };
    let sides = [side(map.key_type(), map.key_size), side(map.value_type(), map.value_size)];
    let text = format!(
        "map {}{}  {}{}  {}",
        map.id.map(|id| format!("{id}: ")).unwrap_or_default(),
        map.name,
        map.kind.unwrap_or("(type unknown)"),
        map.max_entries.map(|count| format!("[{count}]")).unwrap_or_default(),
        sides.into_iter().flatten().collect::<Vec<_>>().join(" -> "),
    );
    text.trim_end().to_owned()
}

/// In the form of `bpftool prog dump … linum`.
fn instructions(out: &mut impl Write, terminal: &Terminal, rows: &[CodeRow]) -> io::Result<()> {
    for rows in rows.chunk_by(|a, b| a.line == b.line) {
        if let Some(line) = &rows[0].line {
            let (text, file) = (line.text.trim_start().replace('\t', " "), printable(&line.file));
            let place = format!("[file:{file} line_num:{} line_col:{}]", line.number, line.column);
            writeln!(
                out,
                "; {} {}",
                terminal.paint(PATH, printable(&text)),
                terminal.paint(DIM, place)
            )?;
        }
        for row in rows {
            match row.place {
                CodePlace::Ebpf { index, opcode } => write!(out, "{index:4}: ({opcode:02x}) ")?,
                CodePlace::Jit(address) => write!(out, "{:x}:  ", address.0)?,
            }
            write!(out, "{}", printable(&row.text))?;
            if let Some(relocation) = &row.relocation {
                write!(
                    out,
                    "  {}",
                    terminal.paint(DIM, format_args!("# {}", printable(relocation)))
                )?;
            }
            writeln!(out)?;
        }
    }
    Ok(())
}
