//! The user's options, and what the client is able to do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use heatline_analysis::Config;
use lsp_types::{InitializeParams, MarkupKind};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Options {
    pub(crate) recording: Option<PathBuf>,
    pub(crate) event: Option<String>,
    pub(crate) threshold: f64,
    pub(crate) inlay_hints: bool,
    pub(crate) code_lens: bool,
    pub(crate) skid: Option<bool>,
    source_map: BTreeMap<PathBuf, PathBuf>,
    search: Vec<PathBuf>,
    symfs: Option<PathBuf>,
    vmlinux: Option<PathBuf>,
    kallsyms: Option<PathBuf>,
    build_id_dir: Option<PathBuf>,
    snapshots: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            recording: None,
            event: None,
            threshold: 0.5,
            inlay_hints: true,
            code_lens: true,
            skid: None,
            source_map: BTreeMap::new(),
            search: Vec::new(),
            symfs: None,
            vmlinux: None,
            kallsyms: None,
            build_id_dir: None,
            snapshots: true,
        }
    }
}

impl Options {
    /// The options, and a complaint about each that is left out for being of the wrong type.
    pub(crate) fn parse(given: &Value) -> (Options, Vec<String>) {
        let (mut usable, mut complaints) =
            (given.as_object().cloned().unwrap_or_default(), Vec::new());
        usable.retain(|name, value| {
            // Lua cannot tell an empty object from an empty list.
            if [json!(null), json!(""), json!([])].contains(value) {
                return false;
            }
            let complaint = Options::deserialize(json!({name: value})).err();
            complaints
                .extend(complaint.iter().map(|it| format!("the option {name} is ignored: {it}")));
            complaint.is_none()
        });
        (Options::deserialize(Value::Object(usable)).unwrap_or_default(), complaints)
    }

    pub(crate) fn config(&self, roots: &[PathBuf]) -> Config {
        let resolved = |path: &Option<PathBuf>| Some(resolve(roots, path.as_ref()?));
        let mut config = Config::for_user();
        config.search = self.search.iter().map(|path| resolve(roots, path)).collect();
        config.symfs = resolved(&self.symfs);
        config.vmlinux = resolved(&self.vmlinux);
        config.kallsyms = resolved(&self.kallsyms);
        config.build_id_cache = resolved(&self.build_id_dir).or(config.build_id_cache);
        // In reverse order a longer prefix comes before one that it starts with.
        let maps = self.source_map.iter().rev();
        config.source_maps = maps.map(|(old, new)| (old.clone(), resolve(roots, new))).collect();
        config.workspace = roots.to_vec();
        config.snapshots.take_if(|_| !self.snapshots);
        config.is_long_lived = true;
        config
    }
}

/// A path that the user wrote, which may start at the first workspace folder or at `~`.
pub(crate) fn resolve(roots: &[PathBuf], path: &Path) -> PathBuf {
    match path.strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => roots.first().map_or(path.to_owned(), |root| root.join(path)),
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Abilities {
    /// It handles the custom notifications.
    pub(crate) is_native: bool,
    pub(crate) markdown: bool,
    pub(crate) progress: bool,
    pub(crate) show_document: bool,
    pub(crate) refresh_hints: bool,
    pub(crate) refresh_lenses: bool,
    /// Against the protocol, a CR in a file of LF or CRLF lines ends no line for it.
    pub(crate) keeps_stray_cr: bool,
}

impl Abilities {
    pub(crate) fn of(params: &InitializeParams) -> Abilities {
        let client = &params.capabilities;
        let (window, workspace) = (client.window.as_ref(), client.workspace.as_ref());
        let hover = || client.text_document.as_ref()?.hover.as_ref()?.content_format.as_ref();
        let is_set = |flag: Option<bool>| flag == Some(true);
        Abilities {
            is_native: client.experimental.as_ref().is_some_and(|it| it["heatline"] == true),
            markdown: hover()
                .is_some_and(|by_preference| by_preference.starts_with(&[MarkupKind::Markdown])),
            progress: is_set(window.and_then(|it| it.work_done_progress)),
            show_document: is_set(window.and_then(|it| Some(it.show_document.as_ref()?.support))),
            refresh_hints: is_set(workspace.and_then(|it| it.inlay_hint.as_ref()?.refresh_support)),
            keeps_stray_cr: params.client_info.as_ref().is_some_and(|it| it.name == "Neovim"),
            refresh_lenses: is_set(workspace.and_then(|it| it.code_lens.as_ref()?.refresh_support)),
        }
    }
}
