//! The report: one HTML page that holds its data as JSON, and builds only the view in sight.
//!
//! The page ends in one line for each module, and its script waits for the end. So the modules of a build can each
//! add their line, and no process has to know that it is the last.

mod listing;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use serde_json::{Value, json};

use crate::analyze;
use crate::args::{Report, Translate};
use crate::document::Document;
use crate::explain::Explanation;
use crate::failure::Result;
use crate::output;
use crate::source::Source;
use listing::Listing;

const HEAD: &str = concat!(
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<style>\n",
    include_str!("page.css"),
    "</style>\n",
    include_str!("page.html"),
    "<script>\n",
    include_str!("page.js"),
    "</script>\n",
);

pub fn report(Report { files: Translate { input, output, optimization }, selection }: &Report) -> Result {
    optimization.start_threads()?;
    let source = Source::read(input)?;
    let mut document = Document::parse(&source)?;
    let mut before = document.module.clone();
    analyze::prepare(&mut before)?;
    let mut explanation =
        optimization.explain(&mut document, optimization.options(source.format.backend()))?.1;
    explanation.select(selection, optimization.all, &source.name)?;
    let wanted: HashSet<&str> =
        explanation.loops.iter().flat_map(|lp| &lp.symbols).map(String::as_str).collect();
    let listings = listing::listings(&before, &document, &wanted);
    let is_cut = document
        .module
        .functions
        .iter()
        .any(|func| wanted.contains(func.name()) && !listings.contains_key(func.name()));
    let line = module_line("", &source.name, &explanation, &listings, is_cut);
    output::to_path(output, |out| write!(out, "{HEAD}{line}"))
}

/// Writes a page on one module, or on a whole build, without IR.
pub fn write(path: &Path, name: &str, explanation: &Explanation) -> Result {
    output::to_path(path, |out| {
        write!(out, "{HEAD}{}", module_line("", name, explanation, &BTreeMap::new(), false))
    })
}

/// Adds a module to the page of a build, in place of what it said of the module with this `key` before.
pub fn add(path: &Path, key: &str, name: &str, explanation: &Explanation) -> Result {
    let line = module_line(key, name, explanation, &BTreeMap::new(), false);
    output::update(path, |page| {
        // Whatever another version wrote is of no use to this script.
        let others = page.strip_prefix(HEAD).unwrap_or_default().split_inclusive('\n');
        let opening = opening(key);
        let others = others.filter(|other| other.ends_with('\n') && !other.starts_with(&opening));
        [HEAD].into_iter().chain(others).chain([&*line]).collect()
    })
}

/// Without `<`, no name can end the element. The script puts data into the page only as text.
fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

fn opening(key: &str) -> String {
    format!("<script type=\"application/json\">[{},", embedded(&key.into()))
}

fn module_line(
    key: &str,
    name: &str,
    explanation: &Explanation,
    listings: &BTreeMap<String, Listing>,
    lacks_listings: bool,
) -> String {
    // Most remarks are the same for many loops, so each is stored once.
    let (mut events, mut numbers) = (Vec::new(), HashMap::new());
    let mut loops = Vec::new();
    for lp in &explanation.loops {
        let mut number = |event| {
            *numbers.entry(event).or_insert_with(|| {
                events.push(event);
                events.len() - 1
            })
        };
        let mut object = json!(lp);
        object["history"] = lp.history.iter().map(&mut number).collect();
        loops.push(object);
    }
    let module = json!({
        "name": name, "loops": loops, "events": events, "notices": explanation.notices, "sources": explanation.sources,
        "listings": listings, "lacks_listings": lacks_listings,
    });
    format!("{}{}]</script>\n", opening(key), embedded(&module))
}
