//! Stepping a program, to show its instructions as they run or to save them.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use heatline_base::FxHashMap;
use heatline_debug_info::{Elf, demangle, host};
use heatline_execution::Replay;
use heatline_profile::Machine;
use heatline_stepper::{Binary, Client, Launch, Record};

use super::machine_code::Modules;
use super::saving::Saving;
use super::session::Session;
use super::{InsnRequest, InsnWriter};
use crate::code::{self, ElfCode};
use crate::db::Db;
use crate::recording::Origin;
use crate::views::named_symbols;
use crate::{Database, Error, Result, names};

impl Database {
    /// Runs a program and streams its instructions. Returns the warnings.
    pub fn step_program(
        &self,
        launch: &Launch,
        request: &InsnRequest,
        writer: &mut dyn InsnWriter,
    ) -> Result<Vec<String>> {
        let modules = Modules::new(
            self,
            Origin {
                recording: None,
                machine: Machine::default(),
                folder: None,
                written: None,
                kernel_symbols: None,
                clues: Default::default(),
            },
        );
        let (load, mut left) = (|module: &_| modules.load(module), u64::MAX);
        let mut shown = (Replay::new(&load), Session::new(&modules, request, &mut left, writer));
        let (_, warnings) = step(self, launch, &mut shown)?;
        Ok([shown.1.finish(), warnings].concat())
    }

    /// Runs a program and saves its instructions. Returns their number, and the warnings.
    pub fn save_steps(&self, launch: &Launch, path: &Path) -> Result<(u64, Vec<String>)> {
        let failed = |error: io::Error| Error::in_file(path, error);
        let mut saving = Saving::open(path).map_err(failed)?;
        let outcome = step(self, launch, &mut saving);
        saving.finish().map_err(failed)?;
        outcome
    }
}

fn step(db: &dyn Db, launch: &Launch, sink: &mut dyn Sink) -> Result<(u64, Vec<String>)> {
    let (binaries, named) = Default::default();
    let mut client = Stepping { db, start_at: launch.start_at.as_deref(), binaries, named, sink };
    let outcome = heatline_stepper::trace(launch, &mut client).map_err(|error| match error {
        heatline_stepper::Error::TooManyStarts(_) => {
            Error(format!("{error}; give a full name, such as {}", examples(&client.named)))
        }
        _ => Error(error.to_string()),
    })?;
    if let Some(name) = client.start_at.filter(|_| outcome.steps == 0) {
        return Err(Error(match client.named.is_empty() {
            true => format!(
                "no function is named '{name}' in the program or its libraries; it may be inlined or stripped"
            ),
            false => format!("the program never called {name}"),
        }));
    }
    let failure = outcome.status.filter(|status| !status.success());
    Ok((
        outcome.steps,
        failure.map(|status| format!("the program ended with {status}")).into_iter().collect(),
    ))
}

/// The copies of a generic Rust function differ only in their mangled names.
fn examples(mangled: &[Box<[u8]>]) -> String {
    let demangled: Vec<_> = mangled.iter().map(|name| demangle(name)).collect();
    let example = |(mangled, name): (&[u8], &String)| {
        let is_shared = demangled.iter().filter(|it| *it == name).count() > 1;
        format!("'{}'", if is_shared { String::from_utf8_lossy(mangled) } else { name.into() })
    };
    let all = mangled.iter().map(|name| &**name).zip(&demangled);
    all.take(3).map(example).collect::<Vec<_>>().join(" or ")
}

trait Sink {
    fn record(&mut self, record: &Record) -> ControlFlow<()>;

    fn flush(&mut self) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

impl Sink for (Replay<'_>, Session<'_>) {
    fn record(&mut self, record: &Record) -> ControlFlow<()> {
        self.0.play(record, &mut |at, event| self.1.take(at, event))
    }

    fn flush(&mut self) -> ControlFlow<()> {
        self.1.writer.flush()
    }
}

impl Sink for Saving<'_> {
    fn record(&mut self, record: &Record) -> ControlFlow<()> {
        self.add(record)
    }
}

struct Stepping<'a> {
    db: &'a dyn Db,
    start_at: Option<&'a str>,
    binaries: FxHashMap<String, Option<Binary>>,
    /// The symbols that `start_at` fits.
    named: Vec<Box<[u8]>>,
    sink: &'a mut dyn Sink,
}

impl Client for Stepping<'_> {
    fn inspect(&mut self, path: &str) -> Option<Binary> {
        let inspect = || inspect(self.db, path, self.start_at, &mut self.named);
        self.binaries.entry(path.to_owned()).or_insert_with(inspect).clone()
    }

    fn record(&mut self, record: &Record) -> ControlFlow<()> {
        self.sink.record(record)
    }

    fn flush(&mut self) -> ControlFlow<()> {
        self.sink.flush()
    }
}

fn inspect(
    db: &dyn Db,
    path: &str,
    start_at: Option<&str>,
    named: &mut Vec<Box<[u8]>>,
) -> Option<Binary> {
    let build_id = |elf: &Elf| elf.build_id.as_ref().map(|id| id.bytes().to_vec());
    if path == "[vdso]" {
        let vdso = Elf::parse(path.as_ref(), host::vdso()?).ok()?;
        return Some(Binary { build_id: build_id(&vdso)?, starts: Vec::new() });
    }
    let image = code::given_image(db, Some(Path::new(path)).filter(|it| it.is_absolute())?).ok()?;
    let code = ElfCode::new(image.clone());
    let is_entry = |name: &[u8]| {
        let lacks = |part: &str| memchr::memmem::find(name, part.as_bytes()).is_none();
        lacks("@plt") && lacks(".cold") || start_at.is_some_and(|it| it.as_bytes() == name)
    };
    let fitting = start_at
        .into_iter()
        .flat_map(|name| named_symbols(&code, name))
        .filter(|(it, _)| is_entry(it.name));
    let symbols = names::best(fitting);
    named.extend(symbols.iter().map(|it| it.name.into()));
    let starts = symbols.iter().filter_map(|it| Some(image.binary().offset_of(it.start)?.0));
    Some(Binary {
        build_id: build_id(image.binary()).unwrap_or_default(),
        starts: starts.collect(),
    })
}
