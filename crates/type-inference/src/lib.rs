//! From an instruction to the type and field that it touches.
//!
//! One forward fixpoint per function follows typed pointers from the variables that the debug
//! info declares, through arithmetic, loads, spills and calls. It knows neither DWARF nor BTF, and
//! nothing of samples. It is sound given right debug info, pointer arithmetic that stays within
//! its object, and complete control flow. Where it sees that one of those fails, it abstains.

mod access;
mod arithmetic;
mod calls;
mod describe;
mod erased;
mod fill;
mod flow_graph;
mod frame;
mod indexed;
mod join;
mod jump_tables;
mod program;
mod resolve;
mod seeds;
mod shapes;
mod solver;
mod state;
#[cfg(test)]
mod tests;
mod transfer;
mod value;
mod views;

use heatline_disasm::lift::{Convention, Lifted};
use heatline_type_graph::{Global, Language, TypeGraph};

pub use access::{Access, DataType, Evidence, Machinery, Target, Touched, Unknown, Via};
pub use calls::{argument_variables, goroutine_variable, result_variable};
pub use heatline_disasm::lift::Space;
pub use program::{Function, Program, Word};

/// Remembers what it has worked out about types, so one thread should keep one for many functions.
pub struct Inference<'a> {
    shapes: shapes::Shapes<'a>,
}

impl<'a> Inference<'a> {
    pub fn new(types: &'a dyn TypeGraph) -> Self {
        Inference { shapes: shapes::Shapes::new(types) }
    }

    /// Each instruction that reads or writes memory, by address. `None` for an architecture that
    /// cannot be lifted.
    pub fn accesses(
        &mut self,
        program: &dyn Program,
        function: &Function<'_>,
    ) -> Option<Vec<Access>> {
        let mut lifted = Lifted::new(function.arch, &function.parts)?;
        if program.language() == Language::Go {
            lifted.convention = Convention::of_go(function.arch)?;
        }
        Some(solver::Solver::new(&mut self.shapes, program, function, &lifted).run())
    }

    /// What an access of `size` bytes touches at an address that was seen at run time.
    pub fn in_global(&mut self, global: &Global, address: i64, size: u16) -> Target {
        let object = self.shapes.within_global(global, value::Offset::exact(address));
        let object = object.map(|it| value::Pointer { evidence: Evidence::Sampled, ..it });
        object.and_then(|object| self.shapes.data_type(object, size)).into()
    }
}
