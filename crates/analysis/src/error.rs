//! Why a question has no answer.

use std::fmt::Display;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

/// One line for the user: the cause and, where there is one, the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Error {
        Error(format!("{}: {cause}", path.display()))
    }
}

/// Lets `?` pass on the error that a memo holds.
impl From<&Error> for Error {
    fn from(error: &Error) -> Error {
        error.clone()
    }
}
