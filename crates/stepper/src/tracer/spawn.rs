//! Starting a program that is traced from before its first instruction.

use std::ffi::CString;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

use super::ptrace::{self, Tracee};
use crate::{Error, Launch};

pub(super) struct Child {
    pub(super) tracee: Tracee,
    name: String,
    /// Holds an error number if `exec` failed.
    failure: PipeReader,
}

impl Child {
    /// `std::process::Command` returns only after `exec`, which is too late to seize the child.
    pub(super) fn spawn(launch: &Launch) -> Result<Child, Error> {
        let name = launch.command.first().map(|it| it.display().to_string()).unwrap_or_default();
        let failed = |error| Error::Run(name.clone(), error);
        let words = launch.command.iter().map(|word| CString::new(word.as_bytes()));
        let words = words.collect::<Result<Vec<_>, _>>().map_err(|error| failed(error.into()))?;
        let program = words.first().ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
        let arguments: Vec<_> =
            words.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect();
        let (mut gate, mut opener) = io::pipe().map_err(failed)?;
        let (failure, mut reporter) = io::pipe().map_err(failed)?;

        // SAFETY: the child neither allocates nor locks before it calls `exec` or `_exit`.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            // SAFETY: as above, and `arguments` ends with a null pointer.
            unsafe {
                libc::close(opener.as_raw_fd());
                // Rust ignores SIGPIPE, and a program would inherit that.
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                if launch.diverts_output {
                    libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
                }
                if gate.read_exact(&mut [0]).is_ok() {
                    libc::execvp(program.as_ptr(), arguments.as_ptr());
                    let number = io::Error::last_os_error().raw_os_error().unwrap_or(0);
                    let _ = reporter.write_all(&number.to_ne_bytes());
                }
                libc::_exit(127);
            }
        }
        if pid < 0 {
            return Err(failed(io::Error::last_os_error()));
        }
        if let Err(error) = Tracee(pid).seize() {
            drop(opener);
            let _ = ptrace::wait(pid, 0);
            return Err(Error::Forbidden(error));
        }
        opener.write_all(&[0]).map_err(failed)?;
        Ok(Child { tracee: Tracee(pid), name, failure })
    }

    /// Whether the program ever started. To be asked once the child has left the tracer's hands.
    pub(super) fn check_started(mut self) -> Result<(), Error> {
        let mut number = [0; 4];
        match self.failure.read_exact(&mut number) {
            Ok(()) => {
                Err(Error::Run(self.name, io::Error::from_raw_os_error(i32::from_ne_bytes(number))))
            }
            Err(_) => Ok(()),
        }
    }
}
