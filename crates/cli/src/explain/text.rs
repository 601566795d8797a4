//! Verdicts in the style of rustc's diagnostics.

use std::collections::BTreeMap;
use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::facts::{Explanation, Mark, Point, SourceLoop, Status};
use super::wording::counted;

/// A verdict stays short. `--all` lifts this.
const MAX_OBSTACLES: usize = 2;
const MAX_DECLINED: usize = 2;

pub fn write(
    out: &mut dyn Write,
    explanation: &Explanation,
    is_verbose: bool,
    renderer: &Renderer,
) -> io::Result<()> {
    let mut counts: BTreeMap<Status, usize> = BTreeMap::new();
    for lp in &explanation.loops {
        writeln!(out, "{}\n", renderer.render(&[diagnostic(explanation, lp, is_verbose)]))?;
        *counts.entry(lp.status).or_default() += 1;
    }
    for notice in &explanation.notices {
        writeln!(out, "{}", renderer.render(&[Group::with_title(Level::NOTE.primary_title(notice))]))?;
    }
    let counts: Vec<_> = counts.iter().map(|(status, count)| format!("{count} {}", status.name())).collect();
    match explanation.loops.len() {
        0 => writeln!(out, "no loops"),
        total => writeln!(out, "{}: {}", counted(total, "loop"), counts.join(", ")),
    }
}

fn diagnostic<'a>(explanation: &'a Explanation, lp: &'a SourceLoop, is_verbose: bool) -> Group<'a> {
    let level = match lp.status {
        Status::Blocked | Status::PartlyImproved => Level::WARNING,
        Status::Improved => Level::NOTE,
        Status::Tidied | Status::Unchanged => Level::INFO,
    };
    let mut group =
        Group::with_title(level.with_name(lp.status.name()).primary_title(printable(&lp.verdict)));
    let obstacles =
        &lp.obstacles[..if is_verbose { lp.obstacles.len() } else { lp.obstacles.len().min(MAX_OBSTACLES) }];
    let mut footers: Vec<(&str, String)> = Vec::new();

    // What the title has said is not said again.
    let is_told = |point: &Point| lp.obstacles.len() == 1 && lp.verdict.contains(&point.reason);
    let mut marks = vec![(&lp.at, lp.at.label.clone())];
    for point in obstacles {
        let label = |(index, mark): (usize, &Mark)| match index {
            0 if !is_told(point) => format!("{}: {}", mark.label, point.reason),
            _ => mark.label.clone(),
        };
        marks.extend(point.marks.iter().zip(point.marks.iter().enumerate().map(label)));
        footers.extend(
            (point.marks.is_empty() && point.text != lp.verdict).then(|| ("blocked", point.text.clone())),
        );
    }
    marks.extend(lp.changes.iter().flat_map(|point| &point.marks).map(|mark| (mark, mark.label.clone())));
    let line_of = |mark: &Mark| explanation.sources.get(&mark.location.file)?.get(&mark.location.line);
    let (quoted, unquoted): (Vec<_>, Vec<_>) =
        marks.into_iter().partition(|(mark, _)| line_of(mark).is_some());
    if line_of(&lp.at).is_none() {
        let at = &lp.at.location;
        group = group.element(
            Origin::path(printable(&at.file)).line(at.line as usize).char_column(at.column as usize),
        );
    }
    let mut files: Vec<&str> = Vec::new();
    for (mark, _) in &quoted {
        files.extend((!files.contains(&&*mark.location.file)).then_some(&*mark.location.file));
    }
    for file in files {
        let here: Vec<_> = quoted.iter().filter(|(mark, _)| mark.location.file == file).collect();
        group = group.element(snippet(file, &explanation.sources[file], &here, &lp.at));
    }
    footers.extend(unquoted.into_iter().map(|(mark, label)| ("at", format!("{}: {label}", mark.location))));

    let hidden = lp.obstacles.len() - obstacles.len();
    footers.extend(
        (hidden > 0).then(|| ("note", format!("`--all` shows {}", counted(hidden, "more obstacle")))),
    );
    let changes = lp.changes.iter().filter(|point| !lp.verdict.contains(&point.text));
    footers.extend(changes.map(|point| ("done", point.text.clone())));
    footers.extend(lp.notes.iter().map(|note| ("note", note.clone())));
    if lp.obstacles.is_empty() && !is_verbose {
        footers.extend(
            lp.declined
                .iter()
                .take(MAX_DECLINED)
                .map(|point| ("declined", format!("{}: {}", point.passes.join(", "), point.text))),
        );
    }
    footers.extend(obstacles.iter().filter_map(|point| Some(("help", point.advice.clone()?))));
    for event in lp.history.iter().filter(|_| is_verbose) {
        let copy = if event.copy.is_empty() { String::new() } else { format!(" on the {}", event.copy) };
        footers.push(("pass", format!("{}{copy}, {}: {}", event.pass, event.outcome, event.text)));
    }
    let fresh = footers.iter().enumerate().filter(|&(at, footer)| !footers[..at].contains(footer));
    group.elements(fresh.map(|(_, (name, text))| Level::NOTE.with_name(*name).message(printable(text))))
}

/// The lines of one file from the first mark to the last. Those that are far from any mark are folded away.
fn snippet<'a>(
    file: &str,
    lines: &BTreeMap<u32, String>,
    marks: &[&(&Mark, String)],
    primary: &Mark,
) -> Snippet<'a, annotate_snippets::Annotation<'a>> {
    let numbers = marks.iter().map(|(mark, _)| mark.location.line);
    let (first, last) = (numbers.clone().min().unwrap_or(1), numbers.max().unwrap_or(1));
    let (mut text, mut annotations, mut seen) = (String::new(), Vec::new(), Vec::new());
    for number in first..=last {
        let line = lines.get(&number).map_or("", String::as_str);
        let offset =
            |chars: usize| text.len() + line.char_indices().nth(chars).map_or(line.len(), |(at, _)| at);
        for (mark, label) in marks.iter().filter(|(mark, _)| mark.location.line == number) {
            let kind = if *mark == primary { AnnotationKind::Primary } else { AnnotationKind::Context };
            let span = offset(mark.span.start)..offset(mark.span.end);
            if !seen.contains(&(span.clone(), label)) {
                seen.push((span.clone(), label));
                annotations.push(kind.span(span).label(printable(label)));
            }
        }
        text.extend([line, "\n"]);
    }
    Snippet::source(text).path(printable(file)).line_start(first as usize).annotations(annotations)
}

/// Names come from the input, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
