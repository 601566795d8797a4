//! Pipelines: lists of passes with their options, in LLVM's spelling.

mod levels;

use crate::passes::{OptionKind, Pass, passes};
use crate::{Backend, Level, Target};
use levels::Sequel;
use std::fmt;
use std::str::FromStr;

/// The items of a list that set its budgets. They name no pass.
const BUDGETS: [(&str, Level); 4] = [
    ("budgets<O0>", Level::O0),
    ("budgets<O1>", Level::O1),
    ("budgets<O2>", Level::O2),
    ("budgets<O3>", Level::O3),
];
/// The budgets of a list that sets none.
const LISTED_BUDGETS: Level = Level::O3;

/// The passes to run, in order. Parse one from `rotate,unroll<factor=4;remainder=prolog>`. It prints in the
/// same spelling, led by an item such as `budgets<O2>` unless it has the budgets of `-O3`.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub(crate) entries: Vec<Entry>,
    /// Sets budgets and thresholds.
    pub(crate) level: Level,
    /// The code generator that a standard pipeline was made for.
    backend: Option<Backend>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub pass: &'static Pass,
    pub args: Args,
}

/// The options that a pipeline gives one pass, checked against the pass's table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Args(Vec<(&'static str, String)>);

impl Args {
    /// The value of a `Choice` or `Text` option.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().rev().find(|(key, _)| *key == name).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.text(name)?.parse().ok()
    }
}

/// Why a list of passes was not understood.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PipelineError {
    /// No pass has this name.
    #[error("there is no pass `{name}`{}", .nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default())]
    #[non_exhaustive]
    UnknownPass {
        /// The name that was given.
        name: String,
        /// A pass whose name is close to it.
        nearest: Option<&'static str>,
    },
    /// The pass has no such option, or the option no such value.
    #[error("`{option}` is not an option of `{pass}`, which takes {expected}")]
    #[non_exhaustive]
    BadOption {
        /// The pass.
        pass: &'static str,
        /// The text that was given.
        option: String,
        /// What the pass takes.
        expected: String,
    },
    /// The options of this pass do not end in `>`.
    #[error("the options of `{0}` must end in `>`, and are separated by `;`")]
    Unclosed(&'static str),
}

impl Pipeline {
    /// The standard pipeline of a level, for this code generator.
    pub fn standard(level: Level, backend: Backend) -> Self {
        Self::of_level(level, Sequel { target: Target::new(backend), optimizes: false })
    }

    /// The pipeline of a level for IR that all of LLVM's optimizer will see next. It has the passes that LLVM lacks, and those
    /// that prepare for them.
    pub fn before_llvm(level: Level) -> Self {
        Self::of_level(level, Sequel { target: Target::new(Backend::Llvm), optimizes: true })
    }

    fn of_level(level: Level, sequel: Sequel) -> Self {
        let entries =
            levels::standard(level, sequel).map(|text| parse_entry(text).expect("a test parses every level"));
        Self { entries: entries.collect(), level, backend: Some(sequel.target.backend) }
    }

    /// The same passes, with the growth budget and the thresholds of `level`.
    #[must_use]
    pub fn with_budgets(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// The same pipeline without any run of the passes in `list`, whose names are separated by commas.
    ///
    /// # Errors
    /// If a name is that of no pass. A pass that is not in the pipeline is no error.
    pub fn without(mut self, list: &str) -> Result<Self, PipelineError> {
        for name in items(list) {
            let unwanted = find_pass(name)?;
            self.entries.retain(|entry| entry.pass.name != unwanted.name);
        }
        Ok(self)
    }

    /// `target`, behind the code generator of this pipeline unless it has chosen another than the default.
    pub(crate) fn costed_for(&self, mut target: Target) -> Target {
        if target.backend == Backend::default() {
            target.backend = self.backend.unwrap_or_default();
        }
        target
    }

    /// The passes, in order.
    pub fn passes(&self) -> impl ExactSizeIterator<Item = &'static Pass> {
        self.entries.iter().map(|entry| entry.pass)
    }
}

