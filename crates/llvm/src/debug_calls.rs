//! The calls of `llvm.dbg.*` that came before debug records. LLVM refuses a module that has both.

use crate::lexer::{Kind, Lexer, Name};
use crate::metadata::{Metadata, Operand};

pub(crate) const PREFIX: &str = "llvm.dbg.";

/// `KIND`, if the cursor is at `@llvm.dbg.KIND`.
pub(crate) fn kind(lex: &Lexer<'_>) -> Option<String> {
    let spelling = lex.text().strip_prefix('@')?;
    Some(Name::new(spelling).as_intrinsic()?.strip_prefix(PREFIX)?.to_owned())
}

/// The expression with which `#dbg_value` says what `llvm.dbg.addr` said with `expression`.
pub(crate) fn dereferenced(expression: &str, metadata: &Metadata<'_>) -> String {
    let text = Operand(expression).node().and_then(|node| metadata.text(node)).unwrap_or(expression);
    let inside = text.split(['(', ')']).nth(1).unwrap_or_default();
    let mut steps: Vec<&str> = inside.split(',').map(str::trim).filter(|step| !step.is_empty()).collect();
    let end = steps.iter().position(|step| matches!(*step, "DW_OP_stack_value" | "DW_OP_LLVM_fragment"));
    steps.insert(end.unwrap_or(steps.len()), "DW_OP_deref");
    format!("!DIExpression({})", steps.join(", "))
}

/// Spells each such call in `text` as a record.
pub(crate) fn as_records(text: &str, metadata: &Metadata<'_>) -> String {
    let (mut lex, mut out, mut copied) = (Lexer::new(text), String::new(), 0);
    while lex.kind != Kind::End {
        let mut after = lex;
        if let Some(record) = take_call(&mut after, metadata) {
            out.extend([&text[copied..lex.start], &record]);
            (lex, copied) = (after, after.last_end);
        } else {
            lex.advance();
        }
    }
    out + &text[copied..]
}

/// Takes one call and returns its record, which is empty if the call has no location.
fn take_call(lex: &mut Lexer<'_>, metadata: &Metadata<'_>) -> Option<String> {
    let _ = lex.eat_word("tail") || lex.eat_word("notail");
    if !(lex.eat_word("call") && lex.eat_word("void")) {
        return None;
    }
    if lex.is(b'(') {
        lex.skip().ok()?;
    }
    let mut kind = kind(lex)?;
    lex.advance();
    lex.expect(b'(').ok()?;
    let mut operands = Vec::new();
    while lex.next_item(operands.is_empty(), b')').ok()? {
        // The offset that the oldest form had is no metadata, and records have none.
        let (is_metadata, start) = (lex.eat_word("metadata"), lex.start);
        while !lex.is(b',') && !lex.is(b')') {
            lex.skip().ok()?;
        }
        operands.extend(is_metadata.then(|| lex.since(start).to_owned()));
    }
    while lex.kind == Kind::Hash || lex.word() == "nounwind" {
        lex.advance();
    }
    let mut location = None;
    while lex.eat(b',') {
        let (name, start) = (lex.take(), lex.start);
        crate::read::skip_node(lex).ok()?;
        location = location.or((name == "!dbg").then(|| lex.since(start)));
    }
    if let ("addr", [.., expression]) = (&*kind, &mut operands[..]) {
        (kind, *expression) = ("value".into(), dereferenced(expression, metadata));
    }
    Some(
        location
            .map(|location| format!("#dbg_{kind}({}, {location})", operands.join(", ")))
            .unwrap_or_default(),
    )
}
