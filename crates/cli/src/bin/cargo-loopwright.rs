//! `cargo loopwright ARG...` is `loopwright cargo ARG...`. This program only starts its sibling, so that the
//! optimizer is linked and installed once.

use std::env;
use std::io;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    start().unwrap_or_else(|error| {
        eprintln!("error: cannot run `loopwright`, which must be beside `cargo-loopwright`: {error}");
        ExitCode::FAILURE
    })
}

fn start() -> io::Result<ExitCode> {
    // Cargo repeats the name of the subcommand.
    let mut args = env::args_os().skip(1).peekable();
    args.next_if(|arg| arg == "loopwright");
    let mut command = Command::new(env::current_exe()?.canonicalize()?.with_file_name("loopwright"));
    command.arg("cargo").args(args);
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    Ok(ExitCode::from(command.status()?.code().map_or(1, |code| code as u8)))
}
