//! `loopwright report`: one HTML page that holds its data as JSON, and builds only the view in sight.

mod listings;
mod version;

use std::collections::{HashMap, VecDeque};

use loopwright_ir::text::display_function;
use loopwright_ir::{Module, Payload};
use loopwright_transforms::{Options, Pass, Pipeline, Remark};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::args::Translate;
use crate::document::Document;
use crate::failure::{Failure, Result};
use crate::optimize::PASSED_THROUGH;
use crate::output;
use crate::source::Source;
use listings::Listings;
use version::Version;

const STYLE: &str = include_str!("page.css");
const BODY: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("page.js");

/// A front end leaves counters in memory and tests at the top, where the analyses can say little about them.
/// So the loops of the input are described after these passes, which keep every loop that does something.
const PREPARATION: &str = "mem2reg,simplify,rotate,simplify";

pub fn report(Translate { input, output, optimization }: &Translate) -> Result {
    optimization.start_threads()?;
    let source = Source::read(input)?;
    let mut document = Document::parse(&source)?;
    let Module { functions, globals, .. } = &document.module;
    let inputs: Vec<_> = functions
        .par_iter()
        .map(|func| (func.name().to_owned(), func.size(), display_function(globals, func).to_string()))
        .collect();
    let mut before = versions(&prepared(&document.module)?);

    let mut options = optimization.options(source.format.backend());
    options.remarks = true;
    let remarks = optimization.apply(&mut document, options)?.remarks;
    let mut remarks = by_name(remarks.into_iter().map(|remark| (remark.function.clone(), remark)));
    let mut after = versions(&document.module);

    let mut listings = Listings::default();
    let mut place = |payload: Option<Payload>| listings.number(document.frames(payload));
    let mut functions = Vec::new();
    for (name, size, ir) in inputs {
        // Cranelift files may define a name twice. The optimizer keeps their order.
        let [mut before, after] = [&mut before, &mut after].map(|all| all.get_mut(&name)?.pop_front());
        // The prepared text is there to look up the names in a loop's facts.
        before.iter_mut().filter(|version| !version.has_loops()).for_each(|version| version.ir.clear());
        let mut function = json!({ "name": name, "input": { "size": size } });
        function["input"]["ir"] = ir.into();
        function["before"] = before.map(|version| version.into_json(&mut place)).into();
        function["after"] = after.map(|version| version.into_json(&mut place)).into();
        let remarks = remarks.remove(&name).unwrap_or_default();
        function["remarks"] = remarks.iter().map(|each| remark(each, place(each.location))).collect();
        functions.push(function);
    }
    let mut data = json!({
        "input": source.name,
    "preparation": PREPARATION,
        "passes": optimization.pipeline(source.format.backend()).passes().map(Pass::name).collect::<Vec<_>>(),
        "skipped": document.passed_through().iter().map(|name| format!("@{name}: {PASSED_THROUGH}")).collect::<Vec<_>>(),
    });
    (data["functions"], data["places"]) = (functions.into(), listings.into_json());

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

fn prepared(module: &Module) -> Result<Module> {
    let (mut module, pipeline) = (module.clone(), PREPARATION.parse::<Pipeline>().map_err(Failure::new)?);
    loopwright_transforms::optimize(&mut module, &pipeline, &Options::default()).map_err(Failure::new)?;
    Ok(module)
}

fn versions(module: &Module) -> HashMap<String, VecDeque<Version>> {
    let functions = module.functions.par_iter();
    by_name(
        functions
            .map(|func| (func.name().to_owned(), Version::new(&module.globals, func)))
            .collect::<Vec<_>>(),
    )
}

fn by_name<T>(pairs: impl IntoIterator<Item = (String, T)>) -> HashMap<String, VecDeque<T>> {
    let mut groups: HashMap<_, VecDeque<_>> = HashMap::new();
    pairs.into_iter().for_each(|(name, value)| groups.entry(name).or_default().push_back(value));
    groups
}

fn remark(remark: &Remark, place: Option<usize>) -> Value {
    json!({
        "pass": remark.pass,
        "loop": remark.header,
        "outcome": remark.outcome.name(),
        "reason": remark.reason,
        "place": place,
    })
}
