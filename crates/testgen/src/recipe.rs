//! Which passes a case runs, and how.

use crate::dice::Dice;
use loopwright_transforms::{
    Architecture, Backend, Level, OptionKind, Options, Pass, Pipeline, PipelineError, Target, passes,
};
use std::fmt;

/// Passes after which the others have more to do, in a useful order.
const PREPARATION: [&str; 6] = ["mem2reg", "inline", "simplify", "rotate", "licm", "gvn"];

#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    /// Passes with their options, or one of `-O1`, `-O2` and `-O3`.
    pub entries: Vec<String>,
    pub force: bool,
    pub backend: Backend,
}

impl Recipe {
    /// A recipe with the passes of `list`, or with any.
    pub fn generate(dice: &mut Dice<'_>, list: Option<&str>) -> Self {
        // A pass with more options has more paths, and is drawn more often.
        let all: Vec<&str> = passes().flat_map(|pass| vec![pass.name(); 2 + pass.options().len()]).collect();
        let names = match (list, dice.below(8)) {
            (Some(list), _) => list.split(',').map(str::trim).collect(),
            (None, 0) => vec![dice.pick(&all)],
            (None, 1..4) => {
                let mut names: Vec<&str> =
                    PREPARATION.into_iter().filter(|name| all.contains(name) && dice.flip()).collect();
                names.push(dice.pick(&all));
                // A clean-up acts on flags and scopes that were wrongly kept.
                names.extend(
                    ["gvn", "simplify"].into_iter().filter(|name| all.contains(name) && dice.one_in(4)),
                );
                names
            }
            (None, 4..7) => (0..2 + dice.below(6)).map(|_| dice.pick(&all)).collect(),
            (None, _) => vec![dice.pick(&["-O2", "-O3", "-O3", "-O1"])],
        };
        let entry = |name: &str| {
            passes().find(|pass| pass.name() == name).map_or(name.to_owned(), |pass| with_options(dice, pass))
        };
        let entries = names.into_iter().map(entry).collect();
        Self { entries, force: !dice.one_in(3), backend: dice.pick(&[Backend::Llvm, Backend::Cranelift]) }
    }

    pub fn pipeline(&self) -> Result<Pipeline, PipelineError> {
        match self.entries.join(",").as_str() {
            "-O1" => Ok(Pipeline::standard(Level::O1, self.backend)),
            "-O2" => Ok(Pipeline::standard(Level::O2, self.backend)),
            "-O3" => Ok(Pipeline::standard(Level::O3, self.backend)),
            list => list.parse(),
        }
    }

    /// The options for a run of at most `steps` steps.
    pub fn options(&self, steps: u64) -> Options {
        let mut options = Options::default();
        // This machine has all the vector operations that any has.
        let target = Target::for_cpu(self.backend, Architecture::X86_64, "", "+sse4.2");
        (options.force, options.target, options.bisect_limit) = (self.force, target, Some(steps));
        (options.verify_each, options.remarks, options.time_passes) = (true, true, true);
        options
    }
}

fn with_options(dice: &mut Dice<'_>, pass: &Pass) -> String {
    let (mut chosen, quarters_given) = (Vec::new(), dice.pick(&[0, 1, 2, 3, 3]));
    for option in pass.options() {
        let name = option.name;
        chosen.push(match option.kind {
            _ if dice.below(4) >= quarters_given => continue,
            OptionKind::Flag => format!("{}{name}", dice.pick(&["", "no-"])),
            OptionKind::Number(least, most) => {
                let above = dice.pick(&[0, 1, 2, 3, 4, 5, 6, 8, 100, 1000]);
                format!("{name}={}", least.saturating_add(above).min(most))
            }
            OptionKind::Choice(words) => format!("{name}={}", dice.pick(words)),
            _ => continue,
        });
    }
    if chosen.is_empty() { pass.name().to_owned() } else { format!("{}<{}>", pass.name(), chosen.join(";")) }
}

/// The directives of a file test.
impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, ";; passes: {}", self.entries.join(","))?;
        f.write_str(if self.force { ";; force\n" } else { "" })?;
        f.write_str(if self.backend == Backend::Cranelift { ";; backend: cranelift\n" } else { "" })
    }
}
