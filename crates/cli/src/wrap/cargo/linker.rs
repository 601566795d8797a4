//! Standing in for rustc's linker: the crate's bitcode is compiled, and the real linker gets machine code.
//!
//! rustc chooses the dialect of its arguments by the linker's name, so it is given a link to this program
//! that has the name of the real one.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use super::backend::Backend;
use super::session::Session;
use super::unit::{Form, Unit};
use crate::failure::{Failure, Result};
use crate::wrap::flags::Flags;
use crate::{process, tools};

/// How the names of the files end that hold rustc's modules.
pub const MODULE_SUFFIX: &str = ".rcgu.o";

/// The folder of the link, by which this program knows its role.
const FOLDER: &str = "loopwright-linker";
/// The file that holds the real linker and rustc's arguments, with zero bytes between them.
const COMMAND: &str = "command";

/// Makes the link that rustc is to run.
pub fn install(backend: &Backend<'_>, rustc: &OsStr, args: &[OsString]) -> Result<PathBuf> {
    let linker = match backend.unit.option("linker") {
        Some(linker) => linker.to_owned(),
        None => default_linker(backend, rustc, args)?,
    };
    let words = std::iter::once(OsStr::new(&linker)).chain(args.iter().map(OsString::as_os_str));
    fs::write(backend.scratch.join(COMMAND), words.map(OsStr::as_bytes).collect::<Vec<_>>().join(&0))?;
    fs::create_dir(backend.scratch.join(FOLDER))?;
    let link = backend.scratch.join(FOLDER).join(Path::new(&linker).file_name().unwrap_or_default());
    std::os::unix::fs::symlink(env::current_exe()?, &link)?;
    Ok(link)
}

/// Only rustc knows a target's linker. It prints the command for an empty program, whether or not that links.
fn default_linker(backend: &Backend<'_>, rustc: &OsStr, args: &[OsString]) -> Result<String> {
    const PROGRAM: &str =
        "#![no_std] #![no_main] #[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }";
    let mut probe = Command::new(rustc);
    // A wrapper of the workspace stands before the compiler.
    probe.args(args.first().filter(|first| Path::new(first).ends_with("rustc")));
    probe.args(["-", "-Cpanic=abort", "--print=link-args", "--out-dir"]).arg(backend.scratch);
    for flag in ["--target", "--sysroot"] {
        probe.args(backend.unit.values(flag).flat_map(|value| [flag, value]));
    }
    probe.args(backend.unit.option("linker-flavor").map(|flavor| format!("-Clinker-flavor={flavor}")));
    let answer = process::capture(&mut probe, PROGRAM.as_bytes())?;
    // The command is printed as `LC_ALL="C" PATH="..." "cc" "-m64" ...`.
    let printed = String::from_utf8_lossy(&answer.stdout);
    let linker = printed.split(' ').find_map(|word| word.strip_prefix('"')?.strip_suffix('"'));
    Ok(linker.unwrap_or("cc").to_owned())
}

/// The scratch folder of the crate, if this program was started through a link of [`install`].
pub fn folder_of(program: &Path) -> Option<&Path> {
    program.parent().filter(|folder| folder.ends_with(FOLDER))?.parent()
}

pub fn link(scratch: &Path, args: &[OsString]) -> Result<ExitCode> {
    let stored = fs::read(scratch.join(COMMAND))?;
    let words: Vec<OsString> =
        stored.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).into()).collect();
    let (linker, unit) = (&words[0], &Unit::new(&words[1..]));
    let (Some(session), Some(level)) = (&Session::current(), unit.level()) else {
        return Err(Failure::usage("this link is only for rustc, under `loopwright cargo`"));
    };
    let (tools, flags) = (session.tools.as_ref().map_err(Failure::new)?, &Flags::from_environment()?);
    let backend = Backend { session, tools, flags, unit, level, scratch };

    let mut command = Command::new(linker);
    for arg in args {
        match arg
            .to_str()
            .and_then(|arg| arg.strip_prefix('@'))
            .filter(|file| file.ends_with("linker-arguments"))
        {
            // rustc moves a very long command into a file: one argument on each line, with spaces escaped.
            Some(file) => {
                let mut kept = String::new();
                for line in fs::read_to_string(file)?.split_inclusive('\n') {
                    let arg = line.trim_end_matches('\n').replace(r"\ ", " ").replace(r"\\", r"\");
                    kept += if prepare_argument(&backend, arg.as_ref())? { line } else { "" };
                }
                fs::write(file, kept)?;
                command.arg(arg);
            }
            None => drop(command.args(prepare_argument(&backend, arg)?.then_some(arg))),
        }
    }
    process::hand_over(&mut command)
}

/// Compiles the module that an argument names, in place. Returns whether the linker is to get the argument.
fn prepare_argument(backend: &Backend<'_>, arg: &OsStr) -> Result<bool> {
    let path = Path::new(arg);
    if let Some(name) = path.file_name().and_then(OsStr::to_str).filter(|name| name.ends_with(MODULE_SUFFIX))
    {
        let contents = fs::read(path)?;
        if tools::is_bitcode(&contents) {
            let compiled = backend.compile(name, &contents)?;
            // The file may be a hard link into rustc's incremental cache, which must keep the bitcode.
            fs::remove_file(path)?;
            fs::copy(compiled, path)?;
        }
    }
    // rustc adds these for the bitcode that we asked for, and a linker without a plug-in refuses them.
    let word = arg.to_string_lossy();
    let is_for_plugin = word.trim_start_matches("-Wl,").starts_with("-plugin-opt=");
    Ok(!is_for_plugin || backend.unit.form() == Form::Bitcode)
}
