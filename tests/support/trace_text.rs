//! Compares a report with trace-cmd's, allowing only the differences that the manual lists.

#[track_caller]
pub fn assert_agrees(ours: &str, theirs: &str) {
    assert_eq!(ours.lines().count(), theirs.lines().count());
    for (ours, theirs) in ours.lines().zip(theirs.lines()) {
        assert!(
            ours == theirs || agrees(ours, theirs) == Some(true),
            "\n  ours: {ours}\ntheirs: {theirs}"
        );
    }
}

/// The text around a call's values, its arguments, and its result.
pub fn call_parts(line: &str) -> ([&str; 2], Vec<&str>, Option<&str>) {
    let (line, result) = match line.rsplit_once(" (ret=") {
        Some((line, result)) => (line, result.strip_suffix(')')),
        None => (line, None),
    };
    let Some((open, close)) = line.find('(').zip(line.rfind(')')) else {
        return ([line, ""], Vec::new(), result);
    };
    ([&line[..open], &line[close..]], line[open + 1..close].split(", ").collect(), result)
}

fn agrees(ours: &str, theirs: &str) -> Option<bool> {
    [" function: ", " funcgraph_", " fgraph_"].iter().find(|event| ours.contains(*event))?;
    let (our_text, our_arguments, our_result) = call_parts(ours);
    let (their_text, their_arguments, their_result) = call_parts(theirs);
    let is_clone = our_text[0].rsplit(' ').next()?.contains('.');
    let captured = their_arguments.iter().take_while(|&&it| it != "...").count();
    let same_argument =
        |(ours, theirs): (&&str, &&str)| match (ours.split_once('='), theirs.split_once('=')) {
            (Some((name, ours)), Some((their_name, theirs))) => {
                name == their_name && same_bits(ours, theirs)
            }
            _ => ours == theirs,
        };
    let arguments_agree = match is_clone {
        true => our_arguments.iter().all(|it| !it.contains('=')),
        false => {
            our_arguments.iter().zip(&their_arguments[..captured]).all(same_argument)
                && our_arguments
                    .get(captured..)?
                    .iter()
                    .all(|it| it.ends_with("=?") || *it == "...")
        }
    };
    let results_agree =
        our_result.is_none_or(|ours| their_result.is_some_and(|it| same_bits(ours, it)));
    Some(our_text == their_text && arguments_agree && results_agree)
}

/// Whether our value is theirs, read as a type of some size.
fn same_bits(ours: &str, theirs: &str) -> bool {
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    let word = ours.strip_prefix("(STRUCT)[").map_or(ours, |it| it.trim_end_matches(']'));
    match (number(word.split(' ').next().unwrap_or_default()), number(theirs)) {
        _ if ours == theirs || ours == "?" => true,
        (Some(ours), Some(theirs)) => [8, 16, 32, 64]
            .iter()
            .any(|bits| ours.abs() < 1 << bits && (ours - theirs).trailing_zeros() >= *bits),
        (None, Some(theirs)) if matches!(ours, "true" | "false") => {
            (ours == "true") == (theirs as u8 != 0)
        }
        // A function, by name.
        (None, Some(address)) => address >> 63 == 1,
        _ => false,
    }
}
