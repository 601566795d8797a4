//! A conversation with a Z3 process.

use super::Term;
use super::script::{Script, Theory};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

/// Z3 does not count all its work. After this long it is stopped in any case.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether a formula can be true.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Never,
    /// It is for these values of the variables that were asked for. Those that do not matter are `None`.
    With(Vec<Option<u128>>),
    TimedOut,
}

/// The solver, which stays running from one question to the next.
#[derive(Debug)]
pub struct Solver {
    process: Child,
    lines: Receiver<String>,
    effort: u32,
}

impl Solver {
    /// Starts `z3`. A question may take `effort` of its units of work, which do not depend on the machine.
    ///
    /// # Errors
    /// If it cannot be started.
    pub fn start(effort: u32) -> io::Result<Self> {
        let mut process =
            Command::new("z3").arg("-in").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (sender, lines) = mpsc::channel();
        let output = BufReader::new(process.stdout.take().expect("the output is piped"));
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Self { process, lines, effort })
    }

    /// Whether `theory` leaves out no operation of `term`.
    pub(crate) fn is_exact(term: Term<'_>, theory: Theory) -> bool {
        Script::new(term, theory).is_exact
    }

    /// Asks in each of the `theories` in turn, until one gives an answer that is sure.
    pub(crate) fn solve(
        &mut self,
        goal: Term<'_>,
        wanted: &[Term<'_>],
        theories: &[Theory],
    ) -> io::Result<Answer> {
        if goal.as_truth() == Some(false) {
            return Ok(Answer::Never);
        }
        for &theory in theories {
            let Script { text, variables, is_exact } = Script::new(goal, theory);
            let tactic = match theory {
                Theory::Bits if text.contains("forall") || text.contains("to_fp") => "default",
                Theory::Bits => "qfbv",
                Theory::Integers => "(then (with simplify :som true) propagate-values solve-eqs smt)",
            };
            let limit = format!("(set-option :rlimit {})", self.effort);
            let question = format!("(push)\n{text}{limit}(check-sat-using {tactic})(set-option :rlimit 0)");
            let Some(reply) = self.ask(&question)? else {
                *self = Self::start(self.effort)?;
                continue;
            };
            let answer = match reply.as_str() {
                "unsat" => Some(Answer::Never),
                "sat" if is_exact => {
                    let values = wanted
                        .iter()
                        .map(|term| variables.contains(&term.id).then(|| self.value(*term)).transpose());
                    Some(Answer::With(values.collect::<io::Result<_>>()?))
                }
                "sat" | "unknown" => None,
                _ if reply.contains("resource limit") || reply.contains("canceled") => None,
                _ => return Err(io::Error::other(format!("z3 says {reply} to\n{question}"))),
            };
            self.tell("(pop)")?;
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }
        Ok(Answer::TimedOut)
    }

    fn value(&mut self, variable: Term<'_>) -> io::Result<u128> {
        let reply = self.ask(&format!("(eval t{} :completion true)", variable.id))?.unwrap_or_default();
        let number = match reply.split_at_checked(2).unwrap_or_default() {
            ("#x", digits) => u128::from_str_radix(digits, 16),
            ("#b", digits) => u128::from_str_radix(digits, 2),
            ("(-", digits) => digits.trim_matches([' ', ')']).parse().map(u128::wrapping_neg),
            _ => reply.parse::<bool>().map(u128::from).or_else(|_| reply.parse()),
        };
        number.map_err(|_| io::Error::other(format!("z3 gives `{reply}` as a value")))
    }

    fn tell(&mut self, commands: &str) -> io::Result<()> {
        writeln!(self.process.stdin.as_mut().expect("the input is piped"), "{commands}")
    }

    /// The reply, or `None` if that takes too long or the solver has crashed.
    fn ask(&mut self, commands: &str) -> io::Result<Option<String>> {
        self.tell(&format!("{commands}(echo \"end\")"))?;
        let mut reply = String::new();
        loop {
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) if line == "end" => return Ok(Some(reply)),
                Ok(line) => reply += &line,
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => return Ok(None),
            }
        }
    }
}

impl Drop for Solver {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
