//! The inputs that a test may need, each `None` where it is absent.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::Trial;

use crate::support::{fixture, run};

/// A test that runs on `input`, or is ignored without it. Join several inputs with `zip`.
pub(crate) fn test<T: Send + 'static>(
    name: impl Into<String>,
    input: Option<T>,
    run: impl FnOnce(T) + Send + 'static,
) -> Trial {
    let is_absent = input.is_none();
    Trial::test(name, move || input.map(run).ok_or_else(|| "its input is absent".into()))
        .with_ignored_flag(is_absent)
}

/// One test for each entry of `folder` whose name ends with `ending`, or one ignored test.
pub(crate) fn test_each(
    name: &str,
    folder: Option<PathBuf>,
    ending: &str,
    run: fn(&Path),
) -> Vec<Trial> {
    let entries = folder
        .into_iter()
        .flat_map(|folder| folder.read_dir().unwrap())
        .map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        entries.filter(|path| path.to_string_lossy().ends_with(ending)).collect();
    paths.sort();
    if paths.is_empty() {
        return vec![test(name, None, |()| {})];
    }
    let each = |path: PathBuf| {
        test(format!("{name}::{}", path.file_name().unwrap().display()), Some(path), move |path| {
            run(&path)
        })
    };
    paths.into_iter().map(each).collect()
}

pub(crate) fn corpus(path: &str) -> Option<PathBuf> {
    under("HEATLINE_CORPUS", path)
}

pub(crate) fn workload(path: &str) -> Option<PathBuf> {
    under("HEATLINE_WORKLOADS", path)
}

fn under(variable: &str, path: &str) -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os(variable)?).join(path)).filter(|path| path.exists())
}

/// Single steps and hardware breakpoints. A program of its own tries them, so that a fault in the
/// stepper cannot pass for their absence.
pub(crate) fn stepping() -> Option<()> {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let folder = tempfile::tempdir().unwrap();
        let probe = folder.path().join("probe");
        run(Command::new("cc").arg(fixture("insn/probe.c")).arg("-o").arg(&probe)).success();
        run(&mut Command::new(probe)).code == Some(0)
    });
    (cfg!(target_arch = "x86_64") && *WORKS).then_some(())
}

/// These functions as tests that need [`stepping`].
macro_rules! stepping_tests {
    ($($name:ident,)*) => {{
        let module = module_path!().trim_start_matches("corpus::");
        vec![$(crate::needs::test(
            format!("{module}::{}", stringify!($name)),
            crate::needs::stepping(),
            |()| $name(),
        )),*]
    }};
}
pub(crate) use stepping_tests;

/// A program on `PATH`.
pub(crate) fn program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}
