//! One type's entry as a [`Type`]. The types that it refers to stay ids.

use gimli::{AttributeValue, Endianity, Operation, Reader as _};
use heatline_type_graph::{
    Encoding, Kind, Language, MAX_DEPTH, Member, Pointer, Record, RecordKind, Role, Signature,
    Type, TypeId,
};

use super::DwarfTypes;
use super::entry::Entry;
use super::units::{NOWHERE, VOID};

impl<'a> DwarfTypes<'a> {
    pub(super) fn lower(&self, id: TypeId) -> Option<Type> {
        if id == VOID {
            return Some(Type::VOID.clone());
        }
        let entry = (id != NOWHERE).then(|| self.entry(id))??;
        let language = entry.unit.language;
        let (inner, size) = (self.type_of(&entry), entry.number(gimli::DW_AT_byte_size));
        let qualified = |qualifier| Kind::Qualified { qualifier, inner };
        let pointer = |style| {
            let size = size.unwrap_or(entry.unit.unit.address_size().into());
            Kind::Pointer { target: inner, size, style }
        };
        let kind = match entry.tag() {
            _ if entry.value(gimli::DW_AT_signature).is_some() => {
                let inner = self.reference(&entry, gimli::DW_AT_signature)?;
                Kind::Qualified { qualifier: "", inner }
            }
            gimli::DW_TAG_base_type => {
                let is_float = matches!(
                    entry.value(gimli::DW_AT_encoding),
                    Some(AttributeValue::Encoding(
                        gimli::DW_ATE_float | gimli::DW_ATE_complex_float
                    ))
                );
                Kind::Scalar {
                    size: size?,
                    encoding: if is_float { Encoding::Float } else { Encoding::Integer },
                }
            }
            gimli::DW_TAG_enumeration_type => {
                Kind::Scalar { size: self.stated_size(&entry)?, encoding: Encoding::Enumeration }
            }
            gimli::DW_TAG_ptr_to_member_type | gimli::DW_TAG_unspecified_type => {
                let is_method =
                    self.entry(inner).is_some_and(|it| it.tag() == gimli::DW_TAG_subroutine_type);
                Kind::Scalar { size: if is_method { 16 } else { 8 }, encoding: Encoding::Integer }
            }
            gimli::DW_TAG_pointer_type => {
                let is_reference = entry.name_bytes().is_some_and(|name| name.starts_with(b"&"));
                pointer(if is_reference { Pointer::Reference } else { Pointer::Raw })
            }
            gimli::DW_TAG_reference_type => pointer(Pointer::Reference),
            gimli::DW_TAG_rvalue_reference_type => pointer(Pointer::RvalueReference),
            gimli::DW_TAG_typedef | gimli::DW_TAG_template_alias => Kind::Alias(inner),
            gimli::DW_TAG_const_type => qualified("const"),
            gimli::DW_TAG_volatile_type => qualified("volatile"),
            gimli::DW_TAG_atomic_type => qualified("_Atomic"),
            gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_immutable_type
            | gimli::DW_TAG_packed_type
            | gimli::DW_TAG_shared_type => qualified(""),
            // Such an object is a descriptor, and the data is elsewhere.
            _ if entry.value(gimli::DW_AT_data_location).is_some() => return None,
            gimli::DW_TAG_array_type => self.array(&entry, inner)?,
            // A function value in Go points to a closure.
            gimli::DW_TAG_subroutine_type if language == Language::Go => {
                Kind::Pointer { target: VOID, size: size?, style: Pointer::Raw }
            }
            gimli::DW_TAG_subroutine_type => Kind::Function(self.signature(&entry)),
            gimli::DW_TAG_structure_type => self.record(&entry, RecordKind::Struct),
            gimli::DW_TAG_class_type => self.record(&entry, RecordKind::Class),
            gimli::DW_TAG_union_type => self.record(&entry, RecordKind::Union),
            _ => return None,
        };
        Some(Type { name: self.qualified_name(entry), language, kind })
    }

    /// An entry's own size, or else that of its type.
    fn stated_size(&self, entry: &Entry<'_, 'a>) -> Option<u64> {
        let types = std::iter::successors(Some(entry.clone()), |it| {
            self.entry(self.reference(it, gimli::DW_AT_type)?)
        });
        types.take(MAX_DEPTH).find_map(|it| it.number(gimli::DW_AT_byte_size))
    }

