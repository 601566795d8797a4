//! Programs as runtimes emit them: wrapping addresses into a linear memory, unrolled loops with their remainders,
//! lengths that are loaded for each check, accesses that may trap, polls and fuel.
//!
//! The first two calls stay in bounds, since machine code cannot be run into a trap. The others go to the edges.

use super::CALLS;
use crate::dice::Dice;
use std::fmt::Write;

/// The elements of 4 bytes in the memory.
const ELEMENTS: i128 = 256;

const HEAD: &str = "
    fn @touch(_ [uncaptured]) [effects(reads_args, writes_args, may_be_undefined)]
    fn @main(%memory: ptr, %vm: ptr, %heads: ptr, %data: ptr, %a: i32, %b: i32, %n: i32, %m: i32, %row: i32) -> i32 {
    entry:
        %fuel_at = ptradd %vm, 8
        %size_at = ptradd %vm, 16
        %length0 = ptradd %vm, 24
        %length1 = ptradd %vm, 32
        %data0 = ptradd %heads, 0
        %data1 = ptradd %heads, 8
        store %data0, %memory
        store %data1, %data
        %base = linear_memory %memory, %size_at
        %tank: i64 = load %fuel_at
        %spent = sub 0, %tank
";

/// Machine code has other addresses than the interpreter, so none may stay in memory.
const FORGET: &str = "store %data0, i64 0\nstore %data1, i64 0";

/// How each loop can be stopped from outside.
#[derive(Clone, Copy)]
enum Interrupt {
    None,
    FlagThatCalls,
    FlagThatLeaves,
    Epoch,
    FuelInMemory,
    FuelInRegister,
}

/// What an innermost iteration does with two elements.
#[derive(Clone, Copy)]
enum Work {
    Sum,
    Map,
    Update,
    Differences,
    Conditional,
}

/// What the loops carry besides their counters: a sum, and the fuel or the deadline.
type State = [String; 2];

struct Writer<'w, 'd> {
    dice: &'w mut Dice<'d>,
    text: String,
    names: usize,
    interrupt: Interrupt,
    work: Work,
    is_wasm: bool,
    /// Of a JIT's accesses.
    flags: &'static str,
    /// Whether the second array is read down a column.
    is_strided: bool,
    /// Whether each iteration picks the array that it reads, as from an array of rows.
    picks_rows: bool,
    /// Whether the copies of an unrolled loop differ in the offset of an access, and not in its index.
    folds_offsets: bool,
    /// The copy that is not quite like the others.
    odd_copy: Option<usize>,
}

/// The text of a module, and the arguments of each call.
pub(super) fn program(dice: &mut Dice<'_>) -> (String, Vec<Vec<String>>) {
    use Interrupt::*;
    let is_wasm = dice.flip();
    let interrupts = [None, FlagThatCalls, FlagThatLeaves, Epoch, FuelInMemory, FuelInRegister];
    let mut writer = Writer {
        interrupt: if is_wasm && !dice.one_in(3) { None } else { dice.pick(&interrupts) },
        work: dice.pick(&[Work::Sum, Work::Map, Work::Update, Work::Differences, Work::Conditional]),
        flags: dice.pick(&["", "", "traps"]),
        is_strided: dice.one_in(3),
        picks_rows: dice.one_in(4),
        folds_offsets: dice.one_in(3),
        odd_copy: dice.one_in(5).then(|| dice.below(5)),
        is_wasm,
        dice,
        text: HEAD.to_owned(),
        names: 0,
    };
    writer.function();
    let calls = (0..CALLS).map(|call| arguments(writer.dice, call >= 2)).collect();
    (writer.text, calls)
}

fn arguments(dice: &mut Dice<'_>, is_risky: bool) -> Vec<String> {
    let (n, m, row) = (dice.between(0..=4), dice.between(0..=11), dice.between(0..=11));
    let mut pointer = || match dice.below(if is_risky { 4 } else { 1 }) {
        0 => dice.between(0..=100) * dice.pick(&[4, 4, 1]),
        1 | 2 => 4 * (ELEMENTS - dice.between(0..=2 * m + n * row)),
        _ => -dice.between(0..=40),
    };
    let (a, b) = (pointer(), pointer());
    let flag = i128::from(dice.one_in(6));
    let fuel = if dice.one_in(3) { dice.between(0..=80) } else { 1 << 40 };
    let mut length = || if dice.one_in(3) { dice.between(0..=m + n * row) } else { 200 };
    let (first, mut second) = (length(), length());
    // The second array may lie over the first, or over the flag and the fuel.
    let data = dice.pick(&["$0+64", "$0+4", "$0", "[i32 x 256]", "$1"]);
    if data == "$1" {
        second = dice.between(0..=4);
    }
    let vm = format!("[i64 {flag}, {fuel}, {}, {first}, {second}]", 4 * ELEMENTS);
    let arrays = [format!("[i32 x {ELEMENTS}]"), vm, "[i64 x 2]".to_owned(), data.to_owned()];
    let row = if is_risky && dice.one_in(6) { dice.pick(&[-1, 1 << 30, (1 << 30) + 1]) } else { row };
    arrays.into_iter().chain([a, b, n, m, row].map(|number| number.to_string())).collect()
}

impl Writer<'_, '_> {
    fn line(&mut self, line: impl std::fmt::Display) {
        writeln!(self.text, "{line}").expect("a string takes any text");
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn value(&mut self, ty: &str, operation: impl std::fmt::Display) -> String {
        let name = self.name("%v");
        self.line(format_args!("{name}: {ty} = {operation}"));
        name
    }

    /// Begins a block that takes a counter and the state.
    fn block(&mut self, label: &str, marks: &str) -> (String, State) {
        let [counter, sum, fuel] = ["%i", "%sum", "%fuel"].map(|stem| self.name(stem));
        self.line(format_args!("{label}({counter}: i32, {sum}: i32, {fuel}: i64) {marks}:"));
        (counter, [sum, fuel])
    }

    fn function(&mut self) {
        let fuel = if let Interrupt::Epoch = self.interrupt { "1" } else { "%spent" };
        let state = ["0".to_owned(), fuel.to_owned()];
        let factor = if self.is_wasm { self.dice.pick(&[2, 4, 1]) } else { 1 };
        let [sum, fuel] = if self.dice.flip() {
            self.counted("0", "%n", 1, state, |this, i, state| {
                let state = this.inner(i, factor, state);
                if this.dice.flip() {
                    this.access(1, "0", i, 0, Some(&state[0]));
                }
                state
            })
            .1
        } else {
            self.inner("0", factor, state)
        };
        let fuel = self.value("i32", format_args!("trunc {fuel}"));
        let result = self.value("i32", format_args!("xor {sum}, {fuel}"));
        self.line(format_args!("{FORGET}\nret {result}"));
        self.line(format_args!("failed(%at: i32) [cold]:\ncall @touch(%vm)\n{FORGET}\nret %at\n}}"));
    }

    /// The loop over the elements of row `i`, of which there are `%m`, or `i` fewer.
    fn inner(&mut self, i: &str, factor: i128, state: State) -> State {
        let shorter = if self.dice.one_in(3) { i } else { "0" };
        let count = self.value("i32", format_args!("sub %m, {shorter}"));
        if factor == 1 {
            return self.counted("0", &count, 1, state, |this, j, state| this.element(i, j, 0, state)).1;
        }
        let [some, first, second, done] = ["some", "first", "second", "done"].map(|stem| self.name(stem));
        let (empty, [sum, fuel]) = (self.value("i1", format_args!("icmp sle {count}, 0")), &state);
        let left_over = self.value("i32", format_args!("and {count}, {}", factor - 1));
        let has_rest = self.value("i1", format_args!("icmp ne {left_over}, 0"));
        // A wrong bound sends one count round the loop that should not be.
        let bound = factor + i128::from(factor == 2 && self.odd_copy == Some(3));
        let is_short = self.value("i1", format_args!("icmp ult {count}, {bound}"));
        self.line(format_args!("br {empty}, {done}(0, {sum}, {fuel}), {some}\n{some}:"));
        let bulk = |this: &mut Self, start: &str, end: &str, state| {
            this.rotated(start, end, factor, state, |this, j, state| {
                (0..factor).fold(state, |state, copy| this.element(i, j, copy, state))
            })
        };
        let [sum, fuel] = if self.dice.flip() {
            self.line(format_args!("br {is_short}, {second}(0, {sum}, {fuel}), {first}\n{first}:"));
            let end = self.value("i32", format_args!("and {count}, {}", -factor));
            let (j, [sum, fuel]) = bulk(self, "0", &end, state);
            self.line(format_args!("br {has_rest}, {second}({j}, {sum}, {fuel}), {done}(0, {sum}, {fuel})"));
            let (j, state) = self.block(&second, "");
            self.remainder(i, &j, (factor, &left_over), state)
        } else {
            self.line(format_args!("br {has_rest}, {first}, {second}(0, {sum}, {fuel})\n{first}:"));
            let [sum, fuel] = self.remainder(i, "0", (factor, &left_over), state);
            self.line(format_args!("jump {second}({left_over}, {sum}, {fuel})"));
            let ((j, state), long) = (self.block(&second, ""), self.name("long"));
            self.line(format_args!("br {is_short}, {done}(0, {}, {}), {long}\n{long}:", state[0], state[1]));
            bulk(self, &j, &count, state).1
        };
        self.line(format_args!("jump {done}(0, {sum}, {fuel})"));
        self.block(&done, "").1
    }

    /// The `count` elements from `j` on that a loop which is unrolled by `factor` leaves over.
    fn remainder(&mut self, i: &str, j: &str, (factor, count): (i128, &str), state: State) -> State {
        let j = self.value("i32", format_args!("add {j}, {}", i128::from(self.odd_copy == Some(4))));
        if factor == 2 {
            return self.element(i, &j, 0, state);
        }
        let further = |this: &mut Self, k: &str, state| {
            let j = this.value("i32", format_args!("add {j}, {k}"));
            this.element(i, &j, 0, state)
        };
        self.rotated("0", count, 1, state, further).1
    }

    /// A loop that tests at its head as a JIT's does, or behind a guard at its end.
    fn counted(
        &mut self,
        start: &str,
        end: &str,
        step: i128,
        [sum, fuel]: State,
        body: impl FnOnce(&mut Self, &str, State) -> State,
    ) -> (String, State) {
        let [head, inside, done] = ["head", "body", "done"].map(|stem| self.name(stem));
        if self.dice.flip() {
            let enters = self.value("i1", format_args!("icmp slt {start}, {end}"));
            self.line(format_args!("br {enters}, {inside}, {done}({start}, {sum}, {fuel})\n{inside}:"));
            let (i, [sum, fuel]) = self.rotated(start, end, step, [sum, fuel], body);
            self.line(format_args!("jump {done}({i}, {sum}, {fuel})"));
        } else {
            self.line(format_args!("jump {head}({start}, {sum}, {fuel})"));
            let (i, state) = self.block(&head, "");
            let state = self.interruption(&i, state);
            let (more, [sum, fuel]) = (self.value("i1", format_args!("icmp slt {i}, {end}")), &state);
            self.line(format_args!("br {more}, {inside}, {done}({i}, {sum}, {fuel})\n{inside}:"));
            let [sum, fuel] = body(self, &i, state);
            let next = self.value("i32", format_args!("add {i}, {step}"));
            self.line(format_args!("jump {head}({next}, {sum}, {fuel})"));
        }
        self.block(&done, "")
    }

    fn rotated(
        &mut self,
        start: &str,
        end: &str,
        step: i128,
        [sum, fuel]: State,
        body: impl FnOnce(&mut Self, &str, State) -> State,
    ) -> (String, State) {
        let [head, done] = ["head", "done"].map(|stem| self.name(stem));
        self.line(format_args!("jump {head}({start}, {sum}, {fuel})"));
        let (i, state) = self.block(&head, "");
        let state = self.interruption(&i, state);
        let [sum, fuel] = body(self, &i, state);
        let (next, pred) =
            (self.value("i32", format_args!("add {i}, {step}")), self.dice.pick(&["ne", "slt", "ult"]));
        let more = self.value("i1", format_args!("icmp {pred} {next}, {end}"));
        self.line(format_args!("br {more}, {head}({next}, {sum}, {fuel}), {done}({next}, {sum}, {fuel})"));
        self.block(&done, "")
    }

    fn interruption(&mut self, i: &str, [sum, mut fuel]: State) -> State {
        let [slow, on] = ["slow", "on"].map(|stem| self.name(stem));
        let stops = match self.interrupt {
            Interrupt::None => return [sum, fuel],
            Interrupt::FlagThatCalls | Interrupt::FlagThatLeaves | Interrupt::Epoch => {
                let flag = self.value("i64", "load volatile poll %vm");
                let limit = if let Interrupt::Epoch = self.interrupt { &fuel } else { "1" };
                self.value("i1", format_args!("icmp uge {flag}, {limit}"))
            }
            Interrupt::FuelInMemory => {
                let (before, charge) =
                    (self.value("i64", "load volatile poll %fuel_at"), self.dice.between(1..=3));
                let left = self.value("i64", format_args!("add {before}, -{charge}"));
                self.line(format_args!("store %fuel_at, {left}"));
                self.value("i1", format_args!("icmp sle {left}, 0"))
            }
            Interrupt::FuelInRegister => {
                let charge = self.dice.between(1..=3);
                fuel = self.value("i64", format_args!("add {fuel}, {charge}"));
                self.value("i1", format_args!("icmp sge {fuel}, 0"))
            }
        };
        if let Interrupt::FlagThatLeaves | Interrupt::FuelInMemory = self.interrupt {
            self.line(format_args!("br {stops}, failed({i}), {on}\n{on}:"));
            return [sum, fuel];
        }
        self.line(format_args!("br {stops}, {slow}, {on}({fuel})\n{slow} [cold]:\ncall @touch(%vm)"));
        let renewed = self.value("i64", format_args!("sub {fuel}, 20"));
        let fuel = self.name("%fuel");
        self.line(format_args!("jump {on}({renewed})\n{on}({fuel}: i64):"));
        [sum, fuel]
    }

    fn element(&mut self, i: &str, j: &str, copy: i128, [sum, fuel]: State) -> State {
        let is_odd = self.odd_copy == Some(copy as usize) && self.dice.flip();
        let x = self.access(0, i, j, copy, None);
        let sum = match self.work {
            Work::Sum => {
                let mixed = self.value("i32", format_args!("mul {sum}, {}", 3 + i128::from(is_odd)));
                self.value("i32", format_args!("add {mixed}, {x}"))
            }
            Work::Map => {
                let y = self.value("i32", format_args!("add {x}, {j}"));
                let y = self.value("i32", format_args!("add {y}, {}", copy + i128::from(is_odd)));
                self.access(1, i, j, copy, Some(&y));
                sum
            }
            Work::Update => {
                let old = self.access(1, i, j, copy + i128::from(is_odd), None);
                let new = self.value("i32", format_args!("xor {old}, {x}"));
                self.access(1, i, j, copy, Some(&new));
                self.value("i32", format_args!("add {sum}, {new}"))
            }
            Work::Differences => {
                let difference = self.value("i32", format_args!("sub {x}, {sum}"));
                self.access(1, i, j, copy, Some(&difference));
                if is_odd { sum } else { x }
            }
            Work::Conditional => {
                let ([then, on], is_large) = (
                    ["then", "on"].map(|stem| self.name(stem)),
                    self.value("i1", format_args!("icmp ugt {x}, 7")),
                );
                self.line(format_args!("br {is_large}, {then}, {on}\n{then}:"));
                self.access(1, i, j, copy, Some(&x));
                self.line(format_args!("jump {on}\n{on}:"));
                sum
            }
        };
        [sum, fuel]
    }

    /// Loads element `j + copy` of row `i` of one of the two arrays, or stores a value there.
    fn access(&mut self, array: usize, i: &str, j: &str, copy: i128, stored: Option<&str>) -> String {
        let is_column = self.is_strided && array == 0;
        let offset = if self.folds_offsets && !is_column { copy } else { 0 };
        let j = self.value("i32", format_args!("add {j}, {}", copy - offset));
        let (major, minor) = if is_column { (&j[..], i) } else { (i, &j[..]) };
        let major = if major == "0" {
            major.to_owned()
        } else {
            self.value("i32", format_args!("mul {major}, %row"))
        };
        let index = self.value("i32", format_args!("add {major}, {minor}"));
        let (address, flags) = if self.is_wasm {
            let bytes = self.value("i32", format_args!("shl {index}, 2"));
            let pointer = self.value("i32", format_args!("add {}, {bytes}", ["%a", "%b"][array]));
            let wide = self.value("i64", format_args!("zext {pointer}"));
            let address = self.value("ptr", format_args!("ptradd %base, {wide}"));
            (self.value("ptr", format_args!("ptradd {address}, {}", 4 * offset)), "traps")
        } else {
            let (flags, on) = (self.flags, self.name("on"));
            let wide = self.value("i64", format_args!("sext {index}"));
            let [length_at, data_at] = ["%length", "%data"].map(|field| {
                if array == 1 || !self.picks_rows {
                    return format!("{field}{array}");
                }
                let bytes = self.value("i64", format_args!("shl {wide}, 3"));
                let row = self.value("i64", format_args!("and {bytes}, 8"));
                self.value("ptr", format_args!("ptradd {field}0, {row}"))
            });
            let length = self.value("i64", format_args!("load {flags} {length_at}"));
            let is_inside = self.value("i1", format_args!("icmp ult {wide}, {length}"));
            self.line(format_args!("br {is_inside}, {on}, failed({index})\n{on}:"));
            let data = self.value("ptr", format_args!("load {flags} {data_at}"));
            let bytes = self.value("i64", format_args!("shl {wide}, 2"));
            (self.value("ptr", format_args!("ptradd {data}, {bytes}")), flags)
        };
        match stored {
            Some(value) => {
                let value = self.value("i32", format_args!("add {value}, 0"));
                self.line(format_args!("store {flags} {address}, {value} [align(1)]"));
                value
            }
            None => self.value("i32", format_args!("load {flags} {address} [align(1)]")),
        }
    }
}
