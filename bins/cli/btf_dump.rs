//! `btf-dump`

use std::io::Write;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use heatline_analysis::{BtfRequest, Config, Database};
use heatline_render::btf::{self, ExtTables};
use heatline_render::{json, text};

use crate::Tool;
use crate::flags::spool_if_stream;
use crate::output::{Color, print};

/// Print BTF: all of it as bpftool does, single types, or the layouts of structs
#[derive(clap::Parser)]
#[command(name = "btf-dump", version, after_help = EXAMPLES)]
pub struct BtfDump {
    /// Raw BTF, an ELF file with a .BTF section, a perf.data or a trace.dat; - is standard input
    file: PathBuf,
    /// The kernel that a module's split BTF continues [default: the vmlinux beside it]
    #[arg(short = 'B', long, alias = "base-btf", value_name = "FILE")]
    base: Option<PathBuf>,
    /// Only this one of a perf.data's BTF objects
    #[arg(long, value_name = "BTF_ID")]
    id: Option<u32>,
    /// Only the types and functions of this name or glob; may be repeated
    #[arg(short, long = "type", value_name = "NAME")]
    types: Vec<String>,
    /// Show offsets, holes, padding and cache lines
    #[arg(short, long)]
    layout: bool,
    #[command(flatten)]
    ext: Ext,
    #[arg(short, long, value_enum, default_value = "text", help_heading = "Output")]
    format: Format,
    #[command(flatten)]
    color: Color,
}

#[derive(clap::Args)]
#[group(multiple = true, conflicts_with_all = ["types", "layout", "id"])]
#[command(next_help_heading = "Tables of .BTF.ext")]
struct Ext {
    /// Show all three
    #[arg(long = "ext")]
    all: bool,
    /// Show where each function starts
    #[arg(long)]
    func_info: bool,
    /// Show the source line of each instruction
    #[arg(long)]
    line_info: bool,
    /// Show the CO-RE relocations
    #[arg(long)]
    core_relos: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// With --type, the definitions alone; else the same as raw
    Text,
    /// One record after another, as bpftool prints them
    Raw,
    /// A header that compiles for the BPF target
    C,
    /// bpftool's JSON, or heatline's for layouts and .BTF.ext
    Json,
}

const EXAMPLES: &str = "\
Examples:
  btf-dump /sys/kernel/btf/vmlinux --format c > vmlinux.h
  btf-dump /sys/kernel/btf/vmlinux --type 'tcp_*sendmsg*'      prototypes
  btf-dump /sys/kernel/btf/vmlinux --type sk_buff --layout     holes and cache lines
  btf-dump overlay.ko --base vmlinux                           a module
  btf-dump probe.bpf.o --core-relos                            the kernel fields that it reads";

impl Tool for BtfDump {
    fn run(self) -> anyhow::Result<ExitCode> {
        let BtfDump { file, base, id, types, layout, ext, format, color } = self;
        let tables = ExtTables {
            functions: ext.all || ext.func_info,
            lines: ext.all || ext.line_info,
            relocations: ext.all || ext.core_relos,
        };
        let wants_ext = tables.functions || tables.lines || tables.relocations;
        if format == Format::C && (layout || wants_ext) {
            let message = "layouts and .BTF.ext have no C form; use --format text or json";
            BtfDump::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
        let terminal = color.terminal();
        let mut db = ManuallyDrop::new(Database::new(Config::default(), Default::default()));
        base.iter().chain([&file]).try_for_each(|path| spool_if_stream(&mut db, path))?;
        let request = BtfRequest { file, base, id, types };

        if wants_ext {
            let (btf, ext) = db.btf_ext(&request)?;
            print(&[], |out| match format {
                Format::Json => btf::ext_json(out, &btf, &ext, tables),
                _ => btf::ext_text(out, &btf, &ext, tables),
            })?;
            return Ok(ExitCode::SUCCESS);
        }
        let dump = db.btf(&request)?;
        let layouts = layout.then(|| dump.layouts()).transpose()?;
        print(&dump.warnings, |out| match (&layouts, format) {
            (Some(layouts), Format::Json) => json::layouts(out, layouts),
            (Some(layouts), _) => layouts.iter().enumerate().try_for_each(|(index, layout)| {
                out.write_all(if index > 0 { b"\n" } else { b"" })?;
                text::layout(out, &terminal, layout)
            }),
            (None, Format::Text) if !request.types.is_empty() => btf::definitions(out, &dump),
            (None, Format::Text | Format::Raw) => btf::raw(out, &dump),
            (None, Format::C) => btf::header(out, &dump),
            (None, Format::Json) => btf::json(out, &dump),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
