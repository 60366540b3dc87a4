//! A function's call-frame information, as where the frame is and what is saved in it.

use gimli::{BaseAddresses, CfaRule, FrameDescriptionEntry, RegisterRule, UnwindSection};
use heatline_base::FileAddress;
use heatline_type_graph::FrameRules;

use crate::dwarf::Reader;
use crate::{CallFrames, FrameSection};

impl CallFrames {
    /// For the function whose parts start at these addresses, which are in order.
    pub fn rules(&self, parts: impl Iterator<Item = FileAddress>) -> FrameRules {
        let mut rules = FrameRules::default();
        for (section, entry) in parts.filter_map(|start| self.entry(start)) {
            // The rows that come before any damage are kept.
            let _ = match section {
                FrameSection::EhFrame => {
                    add_rows(&entry, &self.eh_frame(), &self.bases, &mut rules)
                }
                FrameSection::DebugFrame => {
                    add_rows(&entry, &self.debug_frame(), &self.bases, &mut rules)
                }
            };
        }
        rules
    }
}

fn add_rows<'a>(
    entry: &FrameDescriptionEntry<Reader<'a>>,
    section: &impl UnwindSection<Reader<'a>>,
    bases: &BaseAddresses,
    rules: &mut FrameRules,
) -> gimli::Result<()> {
    let mut context = gimli::UnwindContext::new();
    let mut rows = entry.rows(section, bases, &mut context)?;
    while let Some(row) = rows.next_row()? {
        if let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() {
            rules.addresses.push((row.start_address()..row.end_address(), register.0, offset));
        }
        for (register, rule) in row.registers() {
            if let &RegisterRule::Offset(offset) = rule
                && !rules.saved.contains(&(register.0, offset))
            {
                rules.saved.push((register.0, offset));
            }
        }
    }
    Ok(())
}
