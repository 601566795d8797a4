//! Draws small nests with checks or with accesses. Unlike the fuzzer's programs they come without arguments, and need not end.

use loopwright_ir::text::parse;
use loopwright_ir::{IntPred, Module};
use loopwright_testgen::Dice;

const PARAMS: [&str; 4] = ["%a", "%b", "%n", "%m"];
const STEPS: [&str; 10] = ["1", "1", "1", "1", "-1", "-1", "2", "3", "-4", "%b"];
/// The bytes of the array in which the interpreter runs an example.
pub const ARRAY_SIZE: u32 = 4096;
/// The analyses cannot tell how these lie to each other. All are in the one array, where the solver puts them.
const POINTERS: [&str; 3] = ["%p", "%q", "%r"];

/// What the innermost loop of a nest does.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Checks,
    /// It copies elements, with checks and limits that it loads again.
    Reloads,
    /// It only copies elements, perhaps under a condition, as suits the scheduler and the vectorizer.
    Copies,
    /// It copies elements in a linear memory, by addresses of 32 bits, and may use up fuel.
    LinearMemory,
}

struct Writer<'w, 'd> {
    dice: &'w mut Dice<'d>,
    width: u32,
    work: Work,
    text: String,
    /// The counters of the loops around, and how many names have been made.
    counters: Vec<String>,
    names: usize,
}

/// A function `main` of some integers and an array.
pub fn draw(dice: &mut Dice<'_>, work: Work) -> Module {
    let width = dice.pick(match work {
        Work::Checks => &[8, 8, 32, 64],
        Work::Reloads | Work::Copies => &[8, 32, 64, 64],
        Work::LinearMemory => &[32],
    });
    let mut params = PARAMS.map(|param| format!("{param}: i{width}")).join(", ") + ", %len: i64";
    let mut entry = String::new();
    if work != Work::Checks {
        params += ", %array: ptr";
        for pointer in POINTERS {
            params += &format!(", {pointer}_offset: i64");
            entry +=
                &format!("{pointer}_at = ptradd %array, {pointer}_offset\n{pointer} = freeze {pointer}_at\n");
        }
    }
    if work == Work::LinearMemory {
        // The solver takes the length for any number. The interpreter needs the true one.
        entry += &format!("%length_at = alloca 8\nstore %length_at, i64 {ARRAY_SIZE}\n");
        entry += "%memory = linear_memory %array, %length_at\n";
    }
    let text = format!("fn @log [effects(observable)]\nfn @main({params}) -> i{width} {{\n{entry}");
    let mut writer = Writer { dice, width, work, text, counters: Vec::new(), names: 0 };
    let result = writer.one_loop();
    let text = format!("{}ret {result}\nfail:\ntrap 1\n}}", writer.text);
    parse(&text).unwrap_or_else(|error| panic!("{error}, at byte {} of\n{text}", error.offset))
}

impl Writer<'_, '_> {
    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    fn define(&mut self, ty: &str, definition: String) -> String {
        self.names += 1;
        self.line(format!("%v{}: {ty} = {definition}", self.names));
        format!("%v{}", self.names)
    }

