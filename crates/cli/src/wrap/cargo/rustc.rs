//! Our wrapper of rustc: it asks for bitcode, and sees to it that machine code takes its place.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::{env, fs};

use super::backend::{Backend, MESSAGES};
use super::session::{self, Outcome, Session};
use super::unit::{Form, Unit};
use super::{explain, linker};
use crate::failure::{Failure, Result};
use crate::wrap::flags::{self, Flags};
use crate::{interrupt, output, process, tools};

pub fn compile(rustc: &OsStr, args: &[OsString]) -> Result<ExitCode> {
    let Some(session) = Session::current() else { return process::hand_over(Command::new(rustc).args(args)) };
    let mut command = Command::new(session.wrapper.as_deref().map_or(rustc, Path::as_os_str));
    command.args(session.wrapper.as_ref().map(|_| rustc)).args(args);

    let unit = Unit::new(args);
    // Build scripts run rustc too, with outputs of their own choosing.
    let is_ours = unit.out_dir().is_some_and(|folder| folder.starts_with(&session.build))
        && env::var("CARGO_CRATE_NAME").is_ok_and(|name| name == unit.name());
    if !is_ours || !unit.makes_product() {
        return process::hand_over(&mut command);
    }
    let Some(level) = unit.level() else {
        session
            .record(&Outcome::LeftToRustc("the profile does not optimize for speed; try --release".into()))?;
        return process::hand_over(&mut command);
    };
    let flags = Flags::from_environment()?;
    let tools = session.tools.as_ref().map_err(Failure::new)?;
    let is_skipped = flags.optimization.skip_crate.iter().any(|name| name == unit.name());
    let status =
        match is_skipped.then(|| "--skip-crate names the crate".into()).or(unit.obstacle(&tools.host)) {
            Some(reason) => {
                session.record(&Outcome::LeftToRustc(reason))?;
                process::run(&mut command)?
            }
            None => {
                let _deferral = interrupt::defer();
                let scratch = tempfile::tempdir_in(&session.folder)?;
                let (session, flags, unit, scratch) = (&session, &flags, &unit, scratch.path());
                let status = through_bitcode(
                    &Backend { session, tools, flags, unit, level, scratch },
                    command,
                    rustc,
                    args,
                );
                output::to_stderr(|out| out.write_all(&fs::read(scratch.join(MESSAGES)).unwrap_or_default()));
                status?
            }
        };
    if status.success() {
        depend_on_settings(&unit)?;
    }
    Ok(process::exit_code(status))
}

fn through_bitcode(
    backend: &Backend<'_>,
    mut command: Command,
    rustc: &OsStr,
    args: &[OsString],
) -> Result<ExitStatus> {
    let Backend { unit, scratch, .. } = backend;
    // In one module, the accessors of a nest are in reach of our inliner, and all functions in reach of LLVM's.
    command.arg("-Ccodegen-units=1");
    if unit.form() != Form::Bitcode {
        command.arg("-Clinker-plugin-lto");
    }
    if !unit.needs_early_passes() {
        command.arg("-Cno-prepopulate-passes");
    }
    if unit.merges_dependencies() {
        // rustc would leave thin LTO of bitcode to the linker. With bitcode as an output it keeps the labels of
        // the crate's own functions, which tells them from the dependencies' that have had their turn.
        command.arg("-Clto=fat").arg(joined("--emit=llvm-bc=", &scratch.join("merged.bc")));
    }
    let facts = backend.facts_file();
    if let Some(file) = &facts {
        fs::write(file, "")?;
        command.args((!unit.has_line_tables()).then_some("-Cdebuginfo=line-tables-only"));
    }
    if unit.links() {
        command.arg(joined("-Clinker=", &linker::install(backend, rustc, args)?));
    }
    let status = process::run(&mut command)?;
    if status.success() {
        unit.archives().iter().try_for_each(|archive| compile_members(backend, archive))?;
        // Cargo marks a crate from a registry by capping its lints.
        facts
            .iter()
            .filter(|_| unit.values("--cap-lints").next().is_none())
            .for_each(|file| explain::announce(file));
    }
    Ok(status)
}

fn joined(flag: &str, path: &Path) -> OsString {
    OsString::from_iter([flag.as_ref(), path.as_os_str()])
}

/// Replaces the crate's bitcode in an archive. A static library also has its dependencies' members.
fn compile_members(backend: &Backend<'_>, archive: &Path) -> Result {
    let ar = |operation: &str| {
        let mut ar = Command::new(&backend.tools.ar);
        ar.arg(operation).arg(archive);
        ar
    };
    let (listing, prefix) = (process::read(&mut ar("t"))?, backend.unit.stem() + ".");
    let mut compiled = Vec::new();
    for member in
        listing.lines().filter(|name| name.starts_with(&prefix) && name.ends_with(linker::MODULE_SUFFIX))
    {
        let contents = process::filter(ar("p").arg(member), &[])?;
        if tools::is_bitcode(&contents) {
            compiled.push(backend.compile(member, &contents)?);
        }
    }
    process::filter(ar("rs").args(compiled), &[]).map(drop)
}

/// Cargo rebuilds a crate when a variable changes that its dependency file lists.
fn depend_on_settings(unit: &Unit) -> Result {
    let Some(folder) = unit.out_dir() else { return Ok(()) };
    output::append(&folder.join(unit.stem() + ".d"), |out| {
        [flags::VARIABLE, session::STAMP].iter().try_for_each(|name| {
            let escape = |value: String| value.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r");
            let value = env::var(name).map(|value| format!("={}", escape(value))).unwrap_or_default();
            writeln!(out, "# env-dep:{name}{value}")
        })
    })
}
