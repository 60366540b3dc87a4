//! The text that a binary was compiled from, which its line numbers refer to.

use std::path::Path;
use std::sync::Arc;

use heatline_base::FxHashMap;
use heatline_debug_info::Image;
use md5::{Digest, Md5};

use super::text::source_bytes;
use super::{Owner, SourceFile, SourceText, text};
use crate::db::Db;
use crate::files::File;
use crate::loaded::Loaded;
use crate::{files, snapshots};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Compiled {
    /// The file on disk, as far as anything tells. It may be missing.
    OnDisk,
    /// The file has changed since, and this is its snapshot.
    Kept(Arc<SourceText>),
    /// The file has changed since, and there is no snapshot.
    Lost,
    /// The file is missing or has changed, and these are the lines that the code itself quotes.
    Quoted(Arc<SourceText>),
}

/// The binaries of a recording, by the paths that [`SourceFile`] knows them by.
pub(crate) struct Builds<'a>(FxHashMap<&'a Path, &'a Image>);

impl<'a> Builds<'a> {
    pub(crate) fn of(loaded: &'a Loaded) -> Builds<'a> {
        let images = loaded.found.iter().filter_map(|found| found.code.as_ref()?.image());
        Builds(images.map(|image| (image.binary().path(), image)).collect())
    }

    /// The binary whose debug info names `file`.
    pub(crate) fn image(&self, file: &SourceFile) -> Option<&'a Image> {
        self.0.get(file.binary.as_deref()?).copied()
    }
}

impl SourceFile {
    pub(crate) fn compiled(&self, db: &dyn Db, image: Option<&Image>) -> Compiled {
        if let Some(quoted) = &self.quoted {
            let is_there = text(db, &self.path).is_some_and(|text| quoted.fits(&text));
            return if is_there {
                Compiled::OnDisk
            } else {
                Compiled::Quoted(quoted.text().into())
            };
        }
        let build = image.and_then(|image| image.binary().build_id.as_ref());
        match build.and_then(|build| snapshots::source(db, build, &self.path)) {
            Some(kept) if Some(&kept) == text(db, &self.path).as_ref() => Compiled::OnDisk,
            Some(kept) => Compiled::Kept(kept),
            None if self.is_stale(db, image) => Compiled::Lost,
            None => Compiled::OnDisk,
        }
    }

    /// gcc and rustc write no checksums, and then the dates are all there is to go by.
    fn is_stale(&self, db: &dyn Db, image: Option<&Image>) -> bool {
        let is_newer = self.built.is_some() && files::modified(db, &self.path) > self.built;
        let is_in_doubt = is_newer || self.is_moved && self.owner == Owner::User;
        let by_checksum = || {
            let checksums = image.filter(|_| is_in_doubt)?.debug_info()?.checksums();
            let name = self.path.file_name()?.as_encoded_bytes();
            let digests =
                checksums.cover(name).then(|| digests(db, files::file(db, &self.path)))??;
            Some(!digests.iter().any(|digest| checksums.contain(digest)))
        };
        by_checksum().unwrap_or(is_newer)
    }

    /// `None` if the file is missing, or has changed and left no snapshot.
    pub(crate) fn compiled_text(
        &self,
        db: &dyn Db,
        image: Option<&Image>,
    ) -> Option<Arc<SourceText>> {
        match self.compiled(db, image) {
            // The file is read later than it is dated, and may be saved in between.
            Compiled::OnDisk => text(db, &self.path).filter(|_| files::is_current(db, &self.path)),
            Compiled::Kept(text) | Compiled::Quoted(text) => Some(text),
            Compiled::Lost => None,
        }
    }
}

/// Of the file as it is, and as it was if a checkout gave it CRLF or a byte order mark.
#[salsa::tracked(returns(copy))]
fn digests(db: &dyn Db, file: File) -> Option<[[u8; 16]; 2]> {
    let bytes = source_bytes(db, file.path(db))?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let lines = text.split(|&byte| byte == b'\n').map(|it| it.strip_suffix(b"\r").unwrap_or(it));
    let plain = lines.collect::<Vec<_>>().join(&b'\n');
    Some([Md5::digest(&bytes).into(), Md5::digest(plain).into()])
}
