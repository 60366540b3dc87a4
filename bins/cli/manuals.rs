//! `heatline completions` and `heatline man-pages`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

use crate::output::print;
use crate::{Heatline, Tool};

/// Print the script that completes every tool's flags in a shell
#[derive(clap::Parser)]
#[command(after_help = "Example:\n  source <(heatline completions bash)")]
pub struct Completions {
    shell: clap_complete::Shell,
}

/// Write a manual page for each tool
#[derive(clap::Parser)]
#[command(after_help = "Example:\n  heatline man-pages ~/.local/share/man/man1")]
pub struct ManPages {
    folder: PathBuf,
}

/// The tools that are also installed as programs of their own, as (subcommand, program).
const PROGRAMS: [(&str, &str); 7] = [
    ("annotate", "annotate"),
    ("prof-report", "prof-report"),
    ("btf-dump", "btf-dump"),
    ("prog-info", "prog-info"),
    ("insn-trace", "insn-trace"),
    ("trace-report", "trace-report"),
    ("ls", "heatline-ls"),
];

fn programs() -> impl Iterator<Item = clap::Command> {
    let front_door = Heatline::command();
    PROGRAMS.into_iter().filter_map(move |(tool, program)| {
        Some(front_door.find_subcommand(tool)?.clone().name(program))
    })
}

impl Tool for Completions {
    fn run(self) -> anyhow::Result<ExitCode> {
        // The generator panics if it cannot write, so it writes to memory.
        let mut script = Vec::new();
        for mut command in [Heatline::command()].into_iter().chain(programs()) {
            let name = command.get_name().to_owned();
            clap_complete::generate(self.shell, &mut command, name, &mut script);
        }
        print(&[], |out| out.write_all(&script))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Tool for ManPages {
    fn run(self) -> anyhow::Result<ExitCode> {
        let mut commands = [Heatline::command()].into_iter().chain(programs());
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| {
                commands.try_for_each(|command| clap_mangen::generate_to(command, &self.folder))
            })
            .with_context(|| self.folder.display().to_string())?;
        Ok(ExitCode::SUCCESS)
    }
}
