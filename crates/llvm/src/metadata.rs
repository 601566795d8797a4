//! Metadata nodes. They stay text, and are parsed when a question is asked of them.

use crate::MAX_NESTING;
use crate::lexer::{Kind, Lexer, Name, unescape};
use loopwright_ir::{Disabled, LoopHints, Request};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// The most lexical scopes between a location and its function. In Rust, each `let` opens one.
const MAX_SCOPES: usize = 4096;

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
    /// The function that it was written in: its symbol if that is recorded, or else its name.
    pub function: String,
    /// The line on which that function starts; 0 if there is none.
    pub function_line: u32,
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
        match self.0.split_whitespace().last()? {
            "true" => Some(1),
            "false" => Some(0),
            number => number.parse().ok(),
        }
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

/// What an operand is, whatever its spelling.
#[derive(PartialEq, Eq, Hash)]
enum Meaning<'a> {
    Node(u32),
    String(Name<'a>),
    Int(i128),
    Other(&'a str),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Metadata<'a> {
    /// The nodes from number 0 up, as far as they came in order. Files nearly always have them so.
    in_order: Vec<&'a str>,
    others: FxHashMap<u32, &'a str>,
    /// For each type, alias scope or domain, the one node that stands for all with its contents.
    twins: FxHashMap<u32, u32>,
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

    /// Finds which of these tuples are equal. LLVM makes one node of those, whatever their numbers.
    pub(crate) fn find_twins(&mut self, tuples: &[u32]) {
        let (mut waiting, mut by_contents) = (tuples.iter().copied().collect(), FxHashMap::default());
        tuples.iter().for_each(|&node| self.find_twin(node, &mut waiting, &mut by_contents, 0));
    }

    fn find_twin(
        &mut self,
        node: u32,
        waiting: &mut FxHashSet<u32>,
        by_contents: &mut FxHashMap<Vec<Meaning<'a>>, u32>,
        depth: usize,
    ) {
        // It is taken off first, so that a cycle ends.
        if depth == MAX_NESTING || !waiting.remove(&node) {
            return;
        }
        let mut contents = Vec::new();
        for operand in self.operands(node) {
            contents.push(match (operand.node(), operand.string(), operand.int()) {
                (Some(inner), ..) => {
                    self.find_twin(inner, waiting, by_contents, depth + 1);
                    Meaning::Node(self.first_twin(inner))
                }
                (_, Some(text), _) => Meaning::String(Name::quoted(text)),
                (.., Some(number)) => Meaning::Int(number),
                _ => Meaning::Other(operand.0),
            });
        }
        let first = *by_contents.entry(contents).or_insert(node);
        self.twins.extend((first != node).then_some((node, first)));
    }

    /// The node that stands for all that are equal to `node`.
    pub(crate) fn first_twin(&self, node: u32) -> u32 {
        self.twins.get(&node).copied().unwrap_or(node)
    }

    /// Whether one of the `lists` of module flags turns on the flag `name`.
    pub(crate) fn has_module_flag(&self, lists: &[&'a str], name: &str) -> bool {
        let flags = lists.iter().flat_map(|&list| self.operands_of(Operand(list)));
        flags.map(|flag| self.operands_of(flag)).any(|flag| {
            matches!(flag[..], [_, key, value] if key.string() == Some(name) && value.int() != Some(0))
        })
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

    /// The fields of a `DILocation`. Every instruction has one, and they are plain, so this does without the lexer.
    pub(crate) fn location_fields(&self, node: u32) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
        let fields =
            self.after_kind(node, "!DILocation")?.trim_ascii_start().strip_prefix('(')?.strip_suffix(')')?;
        // A node that is written in place has no number by which a copy could name it, and a comment hides commas.
        let is_plain = memchr::memchr3(b'(', b';', b'/', fields.as_bytes()).is_none();
        // A field is too short for the search of `str::split` to pay for starting up.
        let mut rest = is_plain.then_some(Some(fields))?;
        Some(std::iter::from_fn(move || {
            let text = rest?;
            let end = text.bytes().position(|byte| byte == b',').unwrap_or(text.len());
            rest = text.get(end + 1..);
            Some(text[..end].trim_ascii())
        }))
    }

    /// The source construct that the instructions at a location belong to, for stepping in a debugger.
    pub(crate) fn atom_group(&self, node: u32) -> Option<u64> {
        // No other field has this capital, and most locations have no group.
        let text = self.text(node)?;
        let at = memchr::memrchr(b'G', text.as_bytes()).filter(|&at| text[..at].ends_with("atom"))?;
        let rest = text[at..].strip_prefix("Group:")?;
        rest.split([',', ')']).next()?.trim_ascii().parse().ok().filter(|&group| group != 0)
    }

    pub(crate) fn location(&self, node: u32) -> Option<Location> {
        let (mut line, mut column, mut scope, mut inlined_at) = (0, 0, None, None);
        for field in self.location_fields(node)?.map(str::as_bytes) {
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
        let text = |node, label| {
            Some(String::from_utf8_lossy(&unescape(self.field(node, label)?.string()?)).into_owned())
        };
        // Malformed scopes can form a cycle.
        let scopes = std::iter::successors(Some(scope), |&inner| self.field(inner, "scope:")?.node());
        let function = scopes.take(MAX_SCOPES).find(|&scope| self.is_a(scope, "!DISubprogram"));
        let function_line =
            function.and_then(|function| self.field(function, "line:")?.int()?.try_into().ok());
        Some(Position {
            file: text(file, "filename:")?,
            directory: text(file, "directory:").unwrap_or_default(),
            line,
            column,
            function: function
                .and_then(|node| text(node, "linkageName:").or(text(node, "name:")))
                .unwrap_or_default(),
            function_line: function_line.unwrap_or(0),
        })
    }

    /// Adds one operand of an `llvm.loop` node to `hints`. Returns whether they now say all that it says.
    pub(crate) fn add_loop_property(&self, property: Operand<'a>, hints: &mut LoopHints) -> bool {
        let operands = self.operands_of(property);
        let name = operands.first().and_then(|name| name.string()).unwrap_or_default();
        let count = operands.get(1).and_then(|count| u32::try_from(count.int()?).ok());
        let factor = count.filter(|&count| count > 0).map_or(Request::None, Request::Factor);
        match (name.strip_prefix("llvm.loop.").unwrap_or_default(), count) {
            ("vectorize.enable", Some(0)) | ("vectorize.width" | "isvectorized", Some(1)) => {
                hints.disabled |= Disabled::VECTORIZE
            }
            ("vectorize.enable", _) if hints.vectorize == Request::None => hints.vectorize = Request::Enable,
            ("vectorize.width", _) => hints.vectorize = factor,
            ("interleave.count", _) => hints.interleave = factor,
            _ => {}
        }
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
            // These tell LLVM more than they tell us, so they are copied and never made up.
            _ if reserves_loop(name, count) => {
                hints.disabled |= Disabled::GROWTH;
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

/// Whether a loop with this property is LLVM's to transform. It warns if it cannot do what the source asked for, and
/// a promise that iterations are independent speaks of them as they are.
fn reserves_loop(property: &str, value: Option<u32>) -> bool {
    match property.strip_prefix("llvm.loop.").unwrap_or_default() {
        "disable_nonforced" | "parallel_accesses" => true,
        "vectorize.enable" | "distribute.enable" => value == Some(1),
        "vectorize.width" | "interleave.count" => value > Some(1),
        other => other.contains(".followup"),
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
