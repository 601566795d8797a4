//! The parsers refuse or accept any bytes, and what they accept survives being written and read again.

use super::FailureKind::{InvalidIr, RoundTrip};
use super::{Failure, catching};
use crate::dice::Dice;
use loopwright_ir::text::parse;
use loopwright_ir::{Module, verify};

/// Gives `bytes` to the parsers of `.lw` and of LLVM IR.
///
/// # Errors
/// If one panics, places an error outside the text, or accepts what does not verify or does not round-trip.
pub fn check_parsers(bytes: &[u8]) -> Result<(), Failure> {
    catching(|| {
        let text = String::from_utf8_lossy(bytes);
        match parse(&text) {
            Ok(module) => check_round_trip(&module)?,
            Err(error) if text.is_char_boundary(error.offset) => {}
            Err(error) => return Err(RoundTrip.because(format!("the error `{error}` has no place"))),
        }
        let (module, source) = match loopwright_llvm::read(bytes) {
            Ok(read) => read,
            Err(error) if error.offset <= bytes.len() => return Ok(()),
            Err(error) => return Err(RoundTrip.because(format!("the error `{error}` has no place"))),
        };
        module.functions.iter().try_for_each(verify).map_err(|error| InvalidIr.because(error))?;
        // What the reader keeps as text it does not judge, so the output need only be written.
        loopwright_llvm::write(&module, &source, &mut std::io::sink())
            .map_err(|error| RoundTrip.because(error))
    })
}

pub(super) fn check_round_trip(module: &Module) -> Result<(), Failure> {
    let text = module.to_string();
    let again =
        parse(&text).map_err(|error| RoundTrip.because(format!("the output cannot be read: {error}")))?;
    if again.to_string() == text {
        Ok(())
    } else {
        Err(RoundTrip.because("the output changes when it is read back"))
    }
}

/// `text` with a few words removed, repeated, exchanged or garbled, as `bytes` choose.
pub fn damage(text: &str, bytes: &[u8]) -> Vec<u8> {
    const ODD: [&str; 10] = [
        "-1",
        "4294967295",
        "99999999999999999999999999999999999999999",
        "\"",
        "(",
        "[",
        "{",
        "\\",
        "é",
        "\0",
    ];
    let mut dice = Dice::new(bytes);
    let mut words: Vec<&str> = text.split_inclusive([' ', '\n', '(', ',']).chain([""]).collect();
    for _ in 0..=dice.below(3) {
        let (at, other) = (dice.below(words.len()), dice.pick(&words));
        match dice.below(4) {
            0 => words[at] = "",
            1 => words[at] = other,
            2 => words.insert(at, other),
            _ => words[at] = dice.pick(&ODD),
        }
    }
    words.concat().into_bytes()
}
