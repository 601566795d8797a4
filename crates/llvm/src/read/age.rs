//! Telling the user that a file is refused because an older LLVM wrote it.

use crate::error::{ReadError, Result};
use crate::lexer::{Kind, Lexer};

/// The release whose text we read.
const CURRENT: u32 = 22;
const ADVICE: &str = "compile it with clang 22, or pass it through its own `llvm-as` and then `llvm-dis` 22";

/// The operations that once had constant expressions.
const REMOVED: [&str; 27] = [
    "icmp",
    "fcmp",
    "select",
    "zext",
    "sext",
    "and",
    "or",
    "mul",
    "shl",
    "lshr",
    "ashr",
    "udiv",
    "sdiv",
    "urem",
    "srem",
    "fneg",
    "fadd",
    "fsub",
    "fmul",
    "fdiv",
    "fptrunc",
    "fpext",
    "fptoui",
    "fptosi",
    "uitofp",
    "sitofp",
    "extractvalue",
];

pub(super) fn is_removed_expression(word: &str) -> bool {
    REMOVED.contains(&word)
}

/// Refuses a constant, from `lex` up to the offset `end`, that has a form which LLVM no longer reads.
pub(super) fn check_constant(mut lex: Lexer<'_>, end: usize) -> Result<()> {
    while lex.start < end && lex.kind != Kind::End {
        let word = lex.word();
        // `inrange` used to mark an index, and now has its range in parentheses.
        if is_removed_expression(word) || (word == "inrange" && !lex.peek().is(b'(')) {
            return Err(lex.error(format!("this constant `{word}` is from an older LLVM; {ADVICE}")));
        }
        lex.advance();
    }
    Ok(())
}

/// The error for a call at `offset` whose intrinsic has since gained or lost operands.
pub(super) fn outdated_call(offset: usize) -> ReadError {
    ReadError::new(offset, format!("these operands of the intrinsic are from an older LLVM; {ADVICE}"))
}

/// The error for the `*` at the cursor.
pub(super) fn typed_pointer(lex: &Lexer<'_>) -> ReadError {
    lex.error("typed pointers are from LLVM 14 or older; upgrade the file with `opt -S`")
}

/// Refuses the definition of a type, from `lex` up to the offset `end`, if it has a typed pointer. That may point
/// at the type itself, so it must be found before the definition is followed.
pub(super) fn check_type(mut lex: Lexer<'_>, end: usize) -> Result<()> {
    while lex.start < end && lex.kind != Kind::End {
        if lex.is(b'*') {
            return Err(typed_pointer(&lex));
        }
        lex.advance();
    }
    Ok(())
}

/// Adds a hint to any error in a file that says that an older clang wrote it.
pub(super) fn explain(mut error: ReadError, text: &str) -> ReadError {
    let release =
        text.rsplit_once("clang version ").and_then(|(_, rest)| rest.split_once('.')?.0.parse().ok());
    if let Some(release) =
        release.filter(|&release: &u32| release < CURRENT && !error.message.contains("older"))
    {
        error.message += &format!("; the file is from clang {release}, an older LLVM, so {ADVICE}");
    }
    error
}
