//! `loopwright cc`: clang says what it would run, and we run that, with our step inside each compilation.
//! So no flag of the driver is parsed here, and every output has the name that clang would give it.

mod plan;

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::{env, fs};

use super::flags::Flags;
use super::step::Step;
use crate::failure::{self, Failure, Result};
use crate::output::{self, Role};
use crate::tools::{self, LLVM_VERSION, VERSIONS};
use crate::{interrupt, process};
use plan::{Job, Plan};

/// Stands in for the driver of this name.
pub fn stand_in(name: &str, args: &[OsString]) -> Result<ExitCode> {
    let [clang] = tools::find([name], VERSIONS, || None)?;
    launch(&clang, args)
}

pub fn launch(clang: &Path, args: &[OsString]) -> Result<ExitCode> {
    let flags = Flags::from_environment()?;
    match run_plan(clang, args, &flags)? {
        Some(code) => Ok(code),
        None => process::hand_over(Command::new(clang).args(args)),
    }
}

/// Returns nothing if the whole command is better left to the compiler.
fn run_plan(clang: &Path, args: &[OsString], flags: &Flags) -> Result<Option<ExitCode>> {
    let has = |flag: &str| args.iter().any(|arg| arg == flag);
    if has("-###") || has("-fdriver-only") {
        return Ok(None);
    }
    let _deferral = interrupt::defer();
    let scratch = tempfile::Builder::new().prefix("loopwright-").tempdir()?;
    // The driver decides on colours by its own standard error, which is a pipe here.
    let colours = failure::is_coloured();
    let mut query = Command::new(clang);
    query.arg("-###").args(colours.then_some("-fcolor-diagnostics")).args(args).env("TMPDIR", scratch.path());
    let answer = process::capture(&mut query, &[])?;
    let plan = Plan::parse(&answer.stderr);
    if plan.version.is_none_or(|version| version < LLVM_VERSION) {
        let optimizes = ["-O", "-O1", "-O2", "-O3", "-Ofast"].into_iter().any(has);
        return if optimizes { reject_compiler(clang, flags).map(|()| None) } else { Ok(None) };
    }
    if !answer.status.success() || plan.jobs.iter().all(|job| job.level().is_none()) {
        return Ok(None);
    }
    let is_database_flag = |arg: &OsString| arg.as_encoded_bytes().starts_with(b"-MJ");
    if args.iter().any(is_database_flag) || has("-gen-cdb-fragment-path") {
        // The driver itself writes the entries of a compilation database, and `-###` keeps it from that.
        process::capture(Command::new(clang).arg("-fdriver-only").args(args), &[])?;
    }
    Build { clang, flags, scratch: scratch.path() }.run(&plan).map(Some)
}

fn reject_compiler(compiler: &Path, flags: &Flags) -> Result {
    let message = format!(
        "{} is not clang {LLVM_VERSION} or later, so loopwright cannot optimize its code\n\
         install clang {LLVM_VERSION} (`apt install clang-{LLVM_VERSION}`), and build with that",
        compiler.display()
    );
    if flags.optimization.strict {
        return Err(Failure::new(message));
    }
    output::to_stderr(|out| out.write_all(failure::warning(message).as_bytes()));
    Ok(())
}

struct Build<'a> {
    clang: &'a Path,
    flags: &'a Flags,
    scratch: &'a Path,
}

