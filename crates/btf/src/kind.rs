//! The kinds of type record.

macro_rules! kinds {
    ($($number:literal $kind:ident $label:literal $tail:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Kind {
            $($kind,)*
            /// Newer than this reader.
            Unknown,
        }

        impl Kind {
            #[inline]
            pub(crate) fn from_number(number: u32) -> Kind {
                match number {
                    $($number => Kind::$kind,)*
                    _ => Kind::Unknown,
                }
            }

            /// How many words follow the head: once, and for each member.
            #[inline]
            pub(crate) fn tail_words(self) -> Option<(usize, usize)> {
                match self {
                    $(Kind::$kind => $tail,)*
                    Kind::Unknown => None,
                }
            }

            /// The name that the format gives to the kind.
            pub fn label(self) -> &'static str {
                match self {
                    $(Kind::$kind => $label,)*
                    Kind::Unknown => "UNKNOWN",
                }
            }
        }
    };
}

kinds! {
    0 Void "UNKNOWN" None,
    1 Int "INT" Some((1, 0)),
    2 Pointer "PTR" Some((0, 0)),
    3 Array "ARRAY" Some((3, 0)),
    4 Struct "STRUCT" Some((0, 3)),
    5 Union "UNION" Some((0, 3)),
    6 Enum "ENUM" Some((0, 2)),
    7 Forward "FWD" Some((0, 0)),
    8 Typedef "TYPEDEF" Some((0, 0)),
    9 Volatile "VOLATILE" Some((0, 0)),
    10 Const "CONST" Some((0, 0)),
    11 Restrict "RESTRICT" Some((0, 0)),
    12 Function "FUNC" Some((0, 0)),
    13 Prototype "FUNC_PROTO" Some((0, 2)),
    14 Variable "VAR" Some((1, 0)),
    15 Section "DATASEC" Some((0, 3)),
    16 Float "FLOAT" Some((0, 0)),
    17 DeclTag "DECL_TAG" Some((1, 0)),
    18 TypeTag "TYPE_TAG" Some((0, 0)),
    19 Enum64 "ENUM64" Some((0, 3)),
}

impl Kind {
    #[inline]
    pub fn is_composite(self) -> bool {
        matches!(self, Kind::Struct | Kind::Union)
    }

    #[inline]
    pub fn is_enum(self) -> bool {
        matches!(self, Kind::Enum | Kind::Enum64)
    }

    #[inline]
    pub fn is_qualifier(self) -> bool {
        matches!(self, Kind::Const | Kind::Volatile | Kind::Restrict | Kind::TypeTag)
    }

    /// Whether the head's last word is a type id.
    #[inline]
    pub(crate) fn has_target(self) -> bool {
        use Kind::*;
        self.is_qualifier()
            || matches!(self, Pointer | Typedef | Function | Prototype | Variable | DeclTag)
    }
}
