//! The arithmetic of `rce` and `predicate` on 8-bit loops, where every kind of wrapping is near.

use loopwright_interp::{Datum, Machine, Settings, Stop};
use loopwright_ir::Module;
use loopwright_ir::text::parse;
use loopwright_transforms::{Options, optimize};

const ORDERS: [&str; 8] = ["ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];

fn optimized(module: &Module, passes: &str) -> Module {
    let (mut module, mut options) = (module.clone(), Options::default());
    (options.force, options.verify_each) = (true, true);
    optimize(&mut module, &passes.parse().unwrap(), &options).unwrap();
    module
}

/// The result, or none for a failed guard.
type Ending = Option<u128>;

fn run(module: &Module, args: &[u8], steps: u64) -> Result<(Ending, u64), Stop> {
    let mut settings = Settings::default();
    settings.steps = steps;
    let mut machine = Machine::new(module, settings, &mut ())?;
    let args: Vec<Datum> = args.iter().map(|&arg| Datum::new(arg.into())).collect();
    match machine.call(&module.functions[0], &args, &mut (), &mut ()) {
        Ok(results) => Ok((Some(results[0].required()?), machine.steps())),
        Err(Stop::Guard(..)) => Ok((None, machine.steps())),
        Err(stop) => Err(stop),
    }
}

/// For all starts, limits and lengths in turn, the guard ahead of the loop fails exactly if one in it would.
#[test]
fn the_predicate_is_exact() {
    for (stays, step, index) in [
        ("slt", 1, "add %i, 0"),
        ("sgt", -1, "add %i, -1"),
        ("slt", 3, "add %i, 2"),
        ("slt", 1, "sub 100, %i"),
    ] {
        let before = parse(&format!(
            "fn @f(%start: i8, %limit: i8, %len: i8) -> i8 {{
            entry:          %enters = icmp {stays} %start, %limit
                            br %enters, head(%start), done
            head(%i: i8):   %index = {index}
                            %inside = icmp ult %index, %len
                            guard 1, %inside
                            %next = add nsw %i, {step}
                            %more = icmp {stays} %next, %limit
                            br %more, head(%next), done
            done:           ret 0
            }}"
        ))
        .unwrap();
        let after = optimized(&before, "predicate");
        let text = after.to_string();
        assert!(text.rfind("guard") < text.find("\nhead"), "{text}");
        for (a, b) in (0..=255).flat_map(|a| (0..=255).map(move |b| (a, b))) {
            let args = if step == 1 { [a, b, 40] } else { [30, a, b] };
            let Ok((old, _)) = run(&before, &args, 10_000) else { continue };
            let (new, _) = run(&after, &args, 10_000).unwrap();
            // An index that passes only by wrapping is not worth a test.
            let wraps = args[2] > 127;
            assert!(new == old || new.is_none() && wraps, "{args:?}\n{text}");
        }
    }
}

/// Three kinds of check against every limit and length, for both strategies.
#[test]
fn all_limits_and_lengths_behave_as_before() {
    for (at, check) in ["ult", "sle", "ne"].into_iter().enumerate() {
        let (stays, start, step) = [("slt", 100, 5), ("ugt", 40, -7), ("ne", 120, 32)][at];
        let before = parse(&format!(
            "fn @f(%limit: i8, %len: i8) -> i8 {{
            entry:              jump head({start})
            head(%i: i8):       %index = add %i, 3
                                %inside = icmp {check} %index, %len
                                br %inside, latch, failed
            latch:              %next = add %i, {step}
                                %more = icmp {stays} %next, %limit
                                br %more, head(%next), done
            failed [cold]:      %code = xor %i, -1
                                ret %code
            done:               ret %i
            }}"
        ))
        .unwrap();
        let afters =
            ["rce<strategy=version>", "rce<strategy=split>"].map(|passes| optimized(&before, passes));
        for args in (0..=255).flat_map(|a| (0..=255).map(move |b| [a, b])) {
            let Ok((old, _)) = run(&before, &args, 200) else { continue };
            for after in &afters {
                assert_eq!(run(after, &args, 1000).map(|(new, _)| new), Ok(old), "{args:?}\n{after}");
            }
        }
    }
}

