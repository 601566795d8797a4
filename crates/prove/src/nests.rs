//! Draws small nests with checks or with accesses. Unlike the fuzzer's programs they come without arguments, and need not end.

use loopwright_ir::text::parse;
use loopwright_ir::{IntPred, Module};
use loopwright_testgen::Dice;

const PARAMS: [&str; 4] = ["%a", "%b", "%n", "%m"];
/// The bytes of the array in which the interpreter runs an example.
pub const ARRAY_SIZE: u32 = 4096;
/// The analyses cannot tell how these lie to each other. All are in the one array, where the solver puts them.
const POINTERS: [&str; 3] = ["%p", "%q", "%r"];

struct Writer<'w, 'd> {
    dice: &'w mut Dice<'d>,
    width: u32,
    has_memory: bool,
    text: String,
    /// The counters of the loops around, and how many names have been made.
    counters: Vec<String>,
    names: usize,
}

/// A function `main` of some integers and an array.
pub fn draw(dice: &mut Dice<'_>, has_memory: bool) -> Module {
    let width = dice.pick(if has_memory { &[8, 32, 64, 64] } else { &[8, 8, 32, 64] });
    let mut params = PARAMS.map(|param| format!("{param}: i{width}")).join(", ") + ", %len: i64";
    let mut entry = String::new();
    if has_memory {
        params += ", %array: ptr";
        for pointer in POINTERS {
            params += &format!(", {pointer}_offset: i64");
            entry +=
                &format!("{pointer}_at = ptradd %array, {pointer}_offset\n{pointer} = freeze {pointer}_at\n");
        }
    }
    let text = format!("fn @log [effects(observable)]\nfn @main({params}) -> i{width} {{\n{entry}");
    let mut writer = Writer { dice, width, has_memory, text, counters: Vec::new(), names: 0 };
    let result = writer.one_loop();
    let text = format!("{}ret {result}\nfail:\ntrap 1\n}}", writer.text);
    parse(&text).unwrap_or_else(|error| panic!("{error}, at byte {} of\n{text}", error.offset))
}

impl Writer<'_, '_> {
    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    fn value(&mut self, width: u32, definition: String) -> String {
        self.names += 1;
        self.line(format!("%v{}: i{width} = {definition}", self.names));
        format!("%v{}", self.names)
    }

    fn arithmetic(&mut self, op: &str, a: &str, b: &str) -> String {
        let flags = self.dice.pick(&["", "", "nsw", "nuw"]);
        self.value(self.width, format!("{op} {flags} {a}, {b}"))
    }

    /// A parameter, a constant or the counter of a loop around.
    fn invariant(&mut self) -> String {
        match self.dice.below(6) {
            0 => self.dice.number(self.width).to_string(),
            1 if !self.counters.is_empty() => self.counters[0].clone(),
            _ => self.dice.pick(&PARAMS).to_owned(),
        }
    }

