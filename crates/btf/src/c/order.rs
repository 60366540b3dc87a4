//! Puts definitions in an order that a C compiler accepts.
//!
//! Each root takes two walks. The first lists what must be complete before it: whatever it holds
//! by value. The second writes that list, and ahead of each entry the forward declarations and
//! typedefs that the entry only mentions.

use super::declarator::{Speller, Style};
use super::inner;
use crate::{Btf, Error, Kind, Type, TypeId};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Untouched,
    Underway,
    Done,
}

#[derive(Clone, Copy, Default)]
struct State {
    listing: Progress,
    writing: Progress,
    is_announced: bool,
    is_referenced: bool,
}

pub(super) struct Definitions<'a> {
    pub(super) speller: Speller<'a>,
    states: Vec<State>,
    listed: Vec<Type<'a>>,
}

impl<'a> Definitions<'a> {
    pub(super) fn new(btf: &'a Btf) -> Self {
        let speller = Speller::new(btf, Style::Compilable);
        Definitions { speller, states: initial_states(btf), listed: Vec::new() }
    }

    pub(super) fn switch_to(&mut self, btf: &'a Btf) {
        self.speller.switch_to(btf);
        self.states = initial_states(btf);
    }

    /// Writes `root` after all that it needs, unless that was done.
    pub(super) fn add(&mut self, root: TypeId) {
        self.list(root, false);
        let mut listed = std::mem::take(&mut self.listed);
        listed.drain(..).for_each(|ty| self.write(ty.id(), None));
        self.listed = listed;
    }

    /// Like [`Self::add`], for a type that is wanted for itself.
    pub(super) fn add_chosen(&mut self, root: Type<'a>) {
        if matches!(root.kind(), Kind::Function | Kind::Variable) {
            self.add(root.target_id());
            self.write(root.target_id(), Some(root.id()));
        } else {
            self.add(root.id());
        }
    }

    /// Whether a type is listed, or is only a pointer to, an array of or a qualifier on one that is.
    pub(super) fn is_settled(&self, mut id: TypeId) -> bool {
        while self.states[id.index()].listing != Progress::Done {
            let ty = self.speller.btf.type_at(id);
            if !ty.kind().is_qualifier() && !matches!(ty.kind(), Kind::Pointer | Kind::Array) {
                return false;
            }
            id = inner(ty).id();
        }
        true
    }

    /// Marks an anonymous enum to be defined on its own, for the sake of its constants.
    pub(super) fn detach(&mut self, id: TypeId) {
        self.states[id.index()].is_referenced = false;
    }

    /// Returns whether a typedef of this type is to be listed even behind a pointer.
    #[inline]
    fn list(&mut self, id: TypeId, behind_pointer: bool) -> bool {
        if self.states[id.index()].listing == Progress::Done || !self.speller.guard.enter(id) {
            return true;
        }
        let is_firm = self.list_anew(self.speller.btf.type_at(id), behind_pointer);
        self.speller.guard.leave();
        is_firm
    }

    fn list_anew(&mut self, ty: Type<'a>, behind_pointer: bool) -> bool {
        let index = ty.id().index();
        let (is_firm, is_listed) = match ty.kind() {
            Kind::Pointer => (self.list(ty.target_id(), true), false),
            Kind::Array => return self.list(inner(ty).id(), false),
            Kind::Struct | Kind::Union if behind_pointer && !ty.is_anonymous() => return false,
            Kind::Struct | Kind::Union => {
                if self.states[index].listing == Progress::Underway {
                    self.speller.guard.trip(Error::Cycle(ty.id()));
                }
                self.states[index].listing = Progress::Underway;
                ty.for_each_reference(|member| _ = self.list(member, false));
                (true, !ty.is_anonymous())
            }
            // An anonymous enum that something uses is defined in that place.
            Kind::Enum | Kind::Enum64 | Kind::Forward => {
                (true, !ty.is_anonymous() || !self.states[index].is_referenced)
            }
            Kind::Typedef if !self.list(ty.target_id(), behind_pointer) && behind_pointer => {
                return false;
            }
            Kind::Typedef => (true, true),
            kind if kind.is_qualifier() || kind == Kind::Prototype => {
                let mut is_firm = false;
                ty.for_each_reference(|part| is_firm |= self.list(part, behind_pointer));
                return is_firm;
            }
            _ => (false, false),
        };
        self.listed.extend(is_listed.then_some(ty));
        self.states[index].listing = Progress::Done;
        is_firm
    }