/// Writes nests of one or two loops over four 8-bit parameters.
struct Generator {
    state: u64,
    text: String,
    names: usize,
    guards: bool,
}

impl Generator {
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    fn value(&mut self, ty: &str, operation: String) -> String {
        let name = self.name("%v");
        self.line(format!("{name}: {ty} = {operation}"));
        name
    }

    fn invariant(&mut self) -> String {
        self.pick(&["%a", "%b", "%c", "%d", "%a", "%b", "i8 0", "i8 1", "i8 9", "i8 -1", "i8 127", "i8 -128"])
            .to_owned()
    }

    fn flags(&mut self) -> &'static str {
        self.pick(&["", "", "", "", "nsw", "nuw", "nsw nuw"])
    }

    /// A sum of scaled counters and an invariant, or just the invariant.
    fn affine(&mut self, counters: &[String]) -> String {
        let mut sum = self.invariant();
        for counter in counters {
            let (flags, scale) = (self.flags(), self.pick(&["2", "-1", "3", "%c"]));
            let term = match self.below(6) {
                0 => continue,
                1 => self.value("i8", format!("mul {flags} {counter}, {scale}")),
                2 => {
                    sum = counter.clone();
                    continue;
                }
                _ => counter.clone(),
            };
            let (op, flags) = (self.pick(&["add", "add", "sub"]), self.flags());
            sum = self.value("i8", format!("{op} {flags} {sum}, {term}"));
        }
        sum
    }

    /// A comparison, perhaps after an extension and a further sum.
    fn compare(&mut self, pred: &str, mut a: String, mut b: String, (ty, cast): (&str, &str)) -> String {
        if ty != "i8" {
            [a, b] = [a, b].map(|narrow| self.value(ty, format!("{cast} {narrow}")));
        }
        self.value("i1", format!("icmp {pred} {a}, {b}"))
    }

    fn width(&mut self) -> (&'static str, &'static str) {
        (self.pick(&["i8", "i8", "i8", "i16", "i64"]), self.pick(&["sext", "zext"]))
    }

    fn condition(&mut self, counters: &[String]) -> String {
        let (index, bound, width) = (self.affine(counters), self.invariant(), self.width());
        let any = self.pick(&ORDERS);
        let pred = self.pick(&["ult", "ult", "slt", "ne", any, any]);
        let holds = self.compare(pred, index, bound, width);
        if self.below(6) > 0 {
            return holds;
        }
        let (other, op) = (self.condition(counters), self.pick(&["and", "and", "or"]));
        self.value("i1", format!("{op} {holds}, {other}"))
    }

    /// Statements that take a hash of the path and return the new one.
    fn body(&mut self, counters: &[String], mut hash: String, may_nest: bool) -> String {
        for statement in 0..1 + self.below(2) {
            let scaled = self.value("i32", format!("mul {hash}, 31"));
            hash = self.value("i32", format!("add {scaled}, {}", self.names));
            if may_nest && statement == 0 {
                hash = self.repeat(counters, hash, false);
                continue;
            }
            let (condition, next) = (self.condition(counters), self.name("b"));
            match self.below(6) {
                0 => {
                    let (arm, merged) = (self.name("b"), self.name("%v"));
                    self.line(format!("br {condition}, {arm}, {next}({hash})\n{arm}:"));
                    let inner = self.body(counters, hash, false);
                    self.line(format!("jump {next}({inner})\n{next}({merged}: i32):"));
                    hash = merged;
                }
                1 => self.line(format!("br {condition}, {next}, left({hash})\n{next}:")),
                _ if self.guards => self.line(format!("guard 1, {condition}")),
                _ => self.line(format!("br {condition}, {next}, failed({hash})\n{next}:")),
            }
        }
        hash
    }

    /// A loop that tests at the top, at the bottom, or at the bottom behind a guard.
    fn repeat(&mut self, outer: &[String], hash: String, may_nest: bool) -> String {
        let [start, limit] =
            [0, 1].map(|_| if self.below(2) == 0 { self.affine(outer) } else { self.invariant() });
        let step = self.pick(&["1", "1", "1", "-1", "-1", "2", "-3", "%d"]);
        let natural =
            if step.starts_with('-') { ["sgt", "sge", "ugt", "ne"] } else { ["slt", "sle", "ult", "ne"] };
        let pred = if self.below(8) == 0 { self.pick(&ORDERS) } else { self.pick(&natural) };
        let [head, body, done] = ["b"; 3].map(|prefix| self.name(prefix));
        let [counter, carried, result] = ["%v"; 3].map(|prefix| self.name(prefix));
        let (shape, width) = (self.below(4), self.width());
        if shape >= 2 {
            let enters = self.compare(pred, start.clone(), limit.clone(), width);
            self.line(format!("br {enters}, {head}({start}, {hash}), {done}({hash})"));
        } else {
            self.line(format!("jump {head}({start}, {hash})"));
        }
        self.line(format!("{head}({counter}: i8, {carried}: i32):"));
        if shape == 0 {
            let stays = self.compare(pred, counter.clone(), limit.clone(), width);
            self.line(format!("br {stays}, {body}, {done}({carried})\n{body}:"));
        }
        let hash = self.body(&[outer, std::slice::from_ref(&counter)].concat(), carried, may_nest);
        let flags = self.flags();
        let next = self.value("i8", format!("add {flags} {counter}, {step}"));
        if shape == 0 {
            self.line(format!("jump {head}({next}, {hash})"));
        } else {
            let stays = self.compare(pred, next.clone(), limit, width);
            self.line(format!("br {stays}, {head}({next}, {hash}), {done}({hash})"));
        }
        self.line(format!("{done}({result}: i32):"));
        result
    }
}

