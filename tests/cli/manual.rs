//! The manual: its commands run, its links lead somewhere, and the generated parts are there.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{heatline, run};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let docs = Path::new(ROOT).join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = docs
        .chain([Path::new(ROOT).join("README.md")])
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// A command that names a file of the repository must succeed. Any other must be a valid call.
#[test]
fn commands_run() {
    let tools = ["annotate", "prof-report", "btf-dump", "prog-info", "insn-trace", "trace-report"];
    let (empty, mut succeeded) = (tempfile::tempdir().unwrap(), 0);
    for (page, text) in pages() {
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        for line in blocks.flat_map(str::lines) {
            let line = line
                .trim_start_matches("$ ")
                .trim_start_matches("cargo run --release -- ")
                .trim_start_matches("heatline ");
            let words = line
                .split_whitespace()
                .take_while(|word| !word.starts_with(['#', '|', '>', '&', '\\']));
            let words = shlex::split(&words.collect::<Vec<_>>().join(" ")).unwrap_or_default();
            let Some((tool, arguments)) =
                words.split_first().filter(|(tool, _)| tools.contains(&tool.as_str()))
            else {
                continue;
            };
            if arguments
                .iter()
                .any(|it| it.starts_with("examples/") || it.starts_with("tests/fixtures/"))
            {
                assert_ne!(
                    heatline(tool, ROOT, arguments).success(),
                    "",
                    "{}: {line}",
                    page.display()
                );
                succeeded += 1;
            } else if !arguments
                .iter()
                .any(|it| it == "--" || it == "--live" || it.starts_with('/'))
            {
                let outcome = heatline(tool, &empty, arguments);
                let lacks_file = outcome.code == Some(1) || outcome.stderr.contains("No such file");
                assert!(lacks_file, "{}: {line}\n{}", page.display(), outcome.stderr);
            }
        }
    }
    assert!(succeeded >= 10, "{succeeded}");
}

#[test]
fn links_lead_somewhere_and_the_readme_has_every_page() {
    let pages = pages();
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(|it| it.is_alphanumeric() || "-_ ".contains(*it));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (page, text) in &pages {
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|it| !it.contains("://"))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            let is_good = target.exists()
                && (wanted.is_empty() || std::fs::read_to_string(target).is_ok_and(has_heading));
            assert!(is_good, "{}: {link}", page.display());
        }
    }
    let ((_, readme), docs) = pages.split_last().unwrap();
    for (page, _) in docs {
        assert!(
            readme.contains(&format!("(docs/{})", page.file_name().unwrap().display())),
            "{}",
            page.display()
        );
    }
}

#[test]
fn completions_and_man_pages_cover_the_tools() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("script"),
        heatline("completions", &folder, &["bash"]).success(),
    )
    .unwrap();
    let complete = "source ./script; COMP_WORDS=(annotate --sym) COMP_CWORD=1; _annotate annotate --sym annotate; echo ${COMPREPLY[@]}";
    assert_eq!(
        run(Command::new("bash").args(["-c", complete]).current_dir(&folder)).success(),
        "--symbol --symfs\n"
    );

    heatline("man-pages", &folder, &["man1"]).success();
    for page in ["heatline.1", "prof-report.1"] {
        assert!(
            std::fs::read_to_string(folder.path().join("man1").join(page))
                .unwrap()
                .contains(".SH SYNOPSIS")
        );
    }
}

#[test]
fn every_licence_besides_ours_has_a_note() {
    let mut tree = Command::new(env!("CARGO"));
    tree.args("tree --offline --edges normal --prefix none --format {l}".split(' '));
    let listed = run(tree.current_dir(ROOT));
    let notes = std::fs::read_to_string(Path::new(ROOT).join("docs/licences.md")).unwrap();
    let is_ours = |terms: &&str| terms.contains("MIT") || terms.contains("Apache-2.0");
    let terms = listed.success().lines().flat_map(|it| it.trim_end_matches(" (*)").split(" AND "));
    let others: Vec<_> = terms.filter(|terms| !terms.is_empty() && !is_ours(terms)).collect();
    assert!(others.contains(&"ISC"), "{others:?}");
    others.iter().for_each(|licence| assert!(notes.contains(licence), "{licence}"));
}