    fn value(&mut self, width: u32, definition: String) -> String {
        self.define(&format!("i{width}"), definition)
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
        // Vectors need steps of one element.
        let steps = if self.work == Work::Copies && !self.dice.one_in(3) { &STEPS[..6] } else { &STEPS };
        let (step, limit) = (self.dice.pick(steps), self.invariant());
        let suits = |pred: &IntPred| {
            *pred == IntPred::Ne || !pred.is_equality() && pred.is_less() != step.starts_with('-')
        };
        let preds: Vec<IntPred> = IntPred::ALL.iter().copied().filter(suits).collect();
        let pred = self.dice.pick(&preds).name();
        let (counter, sum, is_top_tested) = (format!("%i{at}"), format!("%sum{at}"), self.dice.flip());
        self.line(format!("jump head{at}({start}, 0)\nhead{at}({counter}: i{width}, {sum}: i{width}):"));
        if self.work == Work::LinearMemory && self.dice.one_in(3) {
            self.use_fuel();
        }
        let is_reloaded = self.work == Work::Reloads && self.dice.one_in(3);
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
        let addend = if at == 0 && self.dice.one_in(3) != (self.work == Work::Copies) {
            self.one_loop()
        } else {
            for _ in 0..1 + self.dice.below(2) {
                self.statement();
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

    fn statement(&mut self) {
        match (self.work, self.dice.one_in(3)) {
            (Work::Checks, _) => self.check(),
            (Work::Reloads | Work::LinearMemory, true) => {
                self.check();
                self.copy();
            }
            (Work::Copies, true) if self.counters.len() > 1 => {
                let (index, limit, pred) =
                    (self.index(), self.invariant(), self.dice.pick(&IntPred::ALL[1..]));
                let (condition, at) =
                    (self.value(1, format!("icmp {} {index}, {limit}", pred.name())), self.names);
                self.line(format!("br {condition}, then{at}, join{at}\nthen{at}:"));
                self.copy();
                self.line(format!("jump join{at}\njoin{at}:"));
            }
            _ => self.copy(),
        }
    }

    fn use_fuel(&mut self) {
        let (fuel, charge) = (self.value(64, "load volatile poll %r".to_owned()), self.dice.pick(&[1, 3]));
        let left = self.value(64, format!("sub {fuel}, {charge}"));
        let (is_empty, at) = (self.value(1, format!("icmp sle {left}, 0")), self.names);
        self.line(format!("store %r, {left}\nbr {is_empty}, fail, passed{at}\npassed{at}:"));
    }

    /// A sum of the counters, perhaps scaled and shifted.
    fn index(&mut self) -> String {
        let mut index = self.counters[0].clone();
        let has_two_strides = self.work == Work::Copies && self.dice.one_in(10);
        if has_two_strides || self.dice.one_in(3) {
            let scale = if has_two_strides { "%m" } else { self.dice.pick(&["2", "3", "-1", "%m"]) };
            index = self.arithmetic("mul", &index, scale);
        }
        if let Some(mut counter) = self.counters.get(1).cloned() {
            if has_two_strides {
                counter = self.arithmetic("mul", &counter, "%b");
            }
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

    /// Loads an element and stores it elsewhere, field by field.
    fn copy(&mut self) {
        let size = self.dice.pick(&[1, 4, 8]);
        let fields = if self.work == Work::Copies && self.dice.one_in(4) { 2 } else { 1 };
        let [from, to] = [(); 2].map(|()| self.address(size * fields));
        let flags = if self.work == Work::LinearMemory { "traps" } else { "" };
        for offset in (0..fields).map(|field| field * size) {
            let [from, to] = [&from, &to].map(|element| match offset {
                0 => element.clone(),
                _ => self.define("ptr", format!("ptradd {element}, {offset}")),
            });
            let field = self.value(8 * size, format!("load {flags} {from} [align(1)]"));
            self.line(format!("store {flags} {to}, {field} [align(1)]"));
        }
    }

    fn address(&mut self, size: u32) -> String {
        let index = self.index();
        let (pointer, moved, offset) = if self.work == Work::LinearMemory {
            let (bytes, start) =
                (self.value(32, format!("mul {index}, {size}")), self.dice.pick(&PARAMS[..2]));
            let address = self.value(32, format!("add {bytes}, {start}"));
            ("%memory", "", self.value(64, format!("zext {address}")))
        } else {
            let pointer = self.dice.pick(&POINTERS[..2]);
            let (scaled, moved) = self.dice.pick(&[("", ""), ("nsw", "inbounds")]);
            let index = self.widened(index);
            (pointer, moved, self.value(64, format!("mul {scaled} {index}, {size}")))
        };
        self.define("ptr", format!("ptradd {moved} {pointer}, {offset}"))
    }

    fn check(&mut self) {
        let (mut index, mut length) = (self.index(), self.invariant());
        if self.work == Work::Reloads {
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
