//! C's inside-out declarators, and the names in them.

use heatline_base::FxHashMap;

use super::{inner, keyword};
use crate::text::Text;
use crate::{Btf, Error, Kind, Type, TypeId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Anonymous bodies are left out.
    Brief,
    Readable,
    /// With the padding and the distinct names that a compiler needs.
    Compilable,
}

pub(super) struct Speller<'a> {
    pub(super) btf: &'a Btf,
    pub(super) style: Style,
    pub(super) text: Text,
    pub(super) guard: Guard,
    /// By id; 0 until known.
    pub(super) alignments: Vec<u8>,
    /// By id, which bearer of its name a type is; 0 until it is first written.
    ordinals: Vec<u32>,
    /// How often each name was given out, in C's two namespaces.
    tags: FxHashMap<&'a str, u32>,
    identifiers: FxHashMap<&'a str, u32>,
    /// The links of the declarators being written, the next one last.
    pending: Vec<Type<'a>>,
}

/// Bounds a walk. Sound BTF can still nest anonymous structs through pointers without end, or
/// share prototypes so that their text doubles at each level.
pub(super) struct Guard {
    depth: u32,
    steps_left: u64,
    pub(super) tripped: Option<Error>,
}

impl Guard {
    const DEEPEST: u32 = 512;

    fn new(steps: u64) -> Guard {
        Guard { depth: 0, steps_left: steps, tripped: None }
    }

    #[inline]
    pub(super) fn step(&mut self, id: TypeId) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        if self.steps_left == 0 {
            self.trip(Error::TooLarge(id));
        }
        self.steps_left > 0
    }

    /// If this allows it, [`Self::leave`] must follow.
    #[inline]
    pub(super) fn enter(&mut self, id: TypeId) -> bool {
        if self.depth == Guard::DEEPEST {
            self.trip(Error::TooDeep(id));
        }
        let may = self.step(id);
        self.depth += u32::from(may);
        may
    }

    #[inline]
    pub(super) fn leave(&mut self) {
        self.depth -= 1;
    }

    #[cold]
    pub(super) fn trip(&mut self, error: Error) {
        self.tripped.get_or_insert(error);
        self.steps_left = 0;
    }
}

impl<'a> Speller<'a> {
    pub(super) fn new(btf: &'a Btf, style: Style) -> Self {
        let mut speller = Speller {
            btf,
            style,
            text: Text::default(),
            guard: Guard::new(1 << 17),
            alignments: Vec::new(),
            ordinals: Vec::new(),
            tags: FxHashMap::default(),
            identifiers: FxHashMap::default(),
            pending: Vec::new(),
        };
        if style == Style::Compilable {
            speller.switch_to(btf);
        }
        speller
    }

    /// Goes on with another table. The names given out so far stay taken.
    pub(super) fn switch_to(&mut self, btf: &'a Btf) {
        let count = btf.id_count() as usize;
        self.btf = btf;
        self.guard = Guard::new((1 << 22) + 256 * count as u64);
        self.alignments = vec![0; count];
        self.ordinals = vec![0; count];
    }

    pub(super) fn define(&mut self, ty: Type<'a>) {
        match ty.kind() {
            Kind::Struct | Kind::Union => self.composite(ty, 0),
            Kind::Enum | Kind::Enum64 => self.enumeration(ty, 0),
            Kind::Function | Kind::Variable => self.declare(ty.target_id(), ty.name(), 0),
            // Old gcc describes this one as `void`.
            Kind::Typedef if ty.target_id() == TypeId::VOID && ty.name() == "__gnuc_va_list" => {
                self.text.put("typedef __builtin_va_list ");
                self.own_name(ty);
            }
            Kind::Typedef => {
                let start = self.text.put("typedef ").0.len();
                self.own_name(ty);
                let name = Text(self.text.0.split_off(start)).into_string();
                self.declare(ty.target_id(), &name, 0);
            }
            _ => self.declare(ty.id(), "", 0),
        }
    }

    pub(super) fn declare(&mut self, id: TypeId, name: &str, indent: usize) {
        if !self.guard.enter(id) {
            self.text.put("…");
            return;
        }
        let floor = self.pending.len();
        let mut ty = self.btf.type_at(id);
        while ty.kind().is_qualifier()
            || matches!(ty.kind(), Kind::Pointer | Kind::Array | Kind::Prototype)
        {
            self.pending.push(ty);
            ty = inner(ty);
        }
        self.leading_qualifiers(floor);
        self.specifier(ty, indent);
        self.declarator(floor, name, indent, true);
        self.guard.leave();
    }

    fn specifier(&mut self, ty: Type<'a>, indent: usize) {
        match ty.kind() {
            Kind::Void => _ = self.text.put("void"),
            Kind::Typedef => self.own_name(ty),
            Kind::Struct | Kind::Union | Kind::Enum | Kind::Enum64 if ty.is_anonymous() => {
                match self.style {
                    Style::Brief => _ = self.text.put(keyword(ty)).put(" {...}"),
                    _ if ty.kind().is_enum() => self.enumeration(ty, indent),
                    _ => self.composite(ty, indent),
                }
            }
            Kind::Struct | Kind::Union | Kind::Enum | Kind::Enum64 | Kind::Forward => self.tag(ty),
            _ => _ = self.text.string(self.btf, ty.name_offset()),
        }
    }

