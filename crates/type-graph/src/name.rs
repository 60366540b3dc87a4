//! Types as their language spells them.

use crate::{Encoding, Kind, Language, MAX_DEPTH, Pointer, Type, TypeGraph, TypeId};

impl dyn TypeGraph + '_ {
    /// `struct rq *`, `std::string`, `[u8; 4]`.
    pub fn name(&self, id: TypeId) -> String {
        self.declare(id, String::new(), &mut { 4 * MAX_DEPTH })
    }

    /// The name of what a typedef stands for, unless only the typedef has one.
    pub fn plain_name(&self, mut id: TypeId) -> String {
        let mut last_alias = None;
        for _ in 0..MAX_DEPTH {
            let ty = self.get(id);
            match ty.kind {
                Kind::Alias(inner) => (last_alias, id) = (Some(id), inner),
                Kind::Qualified { inner, .. } => id = inner,
                Kind::Record(_) | Kind::Scalar { .. } if ty.name.is_none() => {
                    return self.name(last_alias.unwrap_or(id));
                }
                _ => break,
            }
        }
        self.name(id)
    }

    fn unqualified(&self, id: TypeId) -> &Kind {
        let chain = std::iter::successors(Some(&self.get(id).kind), |kind| match kind {
            Kind::Qualified { inner, .. } => Some(&self.get(*inner).kind),
            _ => None,
        });
        chain.take(MAX_DEPTH).last().unwrap_or(&Kind::Unknown)
    }

    /// C's declarators read from the inside out, so `inner` grows as the type is unwrapped.
    fn declare(&self, id: TypeId, inner: String, fuel: &mut usize) -> String {
        let Some(left) = fuel.checked_sub(1) else { return "…".to_owned() };
        *fuel = left;
        let ty = self.get(id);
        let grouped = |inner: String| {
            if inner.starts_with(['*', '&']) { format!("({inner})") } else { inner }
        };
        match &ty.kind {
            Kind::Pointer { target, style, .. } if ty.name.is_none() => {
                let sign = match style {
                    Pointer::Raw => "*",
                    Pointer::Reference => "&",
                    Pointer::RvalueReference => "&&",
                };
                self.declare(*target, format!("{sign}{inner}"), fuel)
            }
            Kind::Array { element, count } => {
                let count = count.map(|count| count.to_string()).unwrap_or_default();
                if ty.language == Language::Rust {
                    let element = self.declare(*element, String::new(), fuel);
                    return join(format!("[{element}; {count}]"), &inner);
                }
                self.declare(*element, format!("{}[{count}]", grouped(inner)), fuel)
            }
            Kind::Qualified { qualifier, inner: target } => match *self.unqualified(*target) {
                _ if qualifier.is_empty() => self.declare(*target, inner, fuel),
                Kind::Array { .. } => self.declare(*target, inner, fuel),
                Kind::Pointer { .. } => {
                    self.declare(*target, join((*qualifier).to_owned(), &inner), fuel)
                }
                _ => format!("{qualifier} {}", self.declare(*target, inner, fuel)),
            },
            Kind::Function(signature) => {
                let mut list: Vec<_> = (signature.parameters.iter().take(MAX_DEPTH))
                    .map(|&parameter| self.declare(parameter, String::new(), fuel))
                    .collect();
                list.extend(signature.variadic.then(|| "...".to_owned()));
                let list = if list.is_empty() { "void".to_owned() } else { list.join(", ") };
                let inner = format!("{}({list})", grouped(inner));
                match signature.returns {
                    Some(returns) => self.declare(returns, inner, fuel),
                    None => join("void".to_owned(), &inner),
                }
            }
            _ => join(specifier(ty), &inner),
        }
    }
}

fn specifier(ty: &Type) -> String {
    let keyword = match &ty.kind {
        Kind::Void => return "void".to_owned(),
        Kind::Record(record) => Some(record.kind.keyword()),
        Kind::Declaration(kind) => Some(kind.keyword()),
        Kind::Scalar { encoding: Encoding::Enumeration, .. } => Some("enum"),
        _ => None,
    };
    match (keyword, &ty.name) {
        (Some(keyword), Some(name)) if ty.language == Language::C => format!("{keyword} {name}"),
        (_, Some(name)) => name.clone(),
        (Some(keyword), None) => format!("{keyword} {{...}}"),
        (None, None) => "?".to_owned(),
    }
}

fn join(mut specifier: String, declarator: &str) -> String {
    if !declarator.is_empty() && !declarator.starts_with('[') {
        specifier.push(' ');
    }
    specifier + declarator
}
