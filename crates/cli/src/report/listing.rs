//! The IR of the functions that have loops, as the differences between before and after.

use std::collections::{BTreeMap, HashMap, HashSet};

use loopwright_ir::text::display_function;
use loopwright_ir::{Function, Globals, Module};
use serde::Serialize;
use similar::{Algorithm, ChangeTag, TextDiff};

use crate::analyze;
use crate::args::Analysis;
use crate::document::Document;
use crate::names::{self, readable_in};

/// The instructions, before and after, that a report lists. They come to about a megabyte.
const BUDGET: usize = 20_000;

#[derive(Serialize)]
pub struct Listing {
    name: String,
    /// Every line, behind `+`, `-` or a space.
    differences: String,
    /// What `analyze` says of the loops before.
    analysis: String,
}

/// By symbol, as many of the `wanted` functions as the budget allows: the smallest first, and at least one.
pub fn listings(before: &Module, after: &Document<'_>, wanted: &HashSet<&str>) -> BTreeMap<String, Listing> {
    let results: HashMap<&str, &Function> =
        after.module.functions.iter().map(|func| (func.name(), func)).collect();
    let candidates = before.functions.iter().filter(|func| wanted.contains(func.name()));
    let mut pairs: Vec<_> = candidates.filter_map(|func| Some((func, *results.get(func.name())?))).collect();
    pairs.sort_by_key(|(old, new)| old.size() + new.size());
    let (mut listings, mut spent) = (BTreeMap::new(), 0);
    let places = crate::places::Places::new(after);
    for (old, new) in pairs {
        spent += old.size() + new.size();
        if spent > BUDGET && !listings.is_empty() {
            break;
        }
        let (old, new) = (with_stable_names(old), with_stable_names(new));
        let analysis =
            analyze::loops_as_text(&before.globals, &old, &places, &[Analysis::Scev, Analysis::Deps]);
        let differences = differences(&text(&before.globals, &old), &text(&after.module.globals, &new));
        listings.insert(
            old.name().to_owned(),
            Listing { name: names::plain_path(old.name()), differences, analysis },
        );
    }
    listings
}

fn differences(old: &str, new: &str) -> String {
    let diff = TextDiff::configure().algorithm(Algorithm::Patience).diff_lines(old, new);
    let sign = |tag| match tag {
        ChangeTag::Delete => "-",
        ChangeTag::Insert => "+",
        ChangeTag::Equal => " ",
    };
    diff.iter_all_changes().flat_map(|change| [sign(change.tag()), change.value()]).collect()
}

/// The function without what only a bridge can read: debug records, attributes, and the numbers of payloads.
fn text(globals: &Globals, func: &Function) -> String {
    let printed = display_function(globals, func).to_string();
    let lines = printed.lines().filter(|line| !line.starts_with("    record "));
    lines.map(|line| readable_in(&without_payloads(&without_attributes(line))) + "\n").collect()
}

fn without_attributes(line: &str) -> String {
    let (mut kept, mut is_quoted, mut is_listed) = (String::new(), false, false);
    for c in line.chars() {
        is_quoted ^= c == '"';
        match c {
            '[' if !is_quoted => {
                is_listed = true;
                kept.truncate(kept.trim_end().len());
            }
            ']' if !is_quoted => is_listed = false,
            _ if !is_listed => kept.push(c),
            _ => {}
        }
    }
    if line.contains(" [cold") && line.ends_with(':') { kept + "  ; cold" } else { kept }
}

fn without_payloads(line: &str) -> String {
    let is_number = |word: &str| word.trim_end_matches([',', ')']).parse::<u32>().is_ok();
    let mut awaits_payload = false;
    let words = line.split(' ').filter_map(|word| {
        awaits_payload |= word.starts_with("opaque");
        if awaits_payload && is_number(word) {
            awaits_payload = false;
            return None;
        }
        let is_opaque_constant = word.strip_prefix("const").is_some_and(is_number);
        Some(if is_opaque_constant {
            word.replace(|c: char| c.is_ascii_digit(), "")
        } else {
            word.to_owned()
        })
    });
    words.collect::<Vec<_>>().join(" ")
}

/// The printer would number nameless values and copies as it meets them, so one new line would change all later
/// ones. Here the oldest bearer of a name keeps it, and the others go by their handles.
fn with_stable_names(original: &Function) -> Function {
    let mut func = original.clone();
    let claim = |taken: &mut HashSet<String>, wish: Option<&str>, handle: String| match wish {
        Some(name) if taken.insert(name.to_owned()) => name.to_owned(),
        Some(name) => format!("{name}.{handle}"),
        None => format!("_{handle}"),
    };
    let (mut taken, mut values) = (HashSet::new(), Vec::new());
    for block in original.blocks() {
        func.set_block_name(block, &claim(&mut taken, original.block_name(block), block.index().to_string()));
        values.extend(original.params(block));
        values.extend(original.insts(block).flat_map(|inst| original.results(inst)));
    }
    values.sort();
    taken.clear();
    for value in values {
        func.set_value_name(
            value,
            &claim(&mut taken, original.value_name(value), value.as_u32().to_string()),
        );
    }
    func
}
