//! Flame graphs, drawn by inferno.

use std::cmp::Reverse;
use std::io::{self, Write};

use heatline_analysis::{Change, FlameGraph, FlameNode, Unit, Verdict, shorten};
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};

use super::folded::{StackText, Weight, frame_text};
use crate::amounts;

/// Narrower frames count as part of their parent. This is a tenth of a pixel before zooming.
const NARROWEST_PERCENT: f64 = 0.01;
/// Template arguments can run to thousands of characters, and fill most of the file.
const LONGEST_NAME: usize = 160;
/// The text that inferno reads grows with the square of the depth.
const DEEPEST: usize = 1024;

const KERNEL: Color = Color { r: 130, g: 175, b: 205 };
const UNCHANGED: Color = Color { r: 220, g: 220, b: 215 };

/// An image that zooms and searches in a browser.
pub fn svg(out: &mut impl Write, graph: &FlameGraph, weight: Weight) -> io::Result<()> {
    draw(out, graph, weight, true).map(drop)
}

/// An image without scripts, in which each frame has a `data-frame` attribute: its index in the
/// list of nodes that comes with it.
pub fn linked_svg(graph: &FlameGraph) -> io::Result<(String, Vec<&FlameNode>)> {
    let mut image = Vec::new();
    let drawn = draw(&mut image, graph, Weight::Period, false)?;
    let image = String::from_utf8(image).map_err(io::Error::other)?;
    // Names are escaped, so this tag and these attributes are always a frame's.
    const END: &str = "</svg></svg>";
    let mut pieces = image.trim_end().trim_end_matches(END).split("<g>");
    let mut linked = pieces.next().unwrap_or_default().to_owned();
    let number = |frame: &str, attribute: &str| -> Option<u64> {
        frame.split_once("<rect")?.1.split_once(attribute)?.1.split('"').next()?.parse().ok()
    };
    // From left to right and from the bottom up is the nodes' order, after the frame for all.
    let mut frames: Vec<_> = pieces.collect();
    frames.sort_by_cached_key(|frame| (number(frame, " fg:x=\""), Reverse(number(frame, " y=\""))));
    for (rank, frame) in frames.into_iter().enumerate() {
        let index = rank.checked_sub(1).filter(|&index| index < drawn.len());
        linked += &index.map_or("<g>".into(), |index| format!("<g data-frame=\"{index}\">"));
        linked += frame;
    }
    Ok((linked + END, drawn))
}

/// Returns the nodes that were drawn.
fn draw<'a>(
    out: &mut impl Write,
    graph: &'a FlameGraph,
    weight: Weight,
    has_script: bool,
) -> io::Result<Vec<&'a FlameNode>> {
    let whole = weight.of(graph.overview.whole);
    if whole == 0 {
        return Err(io::Error::other("there are no samples to draw"));
    }
    // inferno adds widths up in 64 bits, and a damaged file's may not fit.
    if whole > i64::MAX as u64 {
        return Err(io::Error::other("the costs are too large to draw"));
    }
    let narrowest = (whole as f64 * NARROWEST_PERCENT / 100.0) as u64;
    let is_shown =
        |node: &&FlameNode| weight.of(node.costs.total) > narrowest && node.depth < DEEPEST;
    let shown: Vec<_> = graph.nodes.iter().filter(is_shown).collect();

    // Each node's width without its children.
    let mut widths: Vec<u64> = shown.iter().map(|node| weight.of(node.costs.total)).collect();
    let mut path = Vec::<usize>::new();
    for (index, node) in shown.iter().enumerate() {
        path.truncate(node.depth);
        if let Some(&parent) = path.last() {
            widths[parent] -= widths[index];
        }
        path.push(index);
    }

    let mut palette = PaletteMap::default();
    let mut names = vec![None; graph.frames.len()];
    let (mut stack, mut lines) = (StackText::default(), String::new());
    let mut last_names: Vec<String> = Vec::new();
    for (node, width) in shown.iter().zip(widths) {
        let frame = &graph.frames[node.frame];
        let short = || frame_text(&shorten(&frame.name, LONGEST_NAME));
        let mut name = names[node.frame].get_or_insert_with(short).clone();
        let color = match node.baseline {
            Some((_, change)) if change.is_beyond_noise() => {
                name += &format!(" [{}]", amounts::relative(&change));
                Some(change_color(&change))
            }
            Some(_) => Some(UNCHANGED),
            None => frame.in_kernel.then_some(KERNEL),
        };
        // inferno joins neighbours that read the same, as shortened names can.
        if last_names.get(node.depth) == Some(&name) {
            name.push('\u{200b}');
        }
        color.map(|color| palette.insert(&name, color));
        let text = stack.enter(node, &name);
        if width > 0 {
            lines.extend([text, " ", &width.to_string(), "\n"]);
        }
        last_names.truncate(node.depth);
        last_names.push(name);
    }
    // What is too narrow to draw at the top level still counts towards the whole.
    let roots: u64 =
        shown.iter().filter(|node| node.depth == 0).map(|node| weight.of(node.costs.total)).sum();
    if roots < whole {
        lines += &format!("[others] {}\n", whole - roots);
    }

    let mut options = Options::default();
    options.title = frame_text(&title(graph));
    options.subtitle =
        graph.contrast.as_ref().map(|_| "Red grew, blue shrank, grey is within noise".into());
    (options.count_name, options.factor) = match (weight, graph.overview.unit) {
        (Weight::Samples, _) => ("samples".into(), 1.0),
        (_, Unit::Nanoseconds) => ("µs".into(), 0.001),
        (_, Unit::Bytes) => ("bytes".into(), 1.0),
        _ => ("events".into(), 1.0),
    };
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 248 }));
    options.deterministic = true;
    options.palette_map = Some(&mut palette);
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.min_width = 0.0;
    options.no_javascript = !has_script;
    // The lines are in order already. A chart keeps their order, but reads them from the end.
    options.flame_chart = true;
    from_lines(&mut options, lines.lines().rev(), out)?;
    Ok(shown)
}

fn title(graph: &FlameGraph) -> String {
    let overview = &graph.overview;
    let event = overview.event.as_deref().unwrap_or_default();
    match &graph.contrast {
        Some(contrast) => {
            format!("{event}: {}", amounts::before_and_after(&contrast.change, overview.unit))
        }
        None => format!(
            "{event}: {} in {} samples",
            amounts::amount(overview.whole.period as f64, overview.unit),
            overview.whole.samples
        ),
    }
}

/// It depends on the rounded percentage alone, since frames that read the same share a colour.
fn change_color(change: &Change) -> Color {
    let strength = change.percent.map_or(1.0, |percent| (percent.round().abs() / 100.0).min(1.0));
    let pale = (200.0 - 100.0 * strength) as u8;
    match change.verdict {
        Verdict::Grew => Color { r: 255, g: pale, b: pale },
        _ => Color { r: pale, g: pale + 30, b: 255 },
    }
}
