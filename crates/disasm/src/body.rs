//! The instructions of one function, and the ways into each.

use std::ops::Range;

use heatline_base::FileAddress;

use crate::{Flow, Instruction};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Body {
    instructions: Vec<Instruction>,
    /// Direct branches within the function as (target, source) indices, sorted.
    edges: Vec<(usize, usize)>,
}

impl Body {
    pub fn new(instructions: Vec<Instruction>) -> Body {
        let mut body = Body { instructions, edges: Vec::new() };
        let edge = |(source, instruction): (usize, &Instruction)| match instruction.flow {
            Flow::Branch(target) | Flow::Jump(Some(target)) => {
                Some((body.index_at(target)?, source))
            }
            _ => None,
        };
        let mut edges: Vec<_> = body.instructions.iter().enumerate().filter_map(edge).collect();
        edges.sort_unstable();
        body.edges = edges;
        body
    }

    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The instruction that starts exactly at `address`.
    pub fn index_at(&self, address: FileAddress) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    pub fn index_containing(&self, address: FileAddress) -> Option<usize> {
        let index = self.instructions.partition_point(|instruction| instruction.end() <= address);
        self.instructions.get(index).filter(|it| it.address <= address).map(|_| index)
    }

    fn branches_to(&self, index: usize) -> impl Iterator<Item = usize> {
        let first = self.edges.partition_point(|&(target, _)| target < index);
        self.edges[first..].iter().take_while(move |edge| edge.0 == index).map(|edge| edge.1)
    }

    /// The instructions known to run just before this one. Indirect jumps are not among them.
    pub fn predecessors(&self, index: usize) -> impl Iterator<Item = usize> {
        let above =
            index.checked_sub(1).filter(|&above| self.instructions[above].flow.falls_through());
        above.filter(|&above| !self.is_padding(above)).into_iter().chain(self.branches_to(index))
    }

    /// Whether this is a no-op that nothing runs into.
    fn is_padding(&self, mut index: usize) -> bool {
        while self.instructions[index].is_nop
            && index > 0
            && self.branches_to(index).next().is_none()
        {
            index -= 1;
            if !self.instructions[index].flow.falls_through() {
                return true;
            }
        }
        false
    }

    /// The basic block around an instruction. Calls do not end one.
    pub fn block(&self, index: usize) -> Range<usize> {
        let starts_block = |&index: &usize| {
            !matches!(
                self.instructions[index - 1].flow,
                Flow::Next | Flow::Call(_) | Flow::SystemCall
            ) || self.branches_to(index).next().is_some()
        };
        let count = self.instructions.len();
        let start = (1..=index).rev().find(starts_block).unwrap_or(0);
        start..(index + 1..count).find(starts_block).unwrap_or(count)
    }

    pub fn addresses(&self, indices: Range<usize>) -> Range<FileAddress> {
        self.instructions[indices.start].address..self.instructions[indices.end - 1].end()
    }
}
