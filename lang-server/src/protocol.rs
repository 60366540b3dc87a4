//! The custom requests and notifications, as `docs/language-server.md` describes them.

use lsp_types::{Command, Location, Position, TextDocumentIdentifier};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Status {
    pub(crate) state: Phase,
    pub(crate) text: String,
    pub(crate) detail: String,
    pub(crate) recording: Option<String>,
    pub(crate) event: Option<String>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Phase {
    #[default]
    Loading,
    Ready,
    Empty,
    Error,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DocumentParams {
    pub(crate) text_document: TextDocumentIdentifier,
}

#[derive(Serialize)]
pub(crate) struct Marks {
    pub(crate) version: Option<i32>,
    pub(crate) marks: Vec<Mark>,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Mark {
    pub(crate) line: u32,
    pub(crate) level: u8,
    pub(crate) label: String,
    pub(crate) stale: bool,
    #[serde(rename = "self")]
    pub(crate) own: Option<f64>,
    pub(crate) total: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct HotSpot {
    pub(crate) label: String,
    pub(crate) description: String,
    pub(crate) tooltip: String,
    pub(crate) level: u8,
    pub(crate) location: Option<Location>,
    pub(crate) children: Vec<HotSpot>,
}

#[derive(Serialize)]
pub(crate) struct CommandInfo {
    pub(crate) command: &'static str,
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
}

#[derive(Deserialize)]
pub(crate) struct CompleteParams {
    pub(crate) command: String,
}

/// The one argument of every command.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Arguments {
    pub(crate) text_document: Option<TextDocumentIdentifier>,
    pub(crate) position: Option<Position>,
    pub(crate) value: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(crate) enum Show {
    Pick {
        title: String,
        items: Vec<PickItem>,
    },
    Jump {
        location: Location,
    },
    Locations {
        title: String,
        items: Vec<LocationItem>,
    },
    Document(Document),
    FlameGraph {
        title: String,
        svg: String,
        links: Vec<Option<Location>>,
    },
    /// `argv` is `None` if no command is known yet, and the user has to be asked for one.
    Run {
        title: String,
        argv: Option<Vec<String>>,
        cwd: String,
    },
    /// Goes out as `window/showMessage`.
    #[serde(skip)]
    Message(String),
    #[serde(skip)]
    Nothing,
}

#[derive(Serialize)]
pub(crate) struct PickItem {
    pub(crate) label: String,
    pub(crate) description: String,
    pub(crate) current: bool,
    pub(crate) command: Command,
}

#[derive(Serialize)]
pub(crate) struct LocationItem {
    pub(crate) location: Location,
    pub(crate) label: String,
    pub(crate) level: u8,
}

#[derive(Default, Serialize)]
pub(crate) struct Document {
    pub(crate) title: String,
    pub(crate) language: String,
    pub(crate) text: String,
    pub(crate) line: u32,
    pub(crate) marks: Vec<Mark>,
    pub(crate) links: Vec<Link>,
}

#[derive(Serialize)]
pub(crate) struct Link {
    pub(crate) line: u32,
    pub(crate) location: Location,
}
