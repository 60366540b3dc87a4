//! The long names of C++ and Rust functions: matching what a user types, and shortening them.

/// How well a name fits, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Exact,
    /// The same without parameters, template arguments or a clone's suffix.
    Plain,
    /// The end of a qualified name.
    Unqualified,
}

pub(crate) fn fit(name: &str, wanted: &str) -> Option<Fit> {
    if name == wanted {
        return Some(Fit::Exact);
    }
    let fit = |form: &str| match form.strip_suffix(wanted)? {
        "" => Some(Fit::Plain),
        // A C++ template's name starts with its return type.
        start if start.ends_with(' ') && name.contains(">(") => Some(Fit::Plain),
        start => start.ends_with([':', ' ', '.', '/']).then_some(Fit::Unqualified),
    };
    if !wanted.contains(['<', '(']) {
        return fit(&plain(heatline_bpf::plain_name(name).unwrap_or(name)));
    }
    let name = without_clone_suffix(name);
    let before_parameters = name.match_indices('(').map(|(at, _)| &name[..at]);
    let whole = [name, name.trim_end_matches(" const")];
    before_parameters.chain(whole).filter_map(fit).min()
}

/// Those of `candidates` that fit best.
pub(crate) fn best<T>(candidates: impl Iterator<Item = (T, Option<Fit>)>) -> Vec<T> {
    let fitting: Vec<_> =
        candidates.filter_map(|(candidate, fit)| Some((candidate, fit?))).collect();
    let best = fitting.iter().map(|&(_, fit)| fit).min();
    fitting
        .into_iter()
        .filter(|&(_, fit)| Some(fit) == best)
        .map(|(candidate, _)| candidate)
        .collect()
}

/// The function of which a compiler made this part or specialised copy.
pub fn without_clone_suffix(name: &str) -> &str {
    const NUMBERED: [&str; 6] =
        [".isra.", ".constprop.", ".part.", ".lto_priv.", ".llvm.", ".cold."];
    let mut name = name.split(" [clone ").next().unwrap_or(name);
    loop {
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let unnumbered = [".cold", ".abi0"].iter().find_map(|it| name.strip_suffix(it));
        match NUMBERED.iter().find_map(|it| stem.strip_suffix(it)).or(unnumbered) {
            Some(shorter) => name = shorter,
            None => return name,
        }
    }
}

