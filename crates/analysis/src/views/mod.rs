//! The answers that tools and the server show, one file each, as plain structs.

mod call_tree;
mod listing;
mod overview;
mod places;
mod report;
mod source;
mod stacks;

pub use call_tree::{CallTree, Direction, TreeNode, TreeRequest};
pub use listing::{FunctionListing, InstructionRow, Listing, ListingFrame, ListingRequest};
pub use overview::{EventCost, Overview};
pub use places::{Columns, Place};
pub use report::{Report, ReportRequest, Row};
pub use source::{AnnotatedFile, Annotation, AnnotationRequest, Excerpt, LineCost};
pub use stacks::{Stacks, Truncation};
