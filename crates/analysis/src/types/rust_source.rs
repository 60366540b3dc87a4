//! Where Rust source declares a type, which its debug info does not say.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput};

/// syn recurses, so what it is given is kept small and shallow.
const MOST_DEPTH: usize = 24;
const MOST_TOKENS_IN_A_FIELD: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    /// The modules and functions around it within the file, and then its own name.
    pub(crate) path: Vec<String>,
    pub(crate) line: u32,
    /// Fields or variants, each with its line.
    pub(crate) members: Vec<(String, u32)>,
}

/// The structs, enums and unions of a file, those that are handed to macros included. A file with
/// an error in one item still gives the others.
pub(crate) fn items(text: &str) -> Vec<Item> {
    let mut items = Vec::new();
    if let Ok(tokens) = text.parse() {
        collect(tokens, &mut Vec::new(), 0, &mut items);
    }
    proc_macro2::extra::invalidate_current_thread_spans();
    items
}

fn collect(tokens: TokenStream, scope: &mut Vec<String>, depth: usize, items: &mut Vec<Item>) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut opening = None;
    for (index, token) in tokens.iter().enumerate() {
        match (token, tokens.get(index + 1)) {
            (TokenTree::Ident(keyword), Some(TokenTree::Ident(name))) => {
                match &*keyword.to_string() {
                    "mod" | "fn" => opening = Some(name.to_string()),
                    "struct" | "enum" | "union" => items.extend(item(&tokens[index..], scope)),
                    _ => {}
                }
            }
            (TokenTree::Group(group), _)
                if group.delimiter() == Delimiter::Brace && depth < MOST_DEPTH =>
            {
                let outer = scope.len();
                scope.extend(opening.take());
                collect(group.stream(), scope, depth + 1, items);
                scope.truncate(outer);
            }
            _ if ends_item(token) => opening = None,
            _ => {}
        }
    }
}

fn ends_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        TokenTree::Punct(mark) => mark.as_char() == ';',
        _ => false,
    }
}

fn is_modest(tokens: TokenStream, depth: usize) -> bool {
    let (mut run, mut angles) = (0, 0usize);
    tokens.into_iter().all(|token| {
        run += 1;
        match token {
            TokenTree::Group(group) => return depth < 6 && is_modest(group.stream(), depth + 1),
            TokenTree::Punct(mark) => match mark.as_char() {
                '<' => angles += 1,
                '>' => angles = angles.saturating_sub(1),
                ',' if angles == 0 => run = 0,
                // A line of documentation is an attribute.
                '#' if angles == 0 => run = 0,
                _ => {}
            },
            _ => {}
        }
        run < MOST_TOKENS_IN_A_FIELD
    })
}

fn item(tokens: &[TokenTree], scope: &[String]) -> Option<Item> {
    let end = tokens.iter().take(MOST_TOKENS_IN_A_FIELD).position(ends_item)?;
    let tokens: TokenStream = tokens[..=end].iter().cloned().collect();
    let parsed: DeriveInput = is_modest(tokens.clone(), 0).then(|| syn::parse2(tokens).ok())??;
    let line = |span: proc_macro2::Span| span.start().line as u32;
    let plain = |name: &syn::Ident| name.to_string().trim_start_matches("r#").to_owned();
    let field = |(index, field): (usize, &syn::Field)| match &field.ident {
        Some(name) => (plain(name), line(name.span())),
        None => (index.to_string(), line(field.ty.span())),
    };
    let members = match &parsed.data {
        Data::Struct(data) => data.fields.iter().enumerate().map(field).collect(),
        Data::Union(data) => data.fields.named.iter().enumerate().map(field).collect(),
        Data::Enum(data) => {
            data.variants.iter().map(|it| (plain(&it.ident), line(it.ident.span()))).collect()
        }
    };
    let path = scope.iter().cloned().chain([plain(&parsed.ident)]).collect();
    Some(Item { path, line: line(parsed.ident.span()), members })
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_that_only_looks_like_a_declaration_is_passed_over() {
        let text = "// struct Cart { no: u8 }\nconst S: &str = \"struct Cart { no: u8 }\";\nmod shop {\n  pub struct Cart<T>\n  where T: Copy {\n    /// Paid.\n    total: u64,\n    r#type: Vec<T>,\n  }\n  struct Broken { + }\n}\nstruct Id(\n  u32);";
        let found: Vec<_> = super::items(text)
            .into_iter()
            .map(|it| (it.path.join("::"), it.line, it.members))
            .collect();
        let cart =
            ("shop::Cart".to_owned(), 4, vec![("total".to_owned(), 7), ("type".to_owned(), 8)]);
        assert_eq!(found, [cart, ("Id".to_owned(), 12, vec![("0".to_owned(), 13)])]);
    }

    #[test]
    fn deep_nesting_is_refused() {
        let text = format!(
            "struct Deep {{ a: {}u8 }} {}{}",
            "&".repeat(100_000),
            "{".repeat(100_000),
            "}".repeat(100_000)
        );
        assert_eq!(super::items(&text), []);
    }
}