    /// Writes a loop, and returns a value that leaves it.
    fn one_loop(&mut self) -> String {
        let (width, at) = (self.width, self.counters.len());
        let start = if self.dice.flip() { "0".to_owned() } else { self.invariant() };
        let (step, limit) =
            (self.dice.pick(&["1", "1", "1", "1", "-1", "-1", "2", "3", "-4", "%b"]), self.invariant());
        let suits = |pred: &IntPred| {
            *pred == IntPred::Ne || !pred.is_equality() && pred.is_less() != step.starts_with('-')
        };
        let preds: Vec<IntPred> = IntPred::ALL.iter().copied().filter(suits).collect();
        let pred = self.dice.pick(&preds).name();
        let (counter, sum, is_top_tested) = (format!("%i{at}"), format!("%sum{at}"), self.dice.flip());
        self.line(format!("jump head{at}({start}, 0)\nhead{at}({counter}: i{width}, {sum}: i{width}):"));
        let is_reloaded = self.has_memory && self.dice.one_in(3);
        let test = |writer: &mut Self, counter: &str, sum: &str, then: String| {
            let limit = if is_reloaded { writer.value(width, "load %r".to_owned()) } else { limit.clone() };
            let goes_on = writer.value(1, format!("icmp {pred} {counter}, {limit}"));
            writer.line(format!("br {goes_on}, {then}, exit{at}({counter}, {sum})"));
        };
        if is_top_tested {
            test(self, &counter, &sum, format!("body{at}"));
            self.line(format!("body{at}:"));
        }
        self.counters.push(counter.clone());
        let addend = if at == 0 && self.dice.one_in(3) {
            self.one_loop()
        } else {
            for _ in 0..1 + self.dice.below(2) {
                if !self.has_memory || self.dice.one_in(3) {
                    self.check();
                }
                if self.has_memory {
                    self.copy();
                }
            }
            if self.dice.one_in(3) { counter.clone() } else { self.invariant() }
        };
        self.counters.pop();
        let (next, total) = (self.arithmetic("add", &counter, step), self.arithmetic("add", &sum, &addend));
        let again = format!("head{at}({next}, {total})");
        if is_top_tested {
            self.line(format!("jump {again}"))
        } else {
            test(self, &next, &total, again)
        }
        self.line(format!("exit{at}(%last{at}: i{width}, %total{at}: i{width}):"));
        self.value(width, format!("add %last{at}, %total{at}"))
    }

    /// A sum of the counters, perhaps scaled and shifted.
    fn index(&mut self) -> String {
        let mut index = self.counters[0].clone();
        if self.dice.one_in(3) {
            let scale = self.dice.pick(&["2", "3", "-1", "%m"]);
            index = self.arithmetic("mul", &index, scale);
        }
        if let Some(counter) = self.counters.get(1).cloned() {
            index = self.arithmetic("add", &index, &counter);
        }
        if self.dice.flip() {
            let (op, offset) = (self.dice.pick(&["add", "sub"]), self.dice.pick(&["1", "7", "%a"]));
            index = self.arithmetic(op, &index, offset);
        }
        index
    }

    fn widened(&mut self, index: String) -> String {
        let cast = self.dice.pick(&["zext", "sext"]);
        if self.width < 64 { self.value(64, format!("{cast} {index}")) } else { index }
    }

    /// Loads an element and stores it elsewhere.
    fn copy(&mut self) {
        let size = self.dice.pick(&[1, 4, 8]);
        let [from, to] = [(); 2].map(|()| {
            let (index, pointer) = (self.index(), self.dice.pick(&POINTERS[..2]));
            let (scaled, moved) = self.dice.pick(&[("", ""), ("nsw", "inbounds")]);
            let index = self.widened(index);
            let offset = self.value(64, format!("mul {scaled} {index}, {size}"));
            self.line(format!("{offset}_at = ptradd {moved} {pointer}, {offset}"));
            offset + "_at"
        });
        let element = self.value(8 * size, format!("load {from} [align(1)]"));
        self.line(format!("store {to}, {element} [align(1)]"));
    }

    fn check(&mut self) {
        let (mut index, mut length) = (self.index(), self.invariant());
        if self.has_memory {
            (index, length) = (self.widened(index), self.value(64, "load %r".to_owned()));
        } else if self.dice.flip() {
            (index, length) = (self.widened(index), "%len".to_owned());
        }
        let pred = if self.dice.flip() { IntPred::Ult } else { self.dice.pick(&IntPred::ALL[1..]) };
        let form = self.dice.below(4);
        let pred = if form == 0 { pred.inverse() } else { pred };
        let (condition, at) = (self.value(1, format!("icmp {} {index}, {length}", pred.name())), self.names);
        self.line(match form {
            0 => format!("trap_if 1, {condition}"),
            1 => format!("guard 1, {condition}"),
            2 => format!("br {condition}, passed{at}, fail\npassed{at}:"),
            _ => format!(
                "br {condition}, then{at}, join{at}\nthen{at}:\ncall @log({index})\njump join{at}\njoin{at}:"
            ),
        });
    }
}
