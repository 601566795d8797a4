//! Functions for the rules of `simplify` that a drawn chain meets seldom or never.
//!
//! Only the input is written here, with near misses beside it. What it becomes is left to the pass.

use loopwright_ir::text::parse;
use loopwright_ir::{Int, Module};

/// What a function may use. Its result is `%r`.
const PARAMS: &str =
    "%x: INT, %y: INT, %c: i1, %n: i64, %f: f32, %g: f32, %p: ptr, %q: ptr [nonnull], %d: INT [noundef]";

/// The type of the result, and the instructions. `A|B` between braces stands for each of `A` and `B` in turn.
const BODIES: &[(&str, &str)] = &[
    ("INT", "%a = xor %x, {LOW_MASK|NEAR_MASK}; %r = shl {|nuw|nsw} %a, {1|2}"),
    ("i1", "%a = fcmp {olt|ueq|ord} {|nnan} %f, %g; %r = xor %a, true"),
    ("i1", "%a: {i32|i64|i128} = ptrtoint %p; %r = icmp {eq|ne} %a, 0"),
    ("f32", "%a = fneg {|nnan} %f; %r = fneg {|ninf} %a"),
    ("f32", "%a: i32 = bitcast %f; %r: f32 = bitcast %a"),
    ("f32", "%r = {fadd|fmul|fdiv} f32 {1.5|1e-40|0.0}, {0.0|3e38}"),
    ("f64", "%r = {fadd|fmul|fdiv} f64 {1.5|1e-310|0.0}, {0.0|1e308}"),
    ("i64", "%a: ptr = inttoptr %n; %r: i64 = ptrtoint %a"),
    ("i64", "%e = ptradd %p, %n; %a: i64 = ptrtoint %e; %b: i64 = ptrtoint {%p|%q}; %r = sub %a, %b"),
    ("INT", "trap_if {true|false}; %r = xor %x, %y"),
    ("INT", "%a = {shl|shl nuw|lshr|ashr exact} %d, {1|WIDTH|%d}; %r = freeze %a"),
    ("i1", "%a = {or|and} %x, {-2|1}; %b = ashr %a, 1; %r = icmp {slt|sgt} %b, {0|-1}"),
    ("i1", "%a = ptradd {|nsw|nuw|inbounds} %q, %n; %b = select %c, %a, {%p|%q}; %r = icmp {eq|ne} %b, null"),
    (
        "i1",
        "br %c, step, join(%q); step: %a = ptradd {|nuw} %q, %n; jump join(%a); join(%b: ptr): %r = icmp eq %b, null",
    ),
    ("i1", "%a = lshr %x, {1|HALF}; %b = lshr %y, {1|HALF}; %s, %r = {uadd|umul|sadd}_overflow %a, %b"),
    ("INT", "%r, %o = {sadd|usub|smul}_overflow %x, %y; %fits = xor %o, true; assume {%fits|%o}"),
];

pub fn all(width: u8) -> impl Iterator<Item = Module> {
    let top_bits_clear =
        |low: i128| Int::new(width.into(), low as u128).unsigned() & u128::MAX >> (129 - width);
    let words = [
        ("INT", format!("i{width}")),
        ("WIDTH", width.to_string()),
        ("HALF", (width / 2).to_string()),
        ("LOW_MASK", top_bits_clear(-2).to_string()),
        ("NEAR_MASK", top_bits_clear(-3).to_string()),
    ];
    let functions = BODIES.iter().flat_map(|(ty, body)| {
        let function =
            move |body: String| format!("fn @main({PARAMS}) -> {ty} {{\nentry: {body}; ret %r\n}}");
        expand(body).into_iter().map(function)
    });
    let filled = functions.map(move |text| {
        words.iter().fold(text.replace("; ", "\n"), |text, (word, meaning)| text.replace(word, meaning))
    });
    filled
        .chain(three_way_switches(width))
        .map(|text| parse(&text).unwrap_or_else(|error| panic!("{error} in\n{text}")))
}

/// Each text that `pattern` stands for.
fn expand(pattern: &str) -> Vec<String> {
    let Some((before, (choices, after))) =
        pattern.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return vec![pattern.to_owned()];
    };
    choices.split('|').flat_map(|choice| expand(&format!("{before}{choice}{after}"))).collect()
}

/// Switches on a three-way comparison: for each order, each set of cases, and two arms that meet or not.
fn three_way_switches(width: u8) -> impl Iterator<Item = String> {
    let orders = [["ult", "ugt"], ["ugt", "ult"], ["slt", "sgt"], ["sgt", "slt"]];
    orders.into_iter().flat_map(move |[less, greater]| {
        (2..16).map(move |choices: u32| {
            let cases = [", -1: low", ", 0: same", ", 1: high"].into_iter().zip(1..);
            let cases: String = cases.filter(|(_, bit)| choices >> bit & 1 == 1).map(|case| case.0).collect();
            let end_of_high = if choices & 1 == 1 { "jump join(3)" } else { "ret i8 3" };
            format!(
                "fn @main(%a: i{width}, %b: i{width}) -> i8 {{
                entry:
                    %less = icmp {less} %a, %b
                    %greater = icmp {greater} %a, %b
                    %one: i8 = zext %greater
                    %order = select %less, -1, %one
                    switch %order, other{cases}
                low: jump join(1)
                same: ret i8 2
                high: {end_of_high}
                other: ret i8 4
                join(%arm: i8): ret %arm
                }}"
            )
        })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_are_valid_at_the_extreme_widths() {
        for module in [2, 128].into_iter().flat_map(super::all) {
            assert!(loopwright_ir::verify(&module.functions[0]).is_ok(), "{module}");
        }
    }
}
