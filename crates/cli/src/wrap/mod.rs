//! Standing in for clang and for cargo.
//!
//! ```text
//! front end ──> raw IR ──> the step ──> IR ──> LLVM's optimizer and back end ──> object
//!                  └──── nothing to gain, or a failure ────┘
//! ```
//!
//! Invariants:
//! - What is not an optimized compilation goes to the real tool, with the arguments that we got.
//! - The [`step`] is a process of its own, so a build survives whatever happens to it.
//! - One process works at a time, on one thread, so we use just the job slot that make or cargo gave us.

mod cargo;
mod cc;
mod flags;
pub mod step;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use crate::failure::Result;

/// Runs the wrapper that the command line asks for, if any. Its arguments are another tool's, so our own
/// parser must not see them.
pub fn dispatch(line: &[OsString]) -> Option<Result<ExitCode>> {
    if let Some(folder) = cargo::linker::folder_of(Path::new(line.first()?)) {
        return Some(cargo::linker::link(folder, &line[1..]));
    }
    let (first, args) = line[1..].split_first()?;
    Some(match first.to_str() {
        Some("cargo") => cargo::cargo(args),
        Some("cc") => cc::stand_in("clang", args),
        // Given `CC="loopwright cc"`, the `cc` crate drops the second word when it asks what kind of compiler this is.
        Some("-E") => cc::stand_in("clang", &line[1..]),
        Some("c++") => cc::stand_in("clang++", args),
        _ if is_c_compiler(first) => cc::launch(Path::new(first), args),
        _ if is_rust_compiler(first) => cargo::rustc::compile(first, args),
        _ if is_path_of_program(first) => cc::launch(Path::new(first), args),
        _ => return None,
    })
}

fn file_name(program: &OsStr) -> &str {
    Path::new(program).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn is_c_compiler(program: &OsStr) -> bool {
    let name = file_name(program);
    (name.contains("clang") || name.ends_with("cc") || name.ends_with("++")) && which::which(program).is_ok()
}

/// Cargo gives its wrapper the compiler, or a further wrapper of any name.
fn is_rust_compiler(program: &OsStr) -> bool {
    let is_command = <crate::args::Command as clap::Subcommand>::has_subcommand(&program.to_string_lossy());
    let may_be_rustc = file_name(program) == "rustc" || (cargo::is_in_session() && !is_command);
    may_be_rustc && which::which(program).is_ok()
}

fn is_path_of_program(word: &OsStr) -> bool {
    let is_input = crate::source::Format::of(Path::new(word)).is_some();
    word.as_encoded_bytes().contains(&b'/') && !is_input && which::which(word).is_ok()
}
