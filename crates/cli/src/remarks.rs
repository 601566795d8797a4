//! `--remarks`: what each pass did to each loop, in the order of events.

use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;

use loopwright_ir::LoopRole;
use loopwright_transforms::{Miss, Outcome, Remark, Report};
use serde_json::{Value, json};

use crate::document::Document;
use crate::names::{self, readable_in};
use crate::places::{Frame, Places, nearest_to_user};

pub const PASSED_THROUGH: &str = "copied as it is, because it has Windows funclets or `callbr`";

/// What people call a copy with these roles, such as "remainder of the fast version". The loop itself has no name.
pub fn copy_name(role: LoopRole) -> String {
    // A copy that is made of a fast version, for a further test, has both roles.
    let role = if role.contains(LoopRole::ORIGINAL) { role - LoopRole::FAST } else { role };
    let names = [
        (LoopRole::TILE, "tile loop"),
        (LoopRole::REMAINDER, "remainder"),
        (LoopRole::UNSWITCHED, "unswitched version"),
        (LoopRole::ORIGINAL, "cold original"),
        (LoopRole::FAST, "fast version"),
    ];
    let own: Vec<&str> =
        names.into_iter().filter(|&(one, _)| role.contains(one)).map(|(_, name)| name).collect();
    own.join(" of the ")
}

/// Finds the user's line for a remark. All remarks on a loop have the same, whatever has become of its blocks.
fn locator(places: &Places<'_>, report: &Report) -> impl Fn(&Remark) -> Option<Rc<Frame>> {
    let written = report.source_loops.iter().map(|lp| (lp.id, places.of_loop(lp)));
    let written: HashMap<_, _> = written.filter(|(_, frame)| frame.location.is_some()).collect();
    move |remark| {
        let own = remark.source.and_then(|source| written.get(&source).cloned());
        nearest_to_user(own.into_iter().chain(places.frames(remark.location, &remark.inlined_at)))
    }
}

/// For people. A pass that had nothing to do is mentioned only if they want `all`.
pub fn print(out: &mut dyn Write, document: &Document<'_>, report: &Report, all: bool) -> io::Result<()> {
    let places = Places::new(document);
    let frame_of = locator(&places, report);
    for remark in report.remarks.iter().filter(|remark| all || remark.miss != Some(Miss::Inapplicable)) {
        let Remark { pass, function, header, outcome, reason, role, .. } = remark;
        if let Some(frame) = frame_of(remark) {
            write!(out, "{}: ", frame.place)?;
        }
        let copy = if role.is_empty() { String::new() } else { format!(" ({})", copy_name(*role)) };
        let (function, reason) = (names::plain_path(function), readable_in(reason));
        writeln!(out, "@{function}, {header}{copy}: {pass} {}: {reason}", outcome.name())?;
    }
    let mut copied = document.passed_through().into_iter().map(names::plain_path);
    copied.try_for_each(|function| writeln!(out, "@{function}: {PASSED_THROUGH}"))
}

/// For programs, as one JSON object a line.
pub fn write(out: &mut dyn Write, document: &Document<'_>, report: &Report) -> io::Result<()> {
    let (places, globals) = (Places::new(document), &document.module.globals);
    let frame_of = locator(&places, report);
    let location = |frame: &Frame| {
        frame.location.as_ref().map(|at| json!({ "file": at.file, "line": at.line, "column": at.column }))
    };
    for remark in &report.remarks {
        let Remark { pass, function, header, outcome, reason, source, role, .. } = remark;
        let mut line = json!({
            "pass": pass, "function": function, "loop": header, "outcome": outcome.name(), "reason": readable_in(reason),
        });
        let frame = frame_of(remark);
        let written_in = frame.as_ref().map(|frame| frame.function.clone()).filter(|name| !name.is_empty());
        let written_in =
            written_in.or(source.map(|source| names::plain_path(&globals[source.function].name)));
        let culprits = remark.culprits.iter().map(|culprit| {
            let callee = culprit.callee.map(|symbol| names::plain_path(&globals[symbol].name));
            let frame = places.best(&culprit.position);
            json!({ "location": location(&frame).unwrap_or_else(|| json!(frame.place)), "callee": callee })
        });
        let further: [(&str, Option<Value>); 7] = [
            ("location", frame.and_then(|frame| location(&frame))),
            ("name", Some(names::plain_path(function).into())),
            ("written_in", written_in.map(Value::from)),
            ("copy", (!role.is_empty()).then(|| copy_name(*role).into())),
            ("miss", remark.miss.map(|miss| miss.name().into())),
            ("advice", remark.advice.map(Value::from)),
            ("culprits", (!remark.culprits.is_empty()).then(|| culprits.collect())),
        ];
        further
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .for_each(|(key, value)| line[key] = value);
        writeln!(out, "{line}")?;
    }
    for function in document.passed_through() {
        let line = json!({
            "pass": "read", "function": function, "loop": "", "outcome": Outcome::Missed.name(), "reason": PASSED_THROUGH,
            "name": names::plain_path(function), "miss": Miss::Blocked.name(),
        });
        writeln!(out, "{line}")?;
    }
    Ok(())
}