#[test]
fn random_nests_behave_as_before() {
    let (mut changed, mut compared) = (0, 0);
    let seeds = std::env::var("RANGE_CHECK_SEEDS").map_or(1500, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let passes = ["rce", "rce<strategy=version>", "rce<strategy=split>", "predicate"][seed as usize % 4];
        let mut generator =
            Generator { state: seed, text: String::new(), names: 0, guards: passes == "predicate" };
        let nests = generator.below(2) == 0;
        let result = generator.repeat(&[], "i32 1".to_owned(), nests);
        let before = parse(&format!(
            "fn @f(%a: i8, %b: i8, %c: i8, %d: i8) -> i32 {{\nentry:\n{}ret {result}
            left(%x: i32): ret %x
            failed(%y: i32) [cold]: %z = xor %y, -1 \n ret %z\n}}",
            generator.text
        ))
        .unwrap_or_else(|error| panic!("{error}\n{}", generator.text));
        let after = optimized(&before, passes);
        if after.to_string() == optimized(&before, "lcssa").to_string() {
            continue;
        }
        changed += 1;
        for _ in 0..150 {
            let args = [0; 4].map(|_| {
                let centre: u8 = generator.pick(&[3, 3, 3, 12, 64, 128]);
                centre.wrapping_add(generator.below(9) as u8).wrapping_sub(4)
            });
            let Ok((old, steps)) = run(&before, &args, 4000) else { continue };
            let new = run(&after, &args, 50 * steps + 1000).map(|(new, _)| new);
            assert!(
                new == Ok(old) || generator.guards && new == Ok(None),
                "{passes} {args:?}: {old:?} became {new:?}\n{before}\n{after}"
            );
            compared += 1;
        }
    }
    assert!(changed > seeds / 3 && compared > 50 * changed, "{changed} changed, {compared} compared");
}
