//! The file that steps are saved in. It stays as it was until the first step, so that a mistyped
//! command does not cost the trace of an hour before.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use heatline_stepper::{Record, Writer};

pub(super) struct Saving<'a> {
    path: &'a Path,
    file: File,
    is_new: bool,
    before_first_step: Vec<Record>,
    writer: io::Result<Option<Writer<File>>>,
}

impl<'a> Saving<'a> {
    pub(super) fn open(path: &'a Path) -> io::Result<Saving<'a>> {
        let is_new = !path.is_symlink() && !path.exists();
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        Ok(Saving { path, file, is_new, before_first_step: Vec::new(), writer: Ok(None) })
    }

    /// Breaks after an error, which [`Self::finish`] then gives.
    pub(super) fn add(&mut self, record: &Record) -> ControlFlow<()> {
        if let Err(error) = self.write(record) {
            self.writer = Err(error);
        }
        if self.writer.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn write(&mut self, record: &Record) -> io::Result<()> {
        match &mut self.writer {
            Ok(Some(writer)) => writer.write(record)?,
            Ok(unstarted) if matches!(record, Record::Step { .. }) => {
                if self.file.metadata()?.is_file() {
                    self.file.set_len(0)?;
                }
                let writer = unstarted.insert(Writer::new(self.file.try_clone()?)?);
                self.before_first_step
                    .iter()
                    .chain([record])
                    .try_for_each(|it| writer.write(it))?;
            }
            Ok(None) => self.before_first_step.push(record.clone()),
            Err(_) => {}
        }
        Ok(())
    }

    pub(super) fn finish(self) -> io::Result<()> {
        match self.writer? {
            Some(writer) => writer.finish(),
            None if self.is_new => std::fs::remove_file(self.path),
            None => Ok(()),
        }
    }
}
