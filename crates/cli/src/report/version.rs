//! A function at one time, as the report shows it.

use std::collections::{HashMap, HashSet};

use loopwright_ir::text::display_function;
use loopwright_ir::{Function, Globals, Payload};
use serde_json::{Value, json};

use crate::analyze::{Facts, Subject};
use crate::args::Analysis;

pub struct Version {
    pub ir: String,
    size: usize,
    irreducible: usize,
    /// Each with its source location, which is yet to be spelt out.
    loops: Vec<(Value, Option<Payload>)>,
}

impl Version {
    pub fn new(globals: &Globals, func: &Function) -> Self {
        let func = &with_unique_names(func);
        let subject = Subject::new(globals, func);
        let facts = Facts::new(&subject, &[Analysis::Scev, Analysis::Deps]);
        let describe = |lp| {
            let header = subject.loops.header(lp);
            // The back edge stands for the loop statement, whether the test is at the top or at the bottom.
            let latches = subject.loops.latches(func, lp);
            let branches = latches.iter().chain([&header]).filter_map(|&block| func.terminator(block));
            let location = branches.chain(func.insts(header)).find_map(|inst| func.notes(inst).location);
            let object = json!({
                "header": subject.label(header),
                "depth": subject.loops.depth(lp),
                "blocks": subject.loops.blocks(lp).len(),
                "facts": facts.rows(lp),
            });
            (object, location)
        };
        Self {
            ir: display_function(globals, func).to_string(),
            size: func.size(),
            irreducible: subject.loops.irreducible_cycles().len(),
            loops: subject.loops.loops().map(describe).collect(),
        }
    }

    pub fn has_loops(&self) -> bool {
        !self.loops.is_empty()
    }

    pub fn into_json(self, mut place: impl FnMut(Option<Payload>) -> Option<usize>) -> Value {
        let loops = self.loops.into_iter().map(|(mut object, location)| {
            object["place"] = place(location).into();
            object
        });
        let mut object = json!({ "size": self.size, "irreducible": self.irreducible });
        (object["loops"], object["ir"]) = (loops.collect(), self.ir.into());
        object
    }
}

/// Copies share the name of their original, and the printer would tell them apart only in its own text.
/// Naming them first lets a reader find in the IR what the facts of a loop mention.
fn with_unique_names(original: &Function) -> Function {
    let mut func = original.clone();
    let (mut labels, mut names) = (Names::default(), Names::default());
    for block in original.blocks() {
        func.set_block_name(block, &labels.claim(original.block_name(block).unwrap_or("b")));
        let results = original.insts(block).flat_map(|inst| original.results(inst));
        for value in original.params(block).iter().copied().chain(results) {
            func.set_value_name(value, &names.claim(original.value_name(value).unwrap_or("v")));
        }
    }
    func
}

#[derive(Default)]
struct Names<'a> {
    taken: HashSet<String>,
    copies: HashMap<&'a str, u32>,
}

impl<'a> Names<'a> {
    /// `wish`, or else the first of `wish.1`, `wish.2` and so on that is free.
    fn claim(&mut self, wish: &'a str) -> String {
        let mut name = wish.to_owned();
        while !self.taken.insert(name.clone()) {
            let copies = self.copies.entry(wish).or_default();
            *copies += 1;
            name = format!("{wish}.{copies}");
        }
        name
    }
}
