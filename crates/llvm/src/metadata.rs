//! Metadata nodes. They stay text, and are parsed when a question is asked of them.

use crate::lexer::{Kind, Lexer, unescape};
use loopwright_ir::{LoopHints, Request};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A place in the source program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The file's name as the compiler was given it.
    pub file: String,
    /// The folder that a relative `file` starts from; empty if it is not recorded.
    pub directory: String,
    /// The line, from 1; 0 if there is none.
    pub line: u32,
    /// The column, from 1; 0 if there is none.
    pub column: u32,
}

/// The text of one operand or field: `!7`, `!"name"`, `i32 4`, or a node written in place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand<'a>(pub &'a str);

impl<'a> Operand<'a> {
    pub(crate) fn node(self) -> Option<u32> {
        self.0.strip_prefix('!')?.parse().ok()
    }

    pub(crate) fn string(self) -> Option<&'a str> {
        self.0.trim_start_matches('!').strip_prefix('"')?.strip_suffix('"')
    }

    pub(crate) fn int(self) -> Option<i128> {
        self.0.split_whitespace().last()?.parse().ok()
    }
}

/// A `DILocation`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    pub line: u32,
    pub column: u32,
    pub scope: u32,
    pub inlined_at: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Metadata<'a> {
    /// The nodes from number 0 up, as far as they came in order. Files nearly always have them so.
    in_order: Vec<&'a str>,
    others: FxHashMap<u32, &'a str>,
    /// The nodes that stood inside an instruction. We gave them numbers, so we must define them.
    pub numbered_by_us: Vec<u32>,
    /// Above every node's number.
    pub bound: u32,
}

impl<'a> Metadata<'a> {
    /// Whether the number was free.
    pub(crate) fn define(&mut self, node: u32, text: &'a str) -> bool {
        self.bound = self.bound.max(node + 1);
        let is_free = self.text(node).is_none();
        if node as usize == self.in_order.len() {
            self.in_order.push(text);
        } else {
            self.others.insert(node, text);
        }
        is_free
    }

