//! Running other programs.

use std::io::{self, Write};
use std::process::{Child, Command, ExitCode, ExitStatus, Output, Stdio};
use std::thread;

use crate::failure::{Failure, Result};
use crate::interrupt;

/// Runs a program on our own standard streams.
pub fn run(command: &mut Command) -> Result<ExitStatus> {
    supervise(command, |mut child| child.wait())
}

/// Runs a program on `input`, and collects both of its outputs.
pub fn capture(command: &mut Command, input: &[u8]) -> Result<Output> {
    feed(command.stdout(Stdio::piped()), input)
}

/// Runs a program on `input`, and collects its standard error.
pub fn feed(command: &mut Command, input: &[u8]) -> Result<Output> {
    supervise(command.stdin(Stdio::piped()).stderr(Stdio::piped()), |mut child| {
        let stdin = child.stdin.take();
        thread::scope(|scope| {
            // A program that stops reading tells why by its exit status.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output()
        })
    })
}

/// What a program prints for `input`. If it fails, so does this, with its message.
pub fn filter(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let output = capture(command, input)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(Failure::new(format_args!("{} failed: {}", command.get_program().display(), complaint(&output))))
}

/// The text that a program prints.
pub fn read(command: &mut Command) -> Result<String> {
    filter(command, &[]).map(|bytes| String::from_utf8_lossy(&bytes).trim_end().to_owned())
}

/// What a program that failed has to say.
pub fn complaint(output: &Output) -> String {
    match String::from_utf8_lossy(&output.stderr).trim() {
        "" => output.status.to_string(),
        said => said.to_owned(),
    }
}

/// Lets a program take the place of this process.
pub fn hand_over(command: &mut Command) -> Result<ExitCode> {
    #[cfg(unix)]
    {
        let error = std::os::unix::process::CommandExt::exec(command);
        Err(cannot_run(command, &error))
    }
    #[cfg(not(unix))]
    run(command).map(exit_code)
}

/// The status as a shell would report it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from((128 + signal) as u8);
    }
    ExitCode::from(status.code().map_or(1, |code| code as u8))
}

fn supervise<T>(command: &mut Command, wait: impl FnOnce(Child) -> io::Result<T>) -> Result<T> {
    let _deferral = interrupt::defer();
    let outcome = spawn(command).and_then(|(child, _relay)| wait(child));
    outcome.map_err(|error| cannot_run(command, &error))
}

fn cannot_run(command: &Command, error: &io::Error) -> Failure {
    Failure::new(format_args!("cannot run {}: {error}", command.get_program().display()))
}

#[cfg(not(unix))]
fn spawn(command: &mut Command) -> io::Result<(Child, ())> {
    interrupt::check()?;
    Ok((command.spawn()?, ()))
}

/// Starts a child that gets the fatal signals that are sent to us, as long as the [`Relay`] lives.
#[cfg(unix)]
fn spawn(command: &mut Command) -> io::Result<(Child, Relay)> {
    use rustix::process::{Pid, Signal, kill_process};
    use signal_hook::consts::{SIGINT, SIGQUIT};
    use std::io::IsTerminal;

    // A terminal sends the signals of its keys to the child itself.
    let has_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
    let is_relayed = |signal: &i32| !(has_terminal && [SIGINT, SIGQUIT].contains(signal));
    // Listening starts before the check, so that no signal falls between the two.
    let mut signals = signal_hook::iterator::Signals::new(interrupt::fatal_signals().filter(is_relayed))?;
    interrupt::check()?;
    let child = command.spawn()?;
    let (relay, pid) = (Relay(signals.handle()), Pid::from_child(&child));
    thread::Builder::new().spawn(move || {
        for signal in signals.forever().filter_map(Signal::from_named_raw) {
            // The child may have ended already.
            let _ = kill_process(pid, signal);
        }
    })?;
    Ok((child, relay))
}

#[cfg(unix)]
struct Relay(signal_hook::iterator::Handle);

#[cfg(unix)]
impl Drop for Relay {
    fn drop(&mut self) {
        self.0.close();
    }
}
