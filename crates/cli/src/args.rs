//! The command line.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use loopwright_transforms::{Backend, Level, Pass, Pipeline, PipelineError, passes};

use crate::source::Format;

/// A loop optimizer for LLVM IR (.ll, .bc), Cranelift IR (.clif) and its own IR (.lw)
#[derive(Parser)]
#[command(version, args_override_self = true, after_help = format!("{WRAPPER_HINT}\n\n{}", pass_list()))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Optimize a file
    #[command(after_help = pass_list())]
    Opt(Translate),
    /// Say what becomes of each loop in the source, what stands in the way, and what to change
    #[command(after_help = PASS_HINT, mut_arg("level", |level| level.default_value("3")))]
    Explain(Explain),
    /// Describe a file as it stands: control flow, loops, trip counts, dependences
    Analyze(Analyze),
    /// Optimize a file, then run one of its functions
    #[command(after_help = PASS_HINT)]
    Run(Run),
    /// Optimize a file, then compile it with Cranelift to an object file for this machine
    #[command(after_help = PASS_HINT)]
    Compile(Translate),
    /// Optimize a file, and show what happened to each loop on one HTML page
    #[command(after_help = PASS_HINT)]
    Report(Report),
    /// Run cargo, and optimize each crate that it compiles; the same as `cargo loopwright`
    Cargo(Foreign),
    /// Stand in for clang; `loopwright PATH/TO/clang ARG...` names the compiler, as CMake's launchers do
    Cc(Foreign),
    /// Stand in for clang++
    #[command(name = "c++")]
    Cxx(Foreign),
    /// Optimize one module of a build, for the wrappers
    #[command(hide = true)]
    Step(Step),
}

#[derive(Args)]
#[command(after_help = WRAPPER_HINT)]
pub struct Foreign {
    /// The other tool's arguments
    #[arg(value_name = "ARG", allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[derive(Args)]
pub struct Step {
    #[command(flatten)]
    pub optimization: Optimization,
    /// Optimize only the functions that have a block whose label starts so
    #[arg(long, value_name = "PREFIX")]
    pub only_labelled: Option<String>,
    /// What the user calls the module
    #[arg(long)]
    pub name: String,
    /// What tells the module from the others of the build
    #[arg(long)]
    pub key: String,
    /// Add the facts of `explain` to this file, as one line
    #[arg(long, value_name = "FILE")]
    pub facts: Option<PathBuf>,
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub selection: Selection,
    /// How to print the verdicts
    #[arg(long, default_value = "text")]
    pub format: Notation,
    #[command(flatten)]
    pub optimization: Optimization,
}

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub files: Translate,
}

#[derive(Args, Default)]
pub struct Selection {
    /// Only this function: a symbol, or a Rust or C++ path or the end of one
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Notation {
    Text,
    Json,
}

#[derive(Args)]
pub struct Input {
    /// The input, or - for standard input
    pub file: PathBuf,
    /// The format of the input [default: its extension; ll for standard input]
    #[arg(long, value_name = "FORMAT")]
    pub input_format: Option<Format>,
}

#[derive(Args)]
pub struct Translate {
    #[command(flatten)]
    pub input: Input,
    /// The output, which is replaced whole or not at all; - is standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    pub output: PathBuf,
    #[command(flatten)]
    pub optimization: Optimization,
}

#[derive(Args)]
#[command(next_help_heading = "Optimization")]
pub struct Optimization {
    /// 0 only verifies, 1 cleans up and hoists, 2 also inlines and unrolls, 3 also reorders nests
    #[arg(short = 'O', default_value = "2", value_parser = level_parser(), hide_possible_values = true)]
    pub level: Level,
    /// Run these passes instead of a level's, as in 'rotate,unroll<factor=4>'
    #[arg(long, value_name = "LIST", conflicts_with = "level")]
    pub passes: Option<Pipeline>,
    /// Leave these passes out, as in 'unroll,tile'
    #[arg(long, value_name = "PASSES", value_parser = known_passes)]
    pub disable: Vec<String>,
    /// Print the passes that would run, as --passes takes them, and stop
    #[arg(long)]
    pub print_pipeline: bool,
    /// LLVM's optimizer comes next: keep a function as it came, unless it gains what LLVM would not give it
    #[arg(long)]
    pub before_llvm: bool,
    /// Leave this function alone: a symbol, or a Rust or C++ path or the end of one
    #[arg(long, value_name = "NAME")]
    pub skip_function: Vec<String>,
    /// Leave the functions of these Rust crates alone
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = crate_name)]
    pub skip_crate: Vec<String>,
    /// In a build, stop if Loopwright fails on a module, instead of warning and going on without it
    #[arg(long)]
    pub strict: bool,
    /// Skip the profit tests; legality and the growth budget still hold
    #[arg(long)]
    pub force: bool,
    /// Verify the IR after each pass
    #[arg(long)]
    pub verify_each: bool,
    /// Write what each pass did to each loop as JSON lines; - prints it as text on standard error
    #[arg(long, value_name = "FILE")]
    pub remarks: Option<PathBuf>,
    /// Write the loops' verdicts as an HTML page; in a build, each module adds itself to it
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Also show the remarks of passes that had nothing to do, and the loops of libraries
    #[arg(long)]
    pub all: bool,
    /// The number of threads, which has no effect on the output [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub jobs: Option<usize>,
    /// Take only the first N steps, and name the last one
    #[arg(long, value_name = "N")]
    pub bisect_limit: Option<u64>,
    /// Print what each pass changed and how long it took
    #[arg(long)]
    pub time_passes: bool,
    /// Print each function after each run of this pass
    #[arg(long, value_name = "PASS", hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(passes().map(Pass::name)))]
    pub print_after: Option<String>,
    /// In a build, whose modules share the remarks and the report: what tells this one from the others.
    #[arg(skip)]
    pub module_key: Option<String>,
}