fn plain(name: &str) -> String {
    // V8 puts a function's tier before its name, and its script after.
    if let Some((function, _)) = name.strip_prefix("JS:").and_then(|it| it.split_once(' ')) {
        return function.trim_start_matches(['~', '^', '+', '*']).to_owned();
    }
    let name = &without_trait(name);
    let name = without_clone_suffix(name.split('@').next().unwrap_or(name));
    let mut depth = 0_u32;
    let outside = |&letter: &char| {
        let was_outside = depth == 0;
        match letter {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside && depth == 0
    };
    let plain: String = name.chars().filter(outside).collect();
    let plain = plain.trim_end();
    plain.strip_suffix(" const").unwrap_or(plain).trim_end_matches(':').replace("::::", "::")
}

/// `name` in at most `width` characters. Its innermost brackets are emptied first, then its
/// leading qualifiers go, since the end of a name says the most.
pub fn shorten(name: &str, width: usize) -> String {
    let fits = |text: &str| text.chars().count() <= width;
    if fits(name) {
        return name.to_owned();
    }
    let name = without_trait(name).replace("(anonymous namespace)::", "");
    let mut forms = [usize::MAX, 2, 1, 0].into_iter().map(|depth| collapse(&name, depth));
    forms.find(|form| fits(form)).unwrap_or_else(|| {
        let bare = collapse(&name, 0);
        let tails = bare.match_indices("::").map(|(at, _)| &bare[at..]);
        let tail = tails
            .chain(bare.char_indices().map(|(at, _)| &bare[at..]))
            .find(|tail| tail.chars().count() < width);
        format!("…{}", tail.unwrap_or_default())
    })
}

/// Rust's `<Type as Trait>::method` or `<Type>::method` as `Type::method`, so that the type
/// outlasts the emptying of brackets.
fn without_trait(name: &str) -> String {
    let mut depth = 0_usize;
    let mut type_end = None;
    for (at, letter) in name.char_indices().take_while(|_| name.starts_with('<')) {
        match letter {
            '<' => depth += 1,
            '>' if !name[..at].ends_with('-') => depth -= 1,
            ' ' if depth == 1 && name[at..].starts_with(" as ") => type_end = Some(at),
            _ => {}
        }
        if depth == 0 {
            return [&name[1..type_end.unwrap_or(at)], &name[at + 1..]].concat();
        }
    }
    name.to_owned()
}

/// A name fit for an operand.
pub fn short(name: &str) -> String {
    shorten(name, 60)
}

/// Replaces what lies inside more than `kept` brackets with an ellipsis.
fn collapse(name: &str, kept: usize) -> String {
    let (mut short, mut depth) = (String::new(), 0_usize);
    for (at, letter) in name.char_indices() {
        let before = name[..at].trim_end_matches(['<', '>']);
        let is_operator =
            letter != '(' && (before.ends_with("operator") || name[..at].ends_with('-'));
        if matches!(letter, '>' | ')') && !is_operator {
            depth = depth.saturating_sub(1);
        }
        if depth <= kept {
            short.push(letter);
        } else if !short.ends_with('…') {
            short.push('…');
        }
        if matches!(letter, '<' | '(') && !is_operator {
            depth += 1;
        }
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_keeps_the_end() {
        let name = "shop::Cart<std::vector<int>>::operator<(shop::Item const&)";
        assert_eq!(shorten(name, 80), name);
        assert_eq!(shorten(name, 56), "shop::Cart<std::vector<…>>::operator<(shop::Item const&)");
        assert_eq!(shorten(name, 30), "shop::Cart<…>::operator<(…)");
        assert_eq!(shorten("<net::Read<Socket> as core::Future>::poll", 20), "net::Read<…>::poll");
        assert_eq!(shorten(name, 16), "…::operator<(…)");
    }

    #[test]
    fn fits() {
        assert_eq!(fit("chase.constprop.0", "chase"), Some(Fit::Plain));
        assert_eq!(
            fit("(anonymous namespace)::maps(Random&) [clone .cold]", "maps"),
            Some(Fit::Unqualified)
        );
        assert_eq!(fit("shop::Cart<int>::total(int) const", "shop::Cart::total"), Some(Fit::Plain));
        assert_eq!(fit("core::slice::sort::<u8>", "sort"), Some(Fit::Unqualified));
        assert_eq!(
            fit("<net::Read<T> as core::Future>::poll", "Read::poll"),
            Some(Fit::Unqualified)
        );
        assert_eq!(fit("main.partition", "partition"), Some(Fit::Unqualified));
        assert_eq!(fit("JS:*chase /srv/app.js:1:17", "chase"), Some(Fit::Plain));
        assert_eq!(fit("purchase", "chase"), None);
        assert_eq!(fit("runtime.morestack.abi0", "runtime.morestack"), Some(Fit::Plain));
        assert_eq!(fit("go/token.searchInts", "token.searchInts"), Some(Fit::Unqualified));
    }

    #[test]
    fn brackets_that_are_typed_must_match() {
        let name = "void run<false>(State*) [clone .llvm.25]";
        for wanted in ["run", "run<false>", "run<false>(State*)"] {
            assert_eq!(fit(name, wanted), Some(Fit::Plain), "{wanted}");
        }
        assert_eq!(fit(name, "run<true>"), None);
        assert_eq!(fit("Less::operator()(int)", "Less::operator()"), Some(Fit::Plain));
        assert_eq!(fit("shop::total(int) const", "total(int)"), Some(Fit::Unqualified));
        assert_eq!(fit("go/token.(*File).unpack", "(*File).unpack"), Some(Fit::Unqualified));
    }
}
