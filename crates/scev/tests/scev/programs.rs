//! Random nests of 8-bit loops, in which wrapping, poison and extreme bounds are common.

use loopwright_ir::IntPred;
use std::fmt::Write;

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % bound
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub fn byte(&mut self) -> i8 {
        match self.below(4) {
            0 => self.pick(&[127, 126, 125, 124, -128, -127, -126, -1, -2, -3]),
            1 => self.below(256) as i8,
            _ => self.below(9) as i8,
        }
    }
}

struct Writer<'d> {
    dice: &'d mut Dice,
    text: String,
    /// The 8-bit values that are available.
    values: Vec<String>,
    names: usize,
}

pub fn program(dice: &mut Dice) -> String {
    let values = ["%a", "%b", "%c"].map(String::from).to_vec();
    let mut writer =
        Writer { dice, text: "fn @f(%a: i8, %b: i8, %c: i8) {\nentry:\n".into(), values, names: 0 };
    for _ in 0..writer.dice.below(3) {
        writer.statement();
        let bound = writer.operand();
        writer.leave_unless(&writer.values.clone(), &bound, "done");
    }
    let depth = writer.dice.below(3) / 2;
    writer.nest(depth);
    writer.text + "jump done\ndone:\nret\n}\n"
}

impl Writer<'_> {
    fn line(&mut self, line: String) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn define(&mut self, ty: &str, code: String) -> String {
        let name = self.name("%v");
        self.line(format!("{name}: {ty} = {code}"));
        name
    }

    fn operand(&mut self) -> String {
        if self.dice.below(3) == 0 { self.dice.byte().to_string() } else { self.dice.pick(&self.values) }
    }

    fn flags(&mut self) -> &'static str {
        self.dice.pick(&["", "", "nsw", "nsw", "nuw", "nsw nuw"])
    }

    fn statement(&mut self) {
        let recent = &self.values[self.values.len().saturating_sub(4)..];
        let (a, b, flags) = (self.dice.pick(recent), self.operand(), self.flags());
        let code = match self.dice.below(10) {
            0..4 => format!("{} {flags} {a}, {b}", self.dice.pick(&["add", "add", "sub", "mul"])),
            4 => format!("shl {flags} {a}, {}", self.dice.below(4)),
            5 => format!(
                "{} {a}, {b}",
                self.dice.pick(&["umin", "umax", "smin", "smax", "usub_sat", "uadd_sat", "or", "xor"])
            ),
            6 => format!(
                "{} {a}, {}",
                self.dice.pick(&["udiv", "urem", "sdiv", "srem", "lshr", "ashr"]),
                1 + self.dice.below(6)
            ),
            7 => format!("and {a}, {}", self.dice.pick(&[1, 3, 6, -4, -2, 127, 15])),
            8 => {
                let pred = self.dice.pick(IntPred::ALL).name();
                let (condition, other) = (self.define("i1", format!("icmp {pred} {a}, {b}")), self.operand());
                format!("select {condition}, {a}, {}", self.dice.pick(&[b, other]))
            }
            _ => {
                let wide = self.extend(&a);
                let scaled =
                    self.define("i16", format!("{} {flags} {wide}, 3", ["add", "mul"][self.names % 2]));
                format!("trunc {scaled}")
            }
        };
        let value = self.define("i8", code);
        self.values.push(value);
    }

    fn extend(&mut self, value: &str) -> String {
        let cast = self.dice.pick(&["sext", "sext", "zext", "zext", "zext nneg"]);
        self.define("i16", format!("{cast} {}{value}", if value.starts_with('%') { "" } else { "i8 " }))
    }

    fn condition(&mut self, tested: &[String], bound: &str) -> String {
        let (mut a, mut b) = (self.dice.pick(tested), bound.to_owned());
        if self.dice.below(6) == 0 {
            (a, b) = (self.extend(&a), self.extend(&b));
        }
        let pred = self.dice.pick(IntPred::ALL).name();
        let first = self.define("i1", format!("icmp {pred} {a}, {b}"));
        if self.dice.below(8) > 0 {
            return first;
        }
        let other = self.operand();
        let second = self.condition(tested, &other);
        let forms = [
            format!("and {first}, {second}"),
            format!("or {first}, {second}"),
            format!("select {first}, {second}, false"),
            format!("select {first}, true, {second}"),
        ];
        let code = self.dice.pick(&forms);
        self.define("i1", code)
    }

    fn leave_unless(&mut self, tested: &[String], bound: &str, target: &str) {
        let (condition, next) = (self.condition(tested, bound), self.name("on"));
        self.line(format!("br {condition}, {next}, {target}\n{next}:"));
    }

    fn nest(&mut self, depth: usize) {
        let [head, out, i, j] = ["head", "out", "%i", "%j"].map(|stem| self.name(stem));
        let start = self.define_start();
        let [second, bound, stride] = [(); 3].map(|()| self.operand());
        if self.dice.below(2) == 0 {
            self.leave_unless(std::slice::from_ref(&start), &bound, &out);
        }
        let hint = self.dice.pick(&["", " [must_progress]"]);
        self.line(format!("jump {head}({start}, {second})\n{head}({i}: i8, {j}: i8){hint}:"));
        let outside = self.values.len();
        self.values.extend([j.clone(), i.clone()]);
        let steps = ["1", "1", "1", "-1", "-1", "2", "3", "4", "-2", "-3", &stride, &stride];
        let [next_i, next_j] = [(&i, "1"), (&j, &i)].map(|(counter, odd)| {
            let step = if self.dice.below(6) == 0 { odd } else { self.dice.pick(&steps) };
            let code = match self.dice.below(20) {
                0 => format!("{} {counter}, 2", self.dice.pick(&["lshr", "ashr", "shl", "udiv", "sdiv"])),
                1..5 => format!("sub {} {counter}, {step}", self.flags()),
                _ => format!("add {} {counter}, {step}", self.flags()),
            };
            self.define("i8", code)
        });
        for _ in 0..self.dice.below(4) {
            self.statement();
        }
        let mut tested = self.values[outside..].to_vec();
        tested.extend([&i, &i, &next_i, &next_i, &next_i].map(String::clone));
        self.values.push(next_i.clone());
        let other = self.operand();
        match self.dice.below(6) {
            0 | 1 => self.leave_unless(&tested, &other, &out),
            2 => {
                let fails = self.condition(&tested, &other);
                self.line(format!("trap_if 1, {fails}"));
            }
            _ => {}
        }
        if depth > 0 {
            self.nest(depth - 1);
        }
        let value = self.dice.pick(&tested);
        self.extend(&value);
        let bound = if self.dice.below(10) == 0 { j } else { bound };
        self.leave_unless(&tested, &bound, &out);
        self.statement();
        self.line(format!("jump {head}({next_i}, {next_j})\n{out}:"));
        self.values.truncate(outside);
    }

    fn define_start(&mut self) -> String {
        let value = self.operand();
        if value.starts_with('%') { value } else { self.define("i8", format!("add i8 {value}, 0")) }
    }
}