/// A list gets the budgets of `-O3`, unless an item such as `budgets<O2>` says otherwise.
impl FromStr for Pipeline {
    type Err = PipelineError;

    fn from_str(list: &str) -> Result<Self, PipelineError> {
        let mut pipeline = Self { entries: Vec::new(), level: LISTED_BUDGETS, backend: None };
        for item in items(list) {
            match BUDGETS.iter().find(|&&(spelling, _)| spelling == item) {
                Some(&(_, level)) => pipeline.level = level,
                None if item.starts_with("budgets") => {
                    let (option, expected) = (item["budgets".len()..].to_owned(), "<O0> to <O3>".to_owned());
                    return Err(PipelineError::BadOption { pass: "budgets", option, expected });
                }
                None => pipeline.entries.push(parse_entry(item)?),
            }
        }
        Ok(pipeline)
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let budgets = BUDGETS.iter().filter(|&&(_, level)| level == self.level && level != LISTED_BUDGETS);
        let budgets = budgets.map(|(spelling, _)| spelling.to_string());
        let items: Vec<String> = budgets.chain(self.entries.iter().map(Entry::to_string)).collect();
        f.write_str(&items.join(","))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_flag =
            |name| self.pass.options.iter().any(|known| known.name == name && known.kind == OptionKind::Flag);
        let spelled = self.args.0.iter().map(|&(name, ref value)| match self.args.flag(name) {
            Some(on) if is_flag(name) => format!("{}{name}", if on { "" } else { "no-" }),
            _ => format!("{name}={value}"),
        });
        match &spelled.collect::<Vec<_>>()[..] {
            [] => f.write_str(self.pass.name),
            options => write!(f, "{}<{}>", self.pass.name, options.join(";")),
        }
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn find_pass(name: &str) -> Result<&'static Pass, PipelineError> {
    passes().find(|pass| pass.name == name).ok_or_else(|| {
        let scored = passes().map(|pass| (strsim::jaro_winkler(name, pass.name), pass.name));
        let nearest = scored.filter(|&(score, _)| score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0));
        PipelineError::UnknownPass { name: name.to_owned(), nearest: nearest.map(|(_, name)| name) }
    })
}

fn parse_entry(text: &str) -> Result<Entry, PipelineError> {
    let (name, options) = text.split_once('<').unwrap_or((text, ">"));
    let pass = find_pass(name)?;
    let options = options.strip_suffix('>').ok_or(PipelineError::Unclosed(pass.name))?;
    let args = options.split(';').map(str::trim).filter(|option| !option.is_empty()).map(|option| {
        parse_option(pass, option).ok_or_else(|| PipelineError::BadOption {
            pass: pass.name,
            option: option.to_owned(),
            expected: match pass.options {
                [] => "none".to_owned(),
                options => options.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            },
        })
    });
    Ok(Entry { pass, args: Args(args.collect::<Result<_, _>>()?) })
}

fn parse_option(pass: &Pass, text: &str) -> Option<(&'static str, String)> {
    pass.options.iter().find_map(|option| {
        let given = || text.strip_prefix(option.name)?.strip_prefix('=');
        let value = match option.kind {
            OptionKind::Flag if text == option.name => "true",
            OptionKind::Flag => (text.strip_prefix("no-") == Some(option.name)).then_some("false")?,
            OptionKind::Number(least, most) => {
                given().filter(|n| n.parse().is_ok_and(|n| (least..=most).contains(&n)))?
            }
            OptionKind::Choice(words) => given().filter(|word| words.contains(word))?,
            OptionKind::Text => given().filter(|text| !text.is_empty())?,
        };
        Some((option.name, value.to_owned()))
    })
}

