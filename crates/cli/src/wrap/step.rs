//! Our own step in a build: what a wrapper does to start it, and what the process then does.
//!
//! The process reads LLVM IR from standard input. It prints a line with the number of loops that it improved,
//! and after that the module, unless all of it is to stay as it came.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use loopwright_ir::Function;
use loopwright_transforms::Backend;

use super::flags::Flags;
use crate::args::{self, Input};
use crate::document::Document;
use crate::failure::{self, Failure, Result};
use crate::source::Source;
use crate::{interrupt, output, process};

/// One module on its way from a front end to LLVM.
pub struct Step<'a> {
    pub flags: &'a Flags,
    /// What the user calls the module.
    pub name: &'a str,
    /// What tells it from the other modules of the build, and stays the same when it is compiled again.
    pub key: &'a str,
    /// See [`args::Step::facts`].
    pub facts: Option<&'a Path>,
    /// The compiler's level, from 1 to 3.
    pub level: u8,
    /// The folder in which the user started the build. Paths in the flags are relative to it.
    pub home: &'a Path,
    pub reproducers: &'a Path,
    /// See [`args::Step::only_labelled`].
    pub only_labelled: Option<&'a str>,
}

pub struct Improved {
    pub ir: Vec<u8>,
    pub loops: usize,
}

impl Step<'_> {
    /// Returns nothing if the module is to stay as it came. Text for the user is added to `messages`.
    pub fn run(&self, ir: &[u8], messages: &mut Vec<u8>) -> Result<Option<Improved>> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("step").args(self.flags.for_level(self.level)).current_dir(self.home);
        command.args(self.only_labelled.map(|label| format!("--only-labelled={label}")));
        command.args([format!("--name={}", self.name), format!("--key={}", self.key)]);
        command.args(self.facts.into_iter().flat_map(|file| [Path::new("--facts"), file]));
        let mut output = process::capture(&mut command, ir)?;
        if output.status.code() == Some(failure::BAD_USAGE.into()) {
            return Err(Failure::usage(process::complaint(&output).trim_start_matches("error: ")));
        }
        let count = output.stdout.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let (true, Ok(loops)) = (output.status.success(), String::from_utf8_lossy(count).parse()) else {
            return self.report_failure(ir, &process::complaint(&output), messages).map(|()| None);
        };
        messages.append(&mut output.stderr);
        output.stdout.drain(..=count.len());
        Ok((!output.stdout.is_empty()).then_some(Improved { ir: output.stdout, loops }))
    }

    /// Saves the input that we failed on. The failure is a warning, or under `--strict` an error.
    pub fn report_failure(&self, ir: &[u8], cause: &str, messages: &mut Vec<u8>) -> Result {
        // A program that was interrupted has not failed.
        interrupt::check()?;
        let reproduction = match self.save(ir) {
            Ok(path) => {
                let flags = self.flags.for_level(self.level);
                let words = ["loopwright", "opt", &path].into_iter().chain(flags.iter().map(String::as_str));
                format!("to reproduce: {}", shlex::try_join(words).unwrap_or_default())
            }
            Err(error) => format!("no reproducer could be saved: {error}"),
        };
        // Tools that watch a build take the word for a failure of it.
        let cause = cause.replace("error: ", "");
        let cause = cause.lines().take(2).map(str::trim).collect::<Vec<_>>().join(" ");
        let name = self.name;
        if self.flags.optimization.strict {
            return Err(Failure::new(format_args!("loopwright failed on {name}: {cause}\n{reproduction}")));
        }
        let warning =
            format!("loopwright failed on {name}, which is built without it: {cause}\n{reproduction}");
        Ok(messages.write_all(failure::warning(warning).as_bytes())?)
    }

    fn save(&self, ir: &[u8]) -> std::io::Result<String> {
        fs::create_dir_all(self.reproducers)?;
        let mut file =
            tempfile::Builder::new().prefix("loopwright-").suffix(".ll").tempfile_in(self.reproducers)?;
        file.write_all(ir)?;
        Ok(file.keep()?.1.display().to_string())
    }
}

/// The process that [`Step::run`] starts.
pub fn serve(args::Step { mut optimization, only_labelled, name, key, facts }: args::Step) -> Result {
    optimization.module_key = Some(key);
    optimization.start_threads()?;
    let mut source = Source::read(&Input { file: "-".into(), input_format: None })?;
    source.name = format!("the IR of {name}");
    let mut document = Document::parse(&source)?;
    if optimization.print_pipeline {
        let pipeline = optimization.pipeline(Backend::Llvm);
        output::to_stderr(|out| writeln!(out, "{pipeline}"));
    }
    let mut options = optimization.options(Backend::Llvm);
    if let Some(prefix) = only_labelled {
        let has_label = |func: &Function| {
            func.blocks().any(|block| func.block_name(block).is_some_and(|label| label.starts_with(&prefix)))
        };
        let others = document.module.functions.iter().filter(|func| !has_label(func));
        options.skip_functions.extend(others.map(|func| func.name().to_owned()));
    }
    let report = match facts {
        Some(file) => {
            let (report, explanation) = optimization.explain(&mut document, options)?;
            output::append(&file, |out| writeln!(out, "{}", serde_json::to_string(&explanation)?))?;
            report
        }
        None => optimization.apply(&mut document, options)?,
    };
    optimization.undo_needless_work(&mut document, &report);
    output::to_stdout(|out| writeln!(out, "{}", optimization.gains(&report).count()))?;
    if !document.module.functions.is_empty() {
        document.write(Path::new("-"), source.format)?;
    }
    // The process ends here, and freeing a large module piece by piece would only delay that.
    std::mem::forget(document);
    Ok(())
}