    pub(crate) fn text(&self, node: u32) -> Option<&'a str> {
        self.in_order.get(node as usize).or_else(|| self.others.get(&node)).copied()
    }

    /// The operands of the tuple `node`; none for any other node.
    pub(crate) fn operands(&self, node: u32) -> SmallVec<[Operand<'a>; 4]> {
        items(self.text(node).unwrap_or_default(), b'{').map(|(_, operand)| operand).collect()
    }

    /// The operands of a tuple that is named or written in place.
    pub(crate) fn operands_of(&self, tuple: Operand<'a>) -> SmallVec<[Operand<'a>; 4]> {
        let text = tuple.node().and_then(|node| self.text(node)).unwrap_or(tuple.0);
        items(text, b'{').map(|(_, operand)| operand).collect()
    }

    /// Whether `node` is a specialized node such as `!DILocation`.
    pub(crate) fn is_a(&self, node: u32, kind: &str) -> bool {
        self.after_kind(node, kind).is_some()
    }

    #[inline]
    fn after_kind(&self, node: u32, kind: &str) -> Option<&'a str> {
        let text = self.text(node)?;
        text.strip_prefix("distinct").unwrap_or(text).trim_ascii_start().strip_prefix(kind)
    }

    pub(crate) fn field(&self, node: u32, label: &str) -> Option<Operand<'a>> {
        items(self.text(node)?, b'(').find(|&(found, _)| found == label).map(|(_, operand)| operand)
    }

    /// Every instruction has a location, and its fields are plain, so this does without the lexer.
    pub(crate) fn location(&self, node: u32) -> Option<Location> {
        let fields = self.after_kind(node, "!DILocation")?.trim_ascii_start().strip_prefix('(')?;
        // A node that is written in place has no number by which a copy could name it.
        if fields.contains('(') {
            return None;
        }
        let (mut line, mut column, mut scope, mut inlined_at) = (0, 0, None, None);
        for field in fields.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii_start) {
            if let Some(value) = field.strip_prefix(b"line:") {
                line = leading_number(value)?;
            } else if let Some(value) = field.strip_prefix(b"column:") {
                column = leading_number(value)?;
            } else if let Some(value) = field.strip_prefix(b"scope:") {
                scope = Some(leading_number(value)?);
            } else if let Some(value) = field.strip_prefix(b"inlinedAt:") {
                inlined_at = leading_number(value);
            }
        }
        Some(Location { line, column, scope: scope?, inlined_at })
    }

    pub(crate) fn position(&self, node: u32) -> Option<Position> {
        let Location { line, column, scope, .. } = self.location(node)?;
        let file = self.field(scope, "file:")?.node()?;
        let text =
            |label| Some(String::from_utf8_lossy(&unescape(self.field(file, label)?.string()?)).into_owned());
        Some(Position {
            file: text("filename:")?,
            directory: text("directory:").unwrap_or_default(),
            line,
            column,
        })
    }

    /// Adds one operand of an `llvm.loop` node to `hints`. Returns whether they now say all that it says.
    pub(crate) fn add_loop_property(&self, property: Operand<'a>, hints: &mut LoopHints) -> bool {
        let operands = self.operands_of(property);
        let name = operands.first().and_then(|name| name.string()).unwrap_or_default();
        let count = operands.get(1).and_then(|count| u32::try_from(count.int()?).ok());
        let factor = count.filter(|&count| count > 0).map_or(Request::None, Request::Factor);
        match name {
            "llvm.loop.mustprogress" => hints.must_progress = true,
            "llvm.loop.unroll.enable" if hints.unroll == Request::None => hints.unroll = Request::Enable,
            "llvm.loop.unroll.full" => hints.unroll = Request::Full,
            "llvm.loop.unroll.count" => hints.unroll = factor,
            "llvm.loop.unroll_and_jam.enable" if hints.unroll_and_jam == Request::None => {
                hints.unroll_and_jam = Request::Enable;
            }
            "llvm.loop.unroll_and_jam.count" => hints.unroll_and_jam = factor,
            "llvm.loop.unroll.enable" | "llvm.loop.unroll_and_jam.enable" => {}
            "llvm.loop.disable_nonforced" => {
                // To LLVM it also forbids vectorizing, so it is copied and never made up.
                hints.disabled |= loopwright_ir::Disabled::GROWTH;
                return false;
            }
            _ => match crate::spelling::DISABLING.iter().find(|&&(known, _)| known == name) {
                Some(&(_, disabled)) => hints.disabled |= disabled,
                None => return false,
            },
        }
        true
    }
}

/// The number, or the node's number, with which `text` begins.
fn leading_number(text: &[u8]) -> Option<u32> {
    let text = text.trim_ascii_start();
    let mut digits =
        text.strip_prefix(b"!").unwrap_or(text).iter().map_while(|&byte| char::from(byte).to_digit(10));
    let first = digits.next()?;
    digits.try_fold(first, |number, digit| number.checked_mul(10)?.checked_add(digit))
}

/// The items, with their labels, of a node whose first bracket is `open`.
fn items(text: &str, open: u8) -> impl Iterator<Item = (&str, Operand<'_>)> {
    let mut lex = Lexer::new(text);
    while matches!(lex.kind, Kind::Word | Kind::Meta | Kind::Punct(b'!')) {
        lex.advance();
    }
    let mut more = lex.eat(open);
    std::iter::from_fn(move || {
        let label = if more && lex.kind == Kind::Label { lex.take() } else { "" };
        let start = lex.start;
        while more && !matches!(lex.kind, Kind::Punct(b',' | b')' | b'}')) {
            lex.skip().ok()?;
        }
        let item = (more && lex.start > start).then(|| (label, Operand(lex.since(start))));
        more = more && lex.eat(b',');
        item
    })
}