    /// Writes the pending links above `floor`, around `name`.
    fn declarator(&mut self, floor: usize, name: &str, indent: usize, mut needs_space: bool) {
        while let Some(link) = self.next_link(floor, |_| true) {
            match link.kind() {
                Kind::Pointer => _ = self.text.put(if needs_space { " *" } else { "*" }),
                Kind::Array | Kind::Prototype => {
                    return self.suffixed(link, floor, name, indent, needs_space);
                }
                Kind::TypeTag => {
                    self.leading_qualifiers(floor);
                    let (open, close) =
                        if link.flag() { ("", "") } else { ("btf_type_tag(\"", "\")") };
                    self.text
                        .put(" __attribute__((")
                        .put(open)
                        .put(link.name())
                        .put(close)
                        .put("))");
                }
                kind => _ = self.text.put(" ").put(qualifier(kind)),
            }
            needs_space = link.kind() != Kind::Pointer;
        }
        if needs_space && !name.is_empty() {
            self.text.put(" ");
        }
        self.text.put(name);
    }

    /// `[n]` and `(parameters)` bind more tightly than the links that are left.
    fn suffixed(
        &mut self,
        link: Type<'a>,
        floor: usize,
        name: &str,
        indent: usize,
        needs_space: bool,
    ) {
        // gcc qualifies an array as well as its elements, and a function that does not return.
        while self.next_link(floor, Kind::is_qualifier).is_some() {}
        let array = link.array();
        match self.pending[floor..].last().map(|next| next.kind()) {
            None => self.declarator(floor, name, indent, needs_space),
            Some(next) => {
                let is_grouped = array.is_none() || next != Kind::Array;
                if array.is_none() || (needs_space && !name.is_empty()) {
                    self.text.put(" ");
                }
                self.text.put(if is_grouped { "(" } else { "" });
                self.declarator(floor, name, indent, false);
                self.text.put(if is_grouped { ")" } else { "" });
            }
        }
        match array {
            Some(array) => _ = self.text.put("[").number(array.length).put("]"),
            None => self.parameters(link, indent),
        }
    }

    fn parameters(&mut self, prototype: Type<'a>, indent: usize) {
        let count = prototype.parameters().len();
        self.text.put(if count == 0 { "(void" } else { "(" });
        for (index, parameter) in prototype.parameters().enumerate() {
            if index > 0 {
                self.text.put(", ");
            }
            if parameter.ty == TypeId::VOID && index + 1 == count {
                self.text.put(if count == 1 { "void" } else { "..." });
            } else {
                self.declare(parameter.ty, parameter.name, indent);
            }
        }
        self.text.put(")");
    }

    fn leading_qualifiers(&mut self, floor: usize) {
        while let Some(link) = self.next_link(floor, |kind| !qualifier(kind).is_empty()) {
            self.text.put(qualifier(link.kind())).put(" ");
        }
    }

    #[inline]
    fn next_link(&mut self, floor: usize, wanted: impl Fn(Kind) -> bool) -> Option<Type<'a>> {
        let is_ours = self.pending.len() > floor;
        self.pending.pop_if(|link| is_ours && wanted(link.kind()))
    }

    /// `struct name`, or the keyword alone.
    pub(super) fn tag(&mut self, ty: Type<'a>) {
        self.text.put(keyword(ty));
        if !ty.is_anonymous() {
            self.text.put(" ");
            self.own_name(ty);
        }
    }

    /// The kernel has distinct types of one name. Later ones get `___2` and so on, which CO-RE
    /// ignores.
    fn own_name(&mut self, ty: Type<'a>) {
        self.text.string(self.btf, ty.name_offset());
        let Some(ordinal) = self.ordinals.get_mut(ty.id().index()) else { return };
        if *ordinal == 0 {
            let name = ty.name();
            *ordinal = match ty.kind() {
                Kind::Forward => 1,
                Kind::Enum | Kind::Enum64 if ty.enumerators().len() == 0 => 1,
                Kind::Typedef => take_name(&mut self.identifiers, name),
                _ => take_name(&mut self.tags, name),
            };
        }
        self.text.ordinal(*ordinal);
    }

    pub(super) fn enumerator_name(&mut self, name: &'a str) {
        self.text.put(name);
        if self.style == Style::Compilable {
            self.text.ordinal(take_name(&mut self.identifiers, name));
        }
    }
}

impl Text {
    #[inline]
    fn ordinal(&mut self, ordinal: u32) {
        if ordinal > 1 {
            self.put("___").number(ordinal);
        }
    }
}

fn take_name<'a>(namespace: &mut FxHashMap<&'a str, u32>, name: &'a str) -> u32 {
    *namespace.entry(name).and_modify(|count| *count += 1).or_insert(1)
}

fn qualifier(kind: Kind) -> &'static str {
    match kind {
        Kind::Const => "const",
        Kind::Volatile => "volatile",
        Kind::Restrict => "restrict",
        _ => "",
    }
}
