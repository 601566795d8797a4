//! A program, its calls and its passes.

use crate::dice::Dice;
use crate::generate::{self, ENTRY};
use crate::recipe::Recipe;
use crate::regions;
use loopwright_interp::trial::Trial;
use loopwright_ir::Module;
use loopwright_ir::text::parse;
use loopwright_transforms::{Backend, PipelineError};
use std::fmt;

/// The most instructions that an original program may run in one call.
pub(crate) const STEP_LIMIT: u64 = 100_000;
/// The leading bytes that choose the passes, so that other passes leave the program as it is.
const RECIPE_BYTES: usize = 96;
const NEST_PASSES: [&str; 4] = ["schedule", "interchange", "tile", "unroll-and-jam"];
/// The first two find nothing to do in other programs.
const ITERATOR_PASSES: [&str; 7] =
    ["inclusive", "reloads", "reloads,rotate,licm", "rce", "simplify,inclusive,rotate,rce", "-O2", "-O3"];
/// One program in so many has the shapes of a runtime. The last of the leading bytes says which.
const RUNTIME_SHARE: u8 = 8;

/// The byte before that one, modulo this, makes a program big-endian, gives it 32-bit pointers, makes it a loop over an
/// iterator, or makes a region large.
const RARE_SHARE: u8 = 64;

/// A program, a few calls of it, and the passes to run on it. It displays as a file test.
#[derive(Clone, Debug)]
pub struct Case {
    pub(crate) module: Module,
    /// The arguments of each call.
    pub(crate) calls: Vec<Vec<String>>,
    pub(crate) recipe: Recipe,
    /// The most instructions that a call may run when passes are checked.
    pub(crate) step_limit: u64,
}

impl Case {
    /// The case that these bytes stand for, with passes of its own choice.
    pub fn generate(bytes: &[u8]) -> Self {
        Self::new(bytes, None)
    }

    fn new(bytes: &[u8], list: Option<&str>) -> Self {
        let (head, rest) = bytes.split_at(bytes.len().min(RECIPE_BYTES));
        let (choices, dice) = (&mut Dice::new(head), &mut Dice::new(rest));
        // Few of the other programs give the scheduler much to do, and few regions give the other passes.
        let is_for_nests = list.is_some_and(|list| NEST_PASSES.iter().any(|pass| list.starts_with(pass)));
        let is_region = dice.below(8) >= if is_for_nests { 2 } else { 7 };
        let is_for_runtime = list.is_some_and(|list| list.starts_with("fast-copy"))
            || head.get(RECIPE_BYTES - 1).is_some_and(|byte| byte % RUNTIME_SHARE == 1);
        let rarity =
            head.get(RECIPE_BYTES - 2).filter(|_| !is_for_runtime).map_or(0, |byte| byte % RARE_SHARE);
        let (is_big_endian, is_narrow, is_large) =
            ((1..7).contains(&rarity), (5..13).contains(&rarity), is_region && rarity >= 62);
        let is_iterator = list
            .is_some_and(|list| ITERATOR_PASSES[..2].iter().any(|pass| list.starts_with(pass)))
            || !is_region && (13..19).contains(&rarity);
        let list = list
            .or_else(|| is_region.then(|| choices.pick(&[&NEST_PASSES[..], &["schedule", "-O3"]].concat())));
        let list =
            list.or_else(|| (is_for_runtime && choices.flip()).then(|| choices.pick(&["fast-copy", "-O3"])));
        let list =
            list.or_else(|| (is_iterator && !choices.one_in(4)).then(|| choices.pick(&ITERATOR_PASSES)));
        let (module, calls) = if is_iterator {
            generate::iterator_program(dice, list.is_some_and(|list| list.starts_with("reloads")))
        } else if is_large {
            generate::large_program(dice)
        } else if is_region {
            regions::program(dice)
        } else if is_for_runtime {
            generate::runtime_program(dice)
        } else {
            generate::program(dice, is_big_endian)
        };
        let module = if is_narrow { generate::narrow_pointers(module, &calls) } else { module };
        // Read back, so that handles are numbered as they will be in a saved file.
        let text = module.to_string();
        let module =
            parse(&text).unwrap_or_else(|error| panic!("{error}, at byte {} of\n{text}", error.offset));
        let step_limit = if is_large { generate::large::STEPS } else { STEP_LIMIT };
        Self { module, calls, recipe: Recipe::generate(choices, list), step_limit }
    }

    /// A program with these passes, such as `rotate,unroll<factor=4>` or `-O3`. The bytes still choose
    /// the options of passes that are given none, and whether to skip the profit tests.
    ///
    /// # Errors
    /// If the list is not a pipeline.
    pub fn with_passes(bytes: &[u8], list: &str) -> Result<Self, PipelineError> {
        let case = Self::new(bytes, Some(list));
        case.recipe.pipeline().map(|_| case)
    }

    /// A module, one call of its function `main`, and passes that skip their profit tests.
    ///
    /// # Errors
    /// If the list is not a pipeline.
    pub fn from_parts(module: Module, list: &str, args: Vec<String>) -> Result<Self, PipelineError> {
        let entries = list.split(',').map(str::to_owned).collect();
        let recipe = Recipe { entries, force: true, backend: Backend::Llvm };
        recipe.pipeline().map(|_| Self { module, calls: vec![args], recipe, step_limit: STEP_LIMIT })
    }

    /// The program.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The calls that the program was built for.
    pub fn trials(&self) -> impl Iterator<Item = Trial> {
        self.calls.iter().map(|args| trial(args))
    }
}

pub(crate) fn trial(args: &[String]) -> Trial {
    format!("@{ENTRY}({})", args.join(", ")).parse().expect("this is the form of a call")
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.recipe, self.module)?;
        self.trials().try_for_each(|trial| writeln!(f, ";; run: {trial}"))
    }
}
