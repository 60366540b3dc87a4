//! The objects at known addresses: variables on the stack, and globals.

use std::ops::Range;

use heatline_base::FxHashMap;
use heatline_disasm::lift::{Convention, Register};
use heatline_type_graph::{Base, Location, Variable};

use crate::resolve::Content;
use crate::shapes::{Class, Shapes};
use crate::solver::Solver;
use crate::state::State;
use crate::value::{Address, Extent, Offset, Pointer};
use crate::{Space, Unknown};

/// How much is taken to be written through a stack address whose object is not known.
const ASSUMED_SIZE: i64 = 32;

/// Where on the stack a variable, or what it points to, lies over some range of code.
struct Home<'a> {
    variable: &'a Variable,
    base: Base,
    offset: i64,
    size: i64,
    kind: HomeKind,
}

#[derive(Clone, Copy)]
enum HomeKind {
    Variable,
    /// The variable is this pointer to the place.
    Target(Pointer),
    /// The place holds a pointer to the variable.
    Reference,
}

/// The homes that cover one address, by index, each with its start.
type Covering = Vec<(usize, i64)>;

#[derive(Default)]
pub(crate) struct Frame<'a> {
    homes: Vec<Home<'a>>,
    /// By code address and frame offset.
    found: FxHashMap<(u64, i64), Result<Found, Unknown>>,
    /// What a callee may write, because its address was passed or stored.
    pub(crate) escaped: Vec<Range<i64>>,
    /// By the step that calls, the objects that the callee is given, each with its offset.
    pub(crate) passed: FxHashMap<usize, Vec<(i64, Pointer)>>,
}

#[derive(Clone, Copy)]
struct Found {
    home: usize,
    start: i64,
}

impl<'a> Frame<'a> {
    pub(crate) fn new(
        shapes: &mut Shapes<'_>,
        variables: &'a [Variable],
        convention: &Convention,
    ) -> Self {
        let is_stack = |base| match base {
            Base::Frame => true,
            Base::Register(register) => [convention.stack_pointer, convention.frame_pointer]
                .map(u16::from)
                .contains(&register),
        };
        let home = |variable: &'a Variable| {
            let (base, offset, size, kind) = match variable.location {
                Location::Memory(base, offset) => {
                    let piece = variable.piece.as_ref().map(|piece| piece.end - piece.start);
                    (base, offset, piece.or(shapes.types.size(variable.ty))?, HomeKind::Variable)
                }
                Location::Indirect(base, offset) => (base, offset, 8, HomeKind::Reference),
                Location::Value(base, offset) if is_stack(base) => {
                    let Content::Pointer(target) = shapes.declared(variable) else { return None };
                    let shape = Some(&shapes[target.shape]).filter(|it| it.class > Class::Byte)?;
                    (base, offset, shape.size, HomeKind::Target(target))
                }
                Location::Value(..) | Location::Indexed { .. } => return None,
            };
            (size > 0).then_some(Home { variable, base, offset, size: size.try_into().ok()?, kind })
        };
        Frame { homes: variables.iter().filter_map(home).collect(), ..Frame::default() }
    }

    fn covering(&self, state: &State, code: u64, offset: i64) -> Covering {
        let covers = |(index, home): (usize, &Home<'_>)| {
            home.variable.code.contains(&code).then_some(())?;
            let base = match home.base {
                Base::Frame => 0,
                Base::Register(register) => {
                    state.get(Register::try_from(register).ok()?)?.within(Space::Frame)?
                }
            };
            let start = base.wrapping_add(home.offset);
            (0..home.size).contains(&offset.wrapping_sub(start)).then_some((index, start))
        };
        self.homes.iter().enumerate().filter_map(covers).collect()
    }
}

impl Solver<'_, '_> {
    /// The object at an address, for the instruction at `code`.
    pub(crate) fn object(
        &mut self,
        state: &State,
        code: u64,
        address: Address,
    ) -> Result<Pointer, Unknown> {
        let declared = match address.space {
            Space::Frame => self
                .home(state, code, address.offset.start)
                .and_then(|found| self.within_home(found, address.offset)),
            space => match self.global(space, address.offset.start) {
                Some(global) => self.shapes.within_global(&global, address.offset),
                None => Err(Unknown::NoGlobal),
            },
        };
        let filled = || {
            let object =
                state.object(address.offset.start).filter(|_| address.space == Space::Frame)?;
            Some(Pointer {
                offset: object.offset.plus(Offset { start: 0, ..address.offset }),
                ..object
            })
        };
        let seen = address.seen().filter(|&seen| self.shapes.resolve(seen, 1).is_ok());
        match (declared, seen.or_else(filled)) {
            // Storage that is declared as bytes is better known by what is kept in it.
            (Ok(declared), Some(seen)) if self.shapes[declared.shape].class == Class::Byte => {
                Ok(self.shapes.prefer(declared, seen))
            }
            (Err(_), Some(seen)) => Ok(seen),
            (declared, _) => declared,
        }
    }

