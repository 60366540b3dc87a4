//! The answers that tools and the server show, one file each, as plain structs.

mod binaries;
mod btf;
mod call_tree;
mod flame;
mod focus;
mod functions;
mod heat;
mod listing;
pub(crate) mod overview;
pub(crate) mod places;
mod pprof;
mod program_code;
mod programs;
pub(crate) mod report;
mod source;
mod stacks;

pub(crate) use binaries::module_costs;
pub use binaries::{Binaries, BinaryRow};
pub use btf::{BtfDump, BtfRequest};
pub use call_tree::{CallTree, Direction, TreeNode, TreeRequest};
pub use flame::{FlameFrame, FlameGraph, FlameNode, FlameRequest};
pub use focus::{CallSite, Calls, Edge, Focus, HotInstruction, InlinedCode};
pub use functions::{SourceFunction, SourceLine, function_at};
pub use heat::{Build, FileHeat, Heat, ThreadCost};
pub use listing::{FunctionListing, InstructionRow, Listing, ListingFrame, ListingRequest};
pub(crate) use listing::{label, named_symbols};
pub use overview::{EventCost, Overview};
pub use places::{Columns, Place};
pub use pprof::PprofExport;
pub use program_code::{CodePlace, CodeRow};
pub use programs::{FunctionRow, ProgramRequest, ProgramRow, ProgramSource, Programs};
pub use report::{Report, ReportRequest, Row};
pub(crate) use source::line_costs;
pub use source::{AnnotatedFile, Annotation, AnnotationRequest, Excerpt, LineCost};
pub use stacks::{Stacks, Truncation};
