//! Address ranges that may nest or overlap, flattened for lookup.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// Each address at which the answer changes, in order.
#[derive(Default)]
pub(crate) struct Spans(Vec<(u64, Option<usize>)>);

impl Spans {
    /// Where ranges overlap, the one that starts last wins. Of those that start together the lowest
    /// value does: of several copies of a function, the linker keeps the first.
    pub(crate) fn of_copies(ranges: Vec<(Range<u64>, usize)>) -> Spans {
        Spans::ranked(ranges, |start, value| (start, Reverse(value)))
    }

    /// Where ranges overlap, the highest value wins: in a tree's order, that is the innermost.
    pub(crate) fn of_tree(ranges: Vec<(Range<u64>, usize)>) -> Spans {
        Spans::ranked(ranges, |_, value| value)
    }

    fn ranked<R: Ord>(mut ranges: Vec<(Range<u64>, usize)>, rank: fn(u64, usize) -> R) -> Spans {
        ranges.sort_unstable_by_key(|(range, _)| range.start);
        let mut steps = Vec::with_capacity(ranges.len());
        let (mut ahead, mut open) = (ranges.into_iter().peekable(), BinaryHeap::new());
        loop {
            let start = ahead.peek().map(|(range, _)| range.start);
            let end = open.peek().map(|&(_, end, _)| end);
            let Some(address) = start.into_iter().chain(end).min() else { return Spans(steps) };
            while let Some((range, value)) = ahead.next_if(|(range, _)| range.start == address) {
                open.push((rank(address, value), range.end, value));
            }
            while open.peek().is_some_and(|&(_, end, _)| end <= address) {
                open.pop();
            }
            steps.push((address, open.peek().map(|&(_, _, value)| value)));
        }
    }

    pub(crate) fn at(&self, address: u64) -> Option<usize> {
        self.0[..self.0.partition_point(|&(start, _)| start <= address)].last()?.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps() {
        let ranges = vec![(1..8, 1), (2..4, 2), (2..4, 3), (6..7, 0), (5..5, 9)];
        let shown = |spans: Spans| {
            let digit = |address| spans.at(address).map_or("-".into(), |it| it.to_string());
            (0..9).map(digit).collect::<String>()
        };
        assert_eq!(shown(Spans::of_copies(ranges.clone())), "-1221101-");
        assert_eq!(shown(Spans::of_tree(ranges)), "-1331111-");
    }
}