    /// What the variables at a frame offset are declared to hold.
    pub(crate) fn frame_content(
        &mut self,
        state: &State,
        code: u64,
        address: Address,
        size: u16,
    ) -> Content {
        let home = self.home(state, code, address.offset.start);
        if let Ok(Found { home, start }) = home
            && let Home { variable, kind, size: whole, .. } = self.frame.homes[home]
            && (Offset::exact(start), whole) == (address.offset, size.into())
        {
            match kind {
                HomeKind::Variable => return self.shapes.declared(variable),
                HomeKind::Reference => {
                    let object =
                        self.shapes.within(variable.ty, variable.name.as_ref(), Offset::default());
                    return object.map_or(Content::UNKNOWN, Content::Pointer);
                }
                HomeKind::Target(_) => {}
            }
        }
        let object = self.object(state, code, address);
        object.map_or(Content::UNKNOWN, |object| self.shapes.content(object, size))
    }

    /// The bytes of the frame that can be reached from an address in it.
    pub(crate) fn reach(&mut self, state: &State, code: u64, address: Address) -> Range<i64> {
        let start = address.offset.start;
        let declared = self
            .home(state, code, start)
            .ok()
            .filter(|found| self.frame.homes[found.home].variable.piece.is_none());
        let (start, size) = match (declared, address.seen()) {
            (Some(found), _) => (found.start, self.frame.homes[found.home].size),
            (None, Some(seen)) => {
                (start.wrapping_sub(seen.offset.start), self.shapes[seen.shape].size.cast_signed())
            }
            (None, None) => (start, ASSUMED_SIZE),
        };
        start..start.saturating_add(size.max(0))
    }

    fn within_home(&mut self, found: Found, offset: Offset) -> Result<Pointer, Unknown> {
        let Home { variable, kind, .. } = self.frame.homes[found.home];
        let offset = offset.moved(found.start.wrapping_neg());
        match kind {
            HomeKind::Variable => {
                let piece = variable.piece.as_ref().map_or(0, |piece| piece.start.cast_signed());
                self.shapes.within(variable.ty, variable.name.as_ref(), offset.moved(piece))
            }
            HomeKind::Target(target) if target.extent == Extent::Table => Err(Unknown::Temporary),
            HomeKind::Target(target) => Ok(Pointer { offset, ..target }),
            HomeKind::Reference => Err(Unknown::Temporary),
        }
    }

    fn home(&mut self, state: &State, code: u64, offset: i64) -> Result<Found, Unknown> {
        if let Some(&known) = self.frame.found.get(&(code, offset)) {
            return known;
        }
        let covering = self.frame.covering(state, code, offset);
        let found = self.outermost(covering, offset);
        self.frame.found.insert((code, offset), found);
        found
    }

    /// The largest of the objects at an address, if it holds the others. Compilers give the slot
    /// of a dead variable to another while both are still in scope.
    fn outermost(&mut self, covering: Covering, offset: i64) -> Result<Found, Unknown> {
        let mut all: Vec<_> =
            covering.into_iter().map(|(home, start)| Found { home, start }).collect();
        let homes = &self.frame.homes;
        all.sort_by_key(|found| {
            let home = &homes[found.home];
            (std::cmp::Reverse(home.size), !matches!(home.kind, HomeKind::Variable))
        });
        let (&largest, others) = all.split_first().ok_or(Unknown::Temporary)?;
        // A word that several variables claim is one value under several names.
        if homes[largest.home].size <= 8 {
            return Ok(largest);
        }
        let at = Offset::exact(offset);
        let outer = self.within_home(largest, at)?;
        for &other in others {
            let Home { variable, size, .. } = self.frame.homes[other.home];
            let is_copy = variable.piece.is_some() || size <= 8;
            let is_storage = self.shapes[outer.shape].class == Class::Byte;
            if let Ok(inner) = self.within_home(other, at)
                && !(is_copy || is_storage || self.shapes.holds(outer, inner))
            {
                return Err(Unknown::SharedSlot);
            }
        }
        Ok(largest)
    }
}