#[derive(Args)]
pub struct Analyze {
    #[command(flatten)]
    pub input: Input,
    /// The analyses, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', required = true)]
    pub print: Vec<Analysis>,
    /// How to print them
    #[arg(long, default_value = "text")]
    pub format: Style,
    #[command(flatten)]
    pub selection: Selection,
    /// First put a front end's variables into registers and its tests at the bottom, so that loops can be counted
    #[arg(long)]
    pub prepare: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Analysis {
    /// The dominator tree
    Domtree,
    /// The post-dominator tree
    Postdomtree,
    /// Dominance frontiers
    Frontier,
    /// Single-entry single-exit regions
    Regions,
    /// Loops and irreducible cycles
    Loops,
    /// Loops with their trip counts and induction variables
    Scev,
    /// Loops with the dependences between their memory accesses
    Deps,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Style {
    Text,
    Json,
    Dot,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub input: Input,
    /// The function to call
    #[arg(long, value_name = "NAME", default_value = "main")]
    pub entry: String,
    /// Run machine code from Cranelift instead of the interpreter
    #[arg(long)]
    pub jit: bool,
    /// The function's arguments
    #[arg(last = true, value_name = "ARG")]
    pub arguments: Vec<String>,
    #[command(flatten)]
    pub optimization: Optimization,
}

fn level_parser() -> impl TypedValueParser<Value = Level> {
    PossibleValuesParser::new(["0", "1", "2", "3"]).map(|digit| match digit.as_str() {
        "0" => Level::O0,
        "1" => Level::O1,
        "2" => Level::O2,
        _ => Level::O3,
    })
}

fn known_passes(list: &str) -> Result<String, PipelineError> {
    Pipeline::standard(Level::O0, Backend::Llvm).without(list).map(|_| list.to_owned())
}

/// A package may have dashes in its name, but its crate has underscores.
fn crate_name(name: &str) -> Result<String, Infallible> {
    Ok(name.replace('-', "_"))
}

const WRAPPER_HINT: &str = "For cargo, cc and c++, LOOPWRIGHT_FLAGS holds further flags of `opt`, such as \
    --remarks or --strict,\nand LOOPWRIGHT_LLVM may name the folder of LLVM's programs.";

const PASS_HINT: &str = "`loopwright opt --help` lists the passes.";

fn pass_list() -> String {
    let mut list = String::from("Passes (options are written as in 'unroll<factor=4;remainder=prolog>'):");
    for pass in passes() {
        let _ = write!(list, "\n  {:16} {}", pass.name(), pass.summary());
        for option in pass.options() {
            let _ = write!(list, "\n  {:16}   {option}: {}", "", option.help);
        }
    }
    list
}