    /// A reference that leads nowhere is an unknown type, where no reference at all is `void`.
    pub(super) fn type_of(&self, entry: &Entry<'_, 'a>) -> TypeId {
        let absent = if entry.value(gimli::DW_AT_type).is_some() { NOWHERE } else { VOID };
        self.reference(entry, gimli::DW_AT_type).unwrap_or(absent)
    }

    pub(super) fn qualified_name(&self, entry: Entry<'_, 'a>) -> Option<String> {
        // A definition outside its class is named where it is declared.
        let declared = self.with_origins(entry).last()?;
        let mut parts = vec![declared.name()?];
        if declared.tag() != gimli::DW_TAG_base_type {
            for scope in declared.unit.scopes_around(declared.raw.offset.0).take(MAX_DEPTH) {
                let is_namespace = scope.tag() == gimli::DW_TAG_namespace;
                // A class that a type unit describes is a nameless stub everywhere else.
                let described = self.reference(&scope, gimli::DW_AT_signature);
                let scope = described.and_then(|id| self.entry(id)).unwrap_or(scope);
                // clang describes the types of an inlined function within a nameless stub of it.
                let is_function = scope.tag() == gimli::DW_TAG_subprogram;
                let name = self.with_origins(scope).find_map(|it| it.name());
                if is_function && name.is_none() {
                    continue;
                }
                parts.push(name.unwrap_or(
                    if is_namespace { "(anonymous namespace)" } else { "{...}" }.into(),
                ));
            }
        }
        parts.reverse();
        Some(parts.join("::"))
    }

    /// Each inner dimension becomes a type of its own, under the id of its subrange.
    fn array(&self, entry: &Entry<'_, 'a>, element: TypeId) -> Option<Kind> {
        let count = |subrange: &Entry<'_, 'a>| {
            let first = match subrange.value(gimli::DW_AT_lower_bound) {
                Some(AttributeValue::Sdata(first)) => first.cast_unsigned(),
                Some(first) => first.udata_value()?,
                None => entry.unit.first_index,
            };
            let last = subrange.number(gimli::DW_AT_upper_bound);
            let bounded = last.map(|last| last.wrapping_sub(first).wrapping_add(1));
            subrange.number(gimli::DW_AT_count).or(bounded)
        };
        let subranges = entry.children().filter(|it| it.tag() == gimli::DW_TAG_subrange_type);
        let mut subranges: Vec<_> = subranges.collect();
        // The graph's elements lie back to back.
        let strides = [gimli::DW_AT_byte_stride, gimli::DW_AT_bit_stride];
        let is_spaced = |it: &Entry<'_, 'a>| strides.iter().any(|&name| it.value(name).is_some());
        if is_spaced(entry) || subranges.iter().any(is_spaced) {
            return None;
        }
        if entry.value(gimli::DW_AT_ordering)
            == Some(AttributeValue::Ordering(gimli::DW_ORD_col_major))
        {
            subranges.reverse();
        }
        let (outermost, inner) = subranges.split_first()?;
        let element = inner.iter().rev().fold(element, |element, subrange| {
            let kind = Kind::Array { element, count: count(subrange) };
            self.types.get_or_init(subrange.id(), || Type {
                name: None,
                language: entry.unit.language,
                kind,
            });
            subrange.id()
        });
        Some(Kind::Array { element, count: count(outermost) })
    }

    /// The type of a variable or of a function's result, which an origin may hold.
    pub(super) fn result_type(&self, entry: &Entry<'_, 'a>) -> Option<TypeId> {
        self.with_origins(entry.clone()).find_map(|it| self.reference(&it, gimli::DW_AT_type))
    }

    pub(super) fn signature(&self, entry: &Entry<'_, 'a>) -> Signature {
        let mut signature = Signature { returns: self.result_type(entry), ..Signature::default() };
        for child in entry.children() {
            match child.tag() {
                gimli::DW_TAG_formal_parameter => signature.parameters.push(self.type_of(&child)),
                gimli::DW_TAG_unspecified_parameters => signature.variadic = true,
                gimli::DW_TAG_template_type_parameter | gimli::DW_TAG_template_value_parameter => {}
                // The function's body, or a pack, after which no position is known.
                _ => break,
            }
        }
        signature
    }

