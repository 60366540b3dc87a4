//! A function's call-frame information, as where the frame is and what is saved in it.

use gimli::{CfaRule, RegisterRule};
use heatline_base::FileAddress;
use heatline_type_graph::FrameRules;

use crate::CallFrames;

impl CallFrames {
    /// For the function whose parts start at these addresses, which are in order.
    pub fn rules(&self, parts: impl Iterator<Item = FileAddress>) -> FrameRules {
        let mut rules = FrameRules::default();
        for start in parts {
            self.visit_rows(start, |_, row| {
                if let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() {
                    rules.addresses.push((
                        row.start_address()..row.end_address(),
                        register.0,
                        offset,
                    ));
                }
                for (register, rule) in row.registers() {
                    if let &RegisterRule::Offset(offset) = rule
                        && !rules.saved.contains(&(register.0, offset))
                    {
                        rules.saved.push((register.0, offset));
                    }
                }
            });
        }
        rules
    }
}
