//! `loopwright report`: one HTML page that holds its data as JSON, and builds only the view in sight.

use std::collections::HashMap;

use loopwright_ir::Function;
use loopwright_ir::text::display_function;
use loopwright_transforms::{Pass, Remark};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::analyze::{Facts, Subject};
use crate::args::{Analysis, Translate};
use crate::document::Document;
use crate::failure::Result;
use crate::optimize::PASSED_THROUGH;
use crate::output;
use crate::source::Source;

const STYLE: &str = include_str!("page.css");
const BODY: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("page.js");

pub fn report(Translate { input, output, optimization }: &Translate) -> Result {
    optimization.start_threads()?;
    let source = Source::read(input)?;
    let mut document = Document::parse(&source)?;
    let describe_all = |document: &Document<'_>| -> Vec<(String, Value)> {
        document
            .module
            .functions
            .par_iter()
            .map(|func| (func.name().to_owned(), version(document, func)))
            .collect()
    };

    let before = describe_all(&document);
    let mut options = optimization.options(source.format.backend());
    options.remarks = true;
    let remarks = optimization.apply(&mut document, options)?.remarks;
    let mut after = group(describe_all(&document));
    let mut remarks = group(remarks.iter().map(|each| (each.function.clone(), remark(&document, each))));

    let mut functions = Vec::new();
    for (name, before) in before {
        // Cranelift files may define a name twice. The optimizer keeps their order.
        let after = after.get_mut(&name).filter(|rest| !rest.is_empty()).map(|rest| rest.remove(0));
        let remarks = remarks.remove(&name).unwrap_or_default();
        let mut function = json!({ "name": name });
        (function["before"], function["after"], function["remarks"]) = (before, after.into(), remarks.into());
        functions.push(function);
    }
    let mut data = json!({
        "input": source.name,
        "passes": optimization.pipeline(source.format.backend()).passes().map(Pass::name).collect::<Vec<_>>(),
        "skipped": document.passed_through().iter().map(|name| format!("@{name}: {PASSED_THROUGH}")).collect::<Vec<_>>(),
    });
    data["functions"] = functions.into();

    // Without `<`, no name can end the element. The script puts data into the page only as text.
    let data = data.to_string().replace('<', "\\u003c");
    output::to_path(output, |out| {
        writeln!(
            out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<style>\n{STYLE}</style>\n{BODY}"
        )?;
        writeln!(out, "<script id=\"data\" type=\"application/json\">{data}</script>")?;
        writeln!(out, "<script>\n{SCRIPT}</script>\n</html>")
    })
}

fn group(pairs: impl IntoIterator<Item = (String, Value)>) -> HashMap<String, Vec<Value>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    pairs.into_iter().for_each(|(name, value)| groups.entry(name).or_default().push(value));
    groups
}

/// A function at one time: before or after the passes.
fn version(document: &Document<'_>, func: &Function) -> Value {
    let globals = &document.module.globals;
    let subject = Subject::new(globals, func);
    let facts = Facts::new(&subject, &[Analysis::Scev, Analysis::Deps]);
    let describe = |lp| {
        let header = subject.loops.header(lp);
        let insts = func.terminator(header).into_iter().chain(func.insts(header));
        let location = insts.filter_map(|inst| document.location(func.notes(inst).location)).next();
        json!({
            "header": subject.label(header),
            "depth": subject.loops.depth(lp),
            "blocks": subject.loops.blocks(lp).len(),
            "location": location.map(|location| location.to_string()),
            "facts": facts.rows(lp),
        })
    };
    json!({
        "size": func.size(),
        "loops": subject.loops.loops().map(describe).collect::<Value>(),
        "irreducible": subject.loops.irreducible_cycles().len(),
        "ir": display_function(globals, func).to_string(),
    })
}

fn remark(document: &Document<'_>, remark: &Remark) -> Value {
    json!({
        "pass": remark.pass,
        "loop": remark.header,
        "outcome": remark.outcome.name(),
        "reason": remark.reason,
        "location": document.location(remark.location).map(|location| location.to_string()),
    })
}