impl Build<'_> {
    /// As in clang's driver, a failure removes the job's output, and stops only the jobs that need it.
    fn run(&self, plan: &Plan) -> Result<ExitCode> {
        let is_verbose = plan.jobs.iter().any(|job| job.is_clang() && job.has("-v"));
        say(if is_verbose { &plan.banner } else { &[] });
        say(&plan.diagnostics);
        let (mut first_failure, mut missing) = (None, Vec::<&Path>::new());
        for job in &plan.jobs {
            if job.args.iter().any(|arg| missing.contains(&Path::new(arg))) {
                missing.extend(job.output());
                continue;
            }
            if is_verbose {
                announce(job);
            }
            let files = job.source().map(Role::Input).into_iter().chain(job.output().map(Role::Output));
            self.flags.optimization.check_apart(&files.collect::<Vec<_>>())?;
            let status = match job.level() {
                Some(level) => self.compile(job, level),
                None => process::run(&mut job.command()),
            };
            if status.as_ref().is_ok_and(ExitStatus::success) {
                continue;
            }
            missing.extend(job.output());
            if let Some(file) = job.output().filter(|file| is_removable(file)) {
                let _ = fs::remove_file(file);
            }
            let status = status?;
            interrupt::check()?;
            self.explain_failure(job, status);
            first_failure = first_failure.or(Some(status));
        }
        Ok(first_failure.map_or(ExitCode::SUCCESS, process::exit_code))
    }

    fn explain_failure(&self, job: &Job, status: ExitStatus) {
        let tool = match (job.is_clang(), job.has("-c") || job.program.to_string_lossy().ends_with("as")) {
            (true, _) if status.code() == Some(1) => return,
            (true, _) => "clang frontend",
            (false, true) => "assembler",
            (false, false) => "linker",
        };
        let driver = self.clang.file_name().unwrap_or_default().display();
        let how = status.code().map_or("due to signal".to_owned(), |code| format!("with exit code {code}"));
        say(format!("{driver}: error: {tool} command failed {how} (use -v to see invocation)\n").as_bytes());
    }

    /// Runs one compilation in two halves, with our step between them.
    fn compile(&self, job: &Job, level: u8) -> Result<ExitStatus> {
        let source = job.source().unwrap_or(Path::new("-"));
        let mut piped = Vec::new();
        if output::is_stream(source) {
            io::stdin().read_to_end(&mut piped)?;
        }
        let raw_file = self.scratch.join("raw.ll");
        let front = process::feed(&mut job.front_end(&raw_file).command(), &piped)?;
        if !front.status.success() {
            say(&front.stderr);
            return Ok(front.status);
        }
        // A later flag, such as `-Xclang -ast-dump`, can replace the action, and there is no IR then.
        let Ok(raw) = fs::read(&raw_file) else {
            say(&front.stderr);
            return Ok(front.status);
        };
        fs::remove_file(&raw_file)?;

        let step = Step {
            flags: self.flags,
            name: &source.to_string_lossy(),
            key: &std::path::absolute(source)?.display().to_string(),
            facts: None,
            level,
            home: Path::new("."),
            reproducers: &env::temp_dir(),
            only_labelled: None,
        };
        let mut messages = Vec::new();
        let improved = step.run(&raw, &mut messages).inspect_err(|_| say(&front.stderr))?;
        let ir = improved.as_ref().map_or(&raw, |improved| &improved.ir);
        let back = process::feed(&mut job.back_end().command(), ir)?;
        let has_warnings = String::from_utf8_lossy(&back.stderr).contains("warning: ");
        // What has gone to a stream cannot be made again.
        let is_final = job.output().is_none_or(|file| !is_removable(file));
        if back.status.success() && (is_final || !has_warnings) {
            say(&[front.stderr, messages, back.stderr].concat());
            return Ok(back.status);
        }
        // The fault may be the program's, as with bad inline assembly or a large frame. The second half has no
        // source, so only a whole compilation can show the line, or see that a pragma silences it.
        let whole = process::feed(&mut job.command(), &piped)?;
        say(&whole.stderr);
        if whole.status.success() && !back.status.success() {
            step.report_failure(&raw, &process::complaint(&back), &mut messages)?;
        }
        say(&messages);
        if whole.status.success() && back.status.success() && improved.is_some() {
            // Our object takes the place of the one that has just been made.
            return Ok(process::feed(&mut job.back_end().command(), ir)?.status);
        }
        Ok(whole.status)
    }
}

/// A stream or a device must stay, and so must a link such as `/dev/stdout`.
fn is_removable(file: &Path) -> bool {
    !output::is_stream(file) && fs::symlink_metadata(file).is_ok_and(|metadata| metadata.is_file())
}

/// Prints a job as `-v` does. CMake reads the linker's libraries from this line.
fn announce(job: &Job) {
    let args = job.args.iter().map(|arg| match arg.to_string_lossy() {
        word if word.contains([' ', '"', '\\', '$']) => format!(" {word:?}"),
        word => format!(" {word}"),
    });
    say(format!(" {:?}{}\n", job.program, args.collect::<String>()).as_bytes());
}

fn say(text: &[u8]) {
    output::to_stderr(|out| out.write_all(text));
}