    fn record(&self, entry: &Entry<'_, 'a>, kind: RecordKind) -> Kind {
        let size = entry.number(gimli::DW_AT_byte_size);
        let Some(size) = size.filter(|_| !entry.flag(gimli::DW_AT_declaration)) else {
            return Kind::Declaration(kind);
        };
        let mut record =
            Record { kind, size, align: entry.number(gimli::DW_AT_alignment), ..Record::default() };
        for child in entry.children() {
            match child.tag() {
                gimli::DW_TAG_member => record.members.extend(self.member(&child, Role::Field)),
                gimli::DW_TAG_inheritance => record.members.extend(self.member(&child, Role::Base)),
                gimli::DW_TAG_template_type_parameter => {
                    record.parameters.push(self.type_of(&child))
                }
                gimli::DW_TAG_variant_part => {
                    record.kind = RecordKind::Variants;
                    for part in child.children() {
                        let variants = part.children().filter_map(|it| self.variant(&it));
                        let tag = self.member(&part, Role::Tag);
                        record
                            .members
                            .extend(tag.map(|tag| Member { name: Some("<tag>".into()), ..tag }));
                        record.members.extend(variants);
                    }
                }
                _ => {}
            }
        }
        // libstdc++ keeps a node's value in raw bytes, and its type in the template's argument.
        let is_storage = |name: &[u8]| {
            [&b"__aligned_membuf<"[..], b"__aligned_buffer<"].iter().any(|it| name.starts_with(it))
        };
        if let Some(&held) =
            record.parameters.first().filter(|_| entry.name_bytes().is_some_and(is_storage))
        {
            record.members = vec![Member::field("", held, 0)];
        }
        record.members.sort_by_key(|member| member.bit_offset);
        Kind::Record(record)
    }

    /// rustc numbers the states of a future, and gives their names to their types.
    fn variant(&self, entry: &Entry<'_, 'a>) -> Option<Member> {
        let member = self.member(entry, Role::Variant)?;
        let is_numbered = member.name.as_ref().is_some_and(|name| name.parse::<u32>().is_ok());
        let state = is_numbered.then(|| Some(self.entry(member.ty)?.name()?.into_owned()));
        Some(Member { name: state.flatten().or(member.name), ..member })
    }

    /// `None` for a static member, and for a virtual base, whose place varies.
    fn member(&self, entry: &Entry<'_, 'a>, role: Role) -> Option<Member> {
        let is_member = matches!(entry.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance);
        if !is_member || entry.flag(gimli::DW_AT_declaration) {
            return None;
        }
        let offset = match entry.value(gimli::DW_AT_data_member_location) {
            None => 0,
            Some(AttributeValue::Exprloc(expression)) => {
                match expression.operations(entry.unit.unit.encoding()).next() {
                    Ok(Some(Operation::PlusConstant { value })) => value,
                    _ => return None,
                }
            }
            Some(value) => value.udata_value()?,
        };
        let bit_size = entry.number(gimli::DW_AT_bit_size);
        // Before version 4, a bit-field is placed from the most significant bit of its integer.
        let from_top = entry.raw.attr(gimli::DW_AT_bit_offset).and_then(|it| it.sdata_value());
        let is_big_endian =
            gimli::Section::reader(&entry.unit.dwarf.debug_info).endian().is_big_endian();
        let within = match from_top.map(i64::cast_unsigned) {
            Some(from_top) if !is_big_endian => {
                let bits = self.stated_size(entry)?.wrapping_mul(8);
                bits.wrapping_sub(from_top).wrapping_sub(bit_size?)
            }
            from_top => from_top.or(entry.number(gimli::DW_AT_data_bit_offset)).unwrap_or(0),
        };
        // Rust's compiler writes the field `0` of a tuple as `__0`.
        let name = entry.name().map(|name| match name.strip_prefix("__") {
            Some(index)
                if entry.unit.language == Language::Rust && index.parse::<u32>().is_ok() =>
            {
                index.to_owned()
            }
            _ => name.into_owned(),
        });
        Some(Member {
            name,
            ty: self.type_of(entry),
            bit_offset: offset.checked_mul(8)?.wrapping_add(within),
            bit_size: bit_size.and_then(|bits| bits.try_into().ok()),
            role,
        })
    }
}
