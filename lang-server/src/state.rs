//! What the handlers share: options, open documents and the last result.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_analysis::{FileHeat, Filter, Heat, Overview, SourceLine, real_path};
use heatline_base::FxHashMap;
use lsp_types::{InitializeParams, Location, TextDocumentItem, Url, WorkspaceFoldersChangeEvent};
use serde_json::Value;

use crate::document::Document;
use crate::engine::Wish;
use crate::features::{Note, Notes};
use crate::options::{Abilities, Options, resolve};
use crate::page::{Page, Sheet};
use crate::protocol::Status;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) options: Options,
    pub(crate) abilities: Abilities,
    pub(crate) documents: FxHashMap<Url, Document>,
    /// The recording that the user chose. With none, the newest is shown.
    pub(crate) recording: Option<PathBuf>,
    pub(crate) filter: Filter,
    pub(crate) status: Status,
    /// Problems that the user has yet to be told of.
    pub(crate) complaints: Vec<String>,
    /// Holds the documents that are shown to an editor that can only open files.
    pub(crate) scratch: Option<tempfile::TempDir>,
    /// As the client spells them, and with links resolved.
    roots: Vec<PathBuf>,
    real_roots: Vec<PathBuf>,
    heat: Option<Arc<Heat>>,
    /// By feature.
    notes: FxHashMap<usize, Notes>,
    sheets: Vec<Sheet>,
    /// By each path that a sheet goes by.
    sheet_numbers: FxHashMap<PathBuf, usize>,
}

impl State {
    pub(crate) fn initialize(&mut self, params: InitializeParams) {
        let abilities = Abilities::of(&params);
        #[expect(deprecated, reason = "some clients send nothing newer")]
        let root_path = params.root_path.map(PathBuf::from);
        let folders = params.workspace_folders.into_iter().flatten();
        let mut roots: Vec<_> = folders.filter_map(|it| file_path(&it.uri)).collect();
        if roots.is_empty() {
            let root = params.root_uri.and_then(|uri| file_path(&uri));
            roots.extend(root.or(root_path).or_else(|| std::env::current_dir().ok()));
        }
        self.set_roots(roots);
        self.abilities = abilities;
        self.status.text = "loading".into();
        self.configure(&params.initialization_options.unwrap_or_default());
    }

    /// What a command chose stays, unless the option for the same thing changes.
    pub(crate) fn configure(&mut self, given: &Value) {
        let (options, complaints) = Options::parse(given);
        if options.recording != self.options.recording {
            self.recording = options.recording.as_ref().map(|path| self.resolve(path));
        }
        if options.event != self.options.event {
            self.filter.event = options.event.clone();
        }
        self.options = options;
        self.complaints.extend(complaints);
    }

    pub(crate) fn change_roots(&mut self, change: WorkspaceFoldersChangeEvent) {
        let [added, removed] = [change.added, change.removed]
            .map(|folders| folders.iter().filter_map(|it| file_path(&it.uri)).collect::<Vec<_>>());
        let kept = self.roots.iter().filter(|root| !removed.contains(root)).cloned();
        self.set_roots(kept.chain(added).collect());
    }

    fn set_roots(&mut self, roots: Vec<PathBuf>) {
        self.real_roots = roots.iter().map(|root| real_path(root)).collect();
        self.roots = roots;
    }