/// The spelling, such as `factor=2..16`.
impl fmt::Display for crate::PassOption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name;
        f.pad(&match self.kind {
            OptionKind::Flag => format!("[no-]{name}"),
            OptionKind::Number(least, most) => format!("{name}={least}..{most}"),
            OptionKind::Choice(words) => format!("{name}={}", words.join("|")),
            OptionKind::Text => format!("{name}=NAME"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(pipeline: &Pipeline) -> Vec<&'static str> {
        pipeline.passes().map(Pass::name).collect()
    }

    #[test]
    fn each_level_runs_more_than_the_one_below() {
        for backend in [Backend::Llvm, Backend::Cranelift] {
            let levels = [Level::O0, Level::O1, Level::O2, Level::O3];
            let lengths = levels.map(|level| Pipeline::standard(level, backend).entries.len());
            assert!(lengths[0] == 0 && lengths.is_sorted_by(|a, b| a < b), "{lengths:?}");
        }
    }

    #[test]
    fn passes_come_after_those_that_prepare_for_them() {
        let order = names(&Pipeline::standard(Level::O3, Backend::Cranelift));
        let last = |name| order.iter().rposition(|&pass| pass == name).unwrap();
        for (earlier, later, why) in [
            ("inline", "rce", "checks hide in accessors"),
            ("rce", "schedule", "a check is an exit, which pins a nest's order"),
            ("schedule", "peel", "a peeled nest is two, each with a test of its own"),
            ("schedule", "unroll", "an unrolled inner loop cannot be jammed"),
            ("unroll", "strength-reduce", "the copies share one running pointer"),
        ] {
            assert!(last(earlier) < last(later), "{why}");
        }
    }

    #[test]
    fn a_printed_pipeline_parses_to_the_same() {
        let listed = "unroll<no-runtime;factor=4;full>,harden<handler=true>";
        assert_eq!(listed.parse::<Pipeline>().unwrap().to_string(), listed);
        for level in [Level::O0, Level::O1, Level::O2, Level::O3] {
            let pipeline = Pipeline::standard(level, Backend::Cranelift);
            let again: Pipeline = pipeline.to_string().parse().unwrap();
            let args = |of: &Pipeline| of.entries.iter().map(|entry| entry.args.clone()).collect::<Vec<_>>();
            assert_eq!(
                (names(&again), args(&again), again.level),
                (names(&pipeline), args(&pipeline), level)
            );
        }
        assert!(matches!("budgets<O4>".parse::<Pipeline>(), Err(PipelineError::BadOption { .. })));
    }

    #[test]
    fn every_run_of_a_removed_pass_goes() {
        let pipeline: Pipeline = "gvn,unroll<full>,licm,unroll".parse().unwrap();
        assert_eq!(pipeline.clone().without("unroll, tile").unwrap().to_string(), "gvn,licm");
        assert!(matches!(pipeline.without("unrol"), Err(PipelineError::UnknownPass { .. })));
    }

    #[test]
    fn a_standard_pipeline_brings_its_back_end() {
        let cranelift = Target::new(Backend::Cranelift);
        assert_eq!(
            Pipeline::standard(Level::O2, Backend::Cranelift).costed_for(Target::default()),
            cranelift
        );
        assert_eq!(Pipeline::standard(Level::O2, Backend::Llvm).costed_for(cranelift), cranelift);
    }

    #[test]
    fn options_are_checked_against_the_table() {
        let pipeline: Pipeline = "gvn, unroll<factor=4;remainder=prolog>".parse().unwrap();
        assert_eq!(names(&pipeline), ["gvn", "unroll"]);
        assert_eq!(pipeline.entries[1].args.number("factor"), Some(4));
        let error = |list: &str| list.parse::<Pipeline>().unwrap_err();
        assert_eq!(
            error("unrol"),
            PipelineError::UnknownPass { name: "unrol".into(), nearest: Some("unroll") }
        );
        assert_eq!(error("unroll<factor=4"), PipelineError::Unclosed("unroll"));
        assert!(matches!(error("unroll<factor=many>"), PipelineError::BadOption { .. }));
    }
}
