//! The requests, one file each.

pub(crate) mod call_hierarchy;
pub(crate) mod code_actions;
pub(crate) mod code_lens;
pub(crate) mod hot_spots;
pub(crate) mod hover;
pub(crate) mod inlay_hints;
pub(crate) mod marks;
pub(crate) mod symbols;