    pub(crate) fn wish(&self) -> Wish {
        Wish {
            config: self.options.config(&self.roots),
            recording: self.recording.clone(),
            skid: self.options.skid,
            filter: self.filter.clone(),
        }
    }

    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        resolve(&self.roots, path)
    }

    /// A path as short as it can be for [`Self::resolve`] to give it back.
    pub(crate) fn relative(&self, path: &Path) -> String {
        let inside = self.roots.first().and_then(|root| path.strip_prefix(root).ok());
        inside.unwrap_or(path).display().to_string()
    }

    pub(crate) fn open(&mut self, item: TextDocumentItem) {
        let Some(path) = file_path(&item.uri) else { return };
        let mut document = Document::new(real_path(&path), item.version, item.text, self.abilities);
        if let Some(sheet) = self.sheet(&document.path) {
            document.follow_from(sheet.file.base.as_ref());
        }
        self.documents.insert(item.uri, document);
    }

    pub(crate) fn heat(&self) -> Option<&Arc<Heat>> {
        self.heat.as_ref()
    }

    pub(crate) fn overview(&self) -> Option<&Overview> {
        Some(&self.heat.as_ref()?.overview)
    }

    /// Returns whether anything changed, as does [`Self::set_notes`].
    pub(crate) fn set_heat(&mut self, heat: Option<Arc<Heat>>) -> bool {
        if heat == self.heat {
            return false;
        }
        // When a source was merely saved, the notes stay until new ones come.
        if heat.as_ref().map(|heat| &heat.overview) != self.overview() {
            self.notes.clear();
        }
        self.heat = heat;
        self.lay_out_sheets();
        true
    }

    pub(crate) fn set_notes(&mut self, feature: usize, notes: Notes) -> bool {
        let known = self.notes.entry(feature).or_default();
        let is_new = *known != notes;
        if is_new {
            *known = notes;
            self.lay_out_sheets();
        }
        is_new
    }

    fn lay_out_sheets(&mut self) {
        let (mut sheets, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut features: Vec<_> = self.notes.iter().collect();
        features.sort_by_key(|&(feature, _)| feature);
        let sampled = self.heat.iter().flat_map(|heat| &heat.files);
        for file in sampled.chain(features.iter().flat_map(|(_, notes)| &notes.files)) {
            let FileHeat { path, local, .. } = file;
            let number =
                numbers.get(&**path).or(numbers.get(local)).copied().unwrap_or_else(|| {
                    sheets.push(Sheet::new(file.clone()));
                    sheets.len() - 1
                });
            numbers.extend([(path.to_path_buf(), number), (local.clone(), number)]);
        }
        for note in features.iter().flat_map(|(_, notes)| &notes.notes) {
            let Note { at: SourceLine { path, line }, .. } = note;
            if let Some(&number) = numbers.get(&**path) {
                sheets[number].notes.entry(*line).or_default().push(note.clone());
            }
        }
        for document in self.documents.values_mut() {
            if let Some(&number) = numbers.get(&document.path) {
                document.follow_from(sheets[number].file.base.as_ref());
            }
        }
        (self.sheets, self.sheet_numbers) = (sheets, numbers);
    }

    fn sheet(&self, path: &Path) -> Option<&Sheet> {
        Some(&self.sheets[*self.sheet_numbers.get(path)?])
    }

    /// `None` for a document that has no costs.
    pub(crate) fn page(&self, uri: &Url) -> Option<Page<'_>> {
        let document = self.documents.get(uri);
        let sheet = match document {
            Some(document) => self.sheet(&document.path)?,
            None => self.sheet(&real_path(&file_path(uri)?))?,
        };
        Some(Page::new(self, sheet, uri.clone(), document, self.overview()?.whole))
    }

    /// The page of a path that a result names. `None` if the file is nowhere to be opened.
    pub(crate) fn page_of(&self, path: &Path) -> Option<Page<'_>> {
        let sheet = self.sheet(path)?;
        let open = self.documents.iter().find(|(_, document)| document.path == sheet.file.local);
        let uri = match open {
            Some((uri, _)) => uri.clone(),
            None => self.uri(&sheet.file.local)?,
        };
        Some(Page::new(
            self,
            sheet,
            uri,
            open.map(|(_, document)| document),
            self.overview()?.whole,
        ))
    }

    /// The user's own files that have costs.
    pub(crate) fn own_pages(&self) -> impl Iterator<Item = Page<'_>> {
        let own = self.sheets.iter().filter(|it| it.file.is_own && !it.file.lines.is_empty());
        own.filter_map(|sheet| self.page_of(&sheet.file.path))
    }

    /// Where a compiled line is now, or would be had it not been deleted.
    pub(crate) fn location(&self, at: &SourceLine) -> Option<Location> {
        let page = self.page_of(&at.path);
        page.map(|page| page.location_near(at.line)).or_else(|| {
            let start = lsp_types::Position::new(at.line.checked_sub(1)?, 0);
            Some(Location::new(
                self.uri(&real_path(&at.path))?,
                lsp_types::Range::new(start, start),
            ))
        })
    }

    /// Spelled through the workspace folder, or an editor would open the file a second time.
    fn uri(&self, real: &Path) -> Option<Url> {
        let mut roots = self.roots.iter().zip(&self.real_roots);
        let spelled = roots.find_map(|(root, it)| Some(root.join(real.strip_prefix(it).ok()?)));
        real.is_file().then(|| Url::from_file_path(spelled.as_deref().unwrap_or(real)).ok())?
    }
}

/// Another scheme, such as `git:`, may have a file's path, but does not have its text.
fn file_path(uri: &Url) -> Option<PathBuf> {
    uri.to_file_path().ok().filter(|_| uri.scheme() == "file")
}
