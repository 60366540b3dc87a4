//! BTF in the forms that bpftool defines, as C definitions, and the tables of `.BTF.ext`.

use std::io::{self, Write};

use heatline_analysis::BtfDump;
use heatline_btf::ext::{Ext, InSection};
use heatline_btf::{Btf, TypeId, c, records};
use serde_json::{Value, json};

use crate::json::inert;
use crate::printable;
use crate::terminal::write_printable;

pub fn raw(out: &mut impl Write, dump: &BtfDump) -> io::Result<()> {
    records::raw(&dump.parts(), &mut |text| write_printable(out, text))
}

pub fn header(out: &mut impl Write, dump: &BtfDump) -> io::Result<()> {
    c::header(&dump.parts(), &mut |text| write_printable(out, text))
}

pub fn json(out: &mut impl Write, dump: &BtfDump) -> io::Result<()> {
    records::json(&dump.parts(), |out, name| inert::write(out, &name), &mut |it| out.write_all(it))
}

/// The chosen types alone, for reading rather than compiling.
pub fn definitions(out: &mut impl Write, dump: &BtfDump) -> io::Result<()> {
    let mut previous: Option<String> = None;
    for part in dump.parts() {
        let mut title = part.id.map(|id| format!("/* BTF id {id} */\n"));
        for &id in part.chosen.unwrap_or_default() {
            let text = title.take().unwrap_or_default() + &c::definition(part.btf.type_at(id));
            if previous.is_some_and(|previous| previous.contains('\n') || text.contains('\n')) {
                writeln!(out)?;
            }
            write_printable(out, text.as_bytes())?;
            writeln!(out, ";")?;
            previous = Some(text);
        }
    }
    Ok(())
}

/// Which tables of `.BTF.ext` to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExtTables {
    pub functions: bool,
    pub lines: bool,
    pub relocations: bool,
}

struct ExtTable<'a> {
    key: &'static str,
    title: &'static str,
    rows: Vec<ExtRow<'a>>,
}

struct ExtRow<'a> {
    section: &'a str,
    instruction: u32,
    text: String,
    json: Value,
}

pub fn ext_text(out: &mut impl Write, btf: &Btf, ext: &Ext, wanted: ExtTables) -> io::Result<()> {
    for table in ext_tables(btf, ext, wanted) {
        if table.rows.is_empty() {
            writeln!(out, "{}: none", table.title)?;
        }
        for rows in table.rows.chunk_by(|a, b| a.section == b.section) {
            writeln!(out, "{} of section {}:", table.title, printable(rows[0].section))?;
            for row in rows {
                writeln!(
                    out,
                    "{:6}: {}",
                    row.instruction,
                    printable(&row.text.replace('\t', " "))
                )?;
            }
        }
    }
    Ok(())
}

pub fn ext_json(out: &mut impl Write, btf: &Btf, ext: &Ext, wanted: ExtTables) -> io::Result<()> {
    let row = |mut row: ExtRow| {
        row.json["section"] = row.section.into();
        row.json["instruction"] = row.instruction.into();
        row.json
    };
    let table = |table: ExtTable| (table.key.into(), table.rows.into_iter().map(row).collect());
    let body: serde_json::Map<_, _> = ext_tables(btf, ext, wanted).map(table).collect();
    crate::json::document(out, None, body)
}

fn ext_tables<'a>(
    btf: &Btf,
    ext: &'a Ext,
    wanted: ExtTables,
) -> impl Iterator<Item = ExtTable<'a>> + use<'a> {
    let functions = wanted.functions.then(|| {
        ext_table("func_info", "Function info", &ext.functions, |it| {
            let (TypeId(id), function) = (it.function, btf.get(it.function));
            let prototype = function.map(c::definition);
            let text = format!("[{id}] {}", prototype.as_deref().unwrap_or("(id out of range)"));
            let name = function.map(|it| it.name());
            (it.offset, text, json!({"type_id": id, "name": name, "prototype": prototype}))
        })
    });
    let lines = wanted.lines.then(|| {
        ext_table("line_info", "Line info", &ext.lines, |it| {
            let (file, source) = (btf.string(it.file), btf.string(it.text));
            let text = format!("{file}:{}:{}  {}", it.line, it.column, source.trim());
            (
                it.offset,
                text,
                json!({"file": file, "line": it.line, "column": it.column, "text": source}),
            )
        })
    });
    let relocations = wanted.relocations.then(|| {
        ext_table("core_relos", "CO-RE relocations", &ext.relocations, |it| {
            let (kind, id, access) = (it.kind(), it.root.0, btf.string(it.access));
            let subject = it.subject(btf);
            let text = format!(
                "<{kind}> [{id}] {} ({access})",
                subject.as_deref().unwrap_or("(out of range)")
            );
            (
                it.offset,
                text,
                json!({"kind": kind, "type_id": id, "access": access, "subject": subject}),
            )
        })
    });
    [functions, lines, relocations].into_iter().flatten()
}

/// `describe` gives a record's byte offset, text and JSON.
fn ext_table<'a, T>(
    key: &'static str,
    title: &'static str,
    sections: &'a [InSection<T>],
    describe: impl Fn(&T) -> (u32, String, Value),
) -> ExtTable<'a> {
    let rows = sections.iter().flat_map(|InSection { section, records }| {
        let row = |(offset, text, json)| ExtRow { section, instruction: offset / 8, text, json };
        records.iter().map(&describe).map(row)
    });
    ExtTable { key, title, rows: rows.collect() }
}