    /// With a `user`, writes only what lets that definition mention the type.
    #[inline]
    fn write(&mut self, id: TypeId, user: Option<TypeId>) {
        if self.states[id.index()].writing != Progress::Done && self.speller.guard.enter(id) {
            self.write_anew(self.speller.btf.type_at(id), user);
            self.speller.guard.leave();
        }
    }

    fn write_anew(&mut self, ty: Type<'a>, user: Option<TypeId>) {
        let (id, kind) = (ty.id(), ty.kind());
        let is_underway = self.states[id.index()].writing == Progress::Underway;
        match kind {
            Kind::Struct | Kind::Union if ty.is_anonymous() && is_underway => return,
            Kind::Struct | Kind::Union if ty.is_anonymous() => {
                self.states[id.index()].writing = Progress::Underway;
                ty.for_each_reference(|member| self.write(member, user));
                self.states[id.index()].writing = Progress::Untouched;
                return;
            }
            Kind::Struct | Kind::Union if user == Some(id) => return,
            Kind::Struct | Kind::Union if user.is_some() => return self.announce(ty),
            Kind::Struct | Kind::Union => {
                self.states[id.index()].writing = Progress::Underway;
                ty.for_each_reference(|member| self.write(member, Some(id)));
                self.define(ty);
            }
            Kind::Typedef => {
                if !is_underway {
                    self.states[id.index()].writing = Progress::Underway;
                    self.write(ty.target_id(), Some(id));
                }
                self.announce(ty);
            }
            Kind::Enum | Kind::Enum64 if user.is_none() => self.define(ty),
            Kind::Forward => self.define(ty),
            Kind::Int => self.supply_builtin(ty.name()),
            Kind::Array => return self.write(inner(ty).id(), user),
            _ if kind.is_qualifier() || matches!(kind, Kind::Pointer | Kind::Prototype) => {
                return ty.for_each_reference(|part| self.write(part, user));
            }
            _ => {}
        }
        self.states[id.index()].writing = Progress::Done;
    }

    /// Makes a name usable: a typedef's by defining it, a struct's by declaring it.
    fn announce(&mut self, ty: Type<'a>) {
        if std::mem::replace(&mut self.states[ty.id().index()].is_announced, true) {
            return;
        }
        if ty.kind() != Kind::Typedef {
            self.speller.tag(ty);
            self.speller.text.put(";\n\n");
        } else if ty.name() != "__builtin_va_list" {
            self.define(ty);
        }
    }

    fn define(&mut self, ty: Type<'a>) {
        self.speller.define(ty);
        self.speller.text.put(";\n\n");
    }

    /// gcc has these built in for Arm, and clang does not.
    fn supply_builtin(&mut self, name: &str) {
        let stand_in = match name {
            "__Poly8_t" => "char",
            "__Poly16_t" => "short",
            "__Poly64_t" => "long long",
            "__Poly128_t" => "__int128",
            _ => return,
        };
        self.speller.text.put("typedef unsigned ").put(stand_in).put(" ").put(name).put(";\n\n");
    }
}

fn initial_states(btf: &Btf) -> Vec<State> {
    let mut states = vec![State::default(); btf.id_count() as usize];
    for ty in btf.types() {
        ty.for_each_reference(|id| states[id.index()].is_referenced = true);
    }
    states[0] = State { listing: Progress::Done, writing: Progress::Done, ..State::default() };
    states
}
