//! Loops as Rust's iterators and C++'s containers leave them: inclusive ranges, chunks, binary searches, clamped
//! indices, and lengths and pointers that are loaded again after a store of bytes.
//!
//! Accesses are checked or lie below the length, so any numbers may go in. A third of the programs miss their shape by one word.

use super::CALLS;
use crate::dice::Dice;

/// The bytes of the array.
const LENGTH: i128 = 48;

/// Four numbers of eight bytes. Only the third ends a loop at once.
const LIMITS: &str = r#"data @limits [constant, size(32)] = "\09\00\00\00\00\00\00\00\05\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\28""#;

/// The loops. Each gives `BODY` an index `%k` and a `%sum`, and takes `%total` from it. In all texts, `T` is the type
/// of the index, and `?` is `s` or `u`.
const LOOPS: [&str; 9] = [
    // `a..=b`, as inlining leaves it.
    "jump head(%from, 0, %seed)
    head(%k: T, %done: i8, %sum: i32):
        %is_done: i1 = trunc nuw %done
        br %is_done, exit(%sum, %k), within
    within:
        %is_empty = icmp ?gt %k, %b
        br %is_empty, exit(%sum, %k), body
    body:
        %more = icmp ?lt %k, %b
        %stepped = add n?w %k, 1
        %next = select %more, %stepped, %k
        %next_done = select %more, %done, 1
        BODY
        jump head(%next, %next_done, %total)",
    // `a..=b` and its reverse, as LLVM simplifies them.
    "%is_empty = icmp ?gt %from, %b
        br %is_empty, exit(%seed, %from), head(%from, %seed)
    head(%k: T, %sum: i32):
        %more = icmp ?lt %k, %b
        %step: T = zext %more
        %next = add n?w %k, %step
        BODY
        %is_within = icmp ?le %next, %b
        %goes_on = and %more, %is_within
        br %goes_on, head(%next, %total), exit(%total, %next)",
    "%is_empty = icmp ?gt %from, %b
        br %is_empty, exit(%seed, %b), head(%b, %seed)
    head(%k: T, %sum: i32):
        %is_last = icmp ?ge %from, %k
        %more = xor %is_last, true
        %step: T = sext %more
        %next = add %k, %step
        BODY
        %is_past = icmp ?gt %from, %next
        %ends = or %is_last, %is_past
        br %ends, exit(%total, %next), head(%next, %total)",
    // `(a..=b).step_by(s + 1)`.
    "jump head(%from, false, true, %seed)
    head(%i: T, %done: i1, %first: i1, %sum: i32):
        %skipped = select %first, T 0, %s
        br %done, exit(%sum, %i), within
    within:
        %is_empty = icmp ?gt %i, %b
        br %is_empty, exit(%sum, %i), skip
    skip:
        %k = add %i, %skipped
        %wraps = icmp ?lt %k, %i
        br %wraps, exit(%sum, %i), compare
    compare:
        %less = icmp ?lt %k, %b
        %greater = icmp ?gt %k, %b
        %one: i8 = zext %greater
        %order = select %less, -1, %one
        switch %order, exit(%sum, %k), -1: before, 0: body(%k, true)
    before:
        %after = add %k, 1
        jump body(%after, %done)
    body(%next: T, %next_done: i1):
        BODY
        jump head(%next, %next_done, false, %total)",
    // A walk toward `b`, whose back edges leave a `match` on a three-way comparison.
    "jump head(%from, %seed)
    head(%k: T, %sum: i32):
        BODY
        %less = icmp ?lt %k, %b
        %greater = icmp ?gt %k, %b
        %one: i8 = zext %greater
        %order = select %less, -1, %one
        %up = add %k, 1
        %down = add %k, -1
        %doubled = add %total, %total
        switch %order, exit(%sum, %k), -1: head(%up, %total), 1: head(%down, %doubled)",
    // `chunks(4)`, with the last index of each chunk.
    "%is_empty = icmp eq %b, 0
        br %is_empty, exit(%seed, %b), head(%from, %b, %seed)
    head(%start: T, %rest: T, %sum: i32):
        %size = umin %rest, 4
        %next = add %start, %size
        %k = add %next, -1
        BODY
        %left = sub nuw %rest, %size
        %more = icmp ne %left, 0
        br %more, head(%next, %left, %total), exit(%total, %size)",
    // A binary search.
    "%is_empty = icmp ?ge %from, %b
        br %is_empty, exit(%seed, %from), head(%from, %b, %seed)
    head(%low: T, %high: T, %sum: i32):
        %width = sub %high, %low
        %half = lshr %width, 1
        %k = add %low, %half
        BODY
        %is_less: i1 = trunc %total
        %above = add %k, 1
        %next_low = select %is_less, %above, %low
        %next_high = select %is_less, %high, %k
        %more = icmp ?lt %next_low, %next_high
        br %more, head(%next_low, %next_high, %total), exit(%total, %next_low)",
    // `a..b`.
    "%is_empty = icmp ?ge %from, %b
        br %is_empty, exit(%seed, %from), head(%from, %seed)
    head(%k: T, %sum: i32):
        BODY
        %next = add n?w %k, 1
        %more = icmp ?lt %next, %b
        br %more, head(%next, %total), exit(%total, %next)",
    // `for (k = a; k < v.size(); k++)`.
    "%first: T = load %size_at
        %is_empty = icmp ?ge %from, %first
        br %is_empty, exit(%seed, %from), head(%from, %seed)
    head(%k: T, %sum: i32):
        BODY
        %next = add n?w %k, 1
        %again: T = load %size_at
        %more = icmp ?lt %next, %again
        br %more, head(%next, %total), exit(%total, %again)",
];

/// Ways from `%k` to `%index`.
const INDICES: [&str; 13] = [
    "%index = add %k, 0",
    "%inside = icmp ?lt %k, %b\n%index = select %inside, %k, %b",
    "%index = add %k, -1",
    "%index = usub_sat %k, 2",
    "%ahead = add %k, 1\n%last = add %length, -1\n%index = ?min %ahead, %last",
    "%behind = sub %k, %s\n%index = smax %behind, 0",
    "%ahead = add %k, %s\n%raised = smax %ahead, 1\n%index = smin %raised, %b",
    "%ahead = add %k, %s\n%is_over = icmp uge %ahead, %length\n%around = sub %ahead, %length
    %index = select %is_over, %around, %ahead",
    // These follow no counter, and have only their ends to go by.
    "%hash = xor %k, %s\n%buckets = umax %b, 1\n%index = urem %hash, %buckets",
    "%square = mul %k, %k\n%bits = and %square, %b\n%index = add %bits, %round",
    "%square = mul %k, %k\n%swing = sub %square, 9\n%is_under = icmp ?lt %swing, %s\n%capped = ?min %swing, %b
    %index = select %is_under, %s, %capped",
    "%row = urem %k, 3\n%column = umin %k, %s\n%row_start = mul %row, 15\n%index = add n?w %row_start, %column",
    "%column = umin %k, %b\n%opposite = sub %b, %column\n%index = mul %column, %opposite",
];

/// Each word, and one that is nearly right in its place.
const NEAR_MISSES: [(&str, &str); 14] = [
    ("?lt", "?le"),
    ("?gt", "?ge"),
    ("?ge", "?gt"),
    ("?le", "?lt"),
    ("?lt", "ne"),
    ("?lt", "slt"),
    ("?gt", "ugt"),
    ("n?w", ""),
    ("zext", "sext"),
    ("umin", "smin"),
    ("smax", "umax"),
    (", 1\n", ", 2\n"),
    ("%b\n", "%length\n"),
    ("%high, %k", "%high, %above"),
];

/// The text of a module, and the arguments of each call.
pub(super) fn program(dice: &mut Dice<'_>, reloads_size: bool) -> (String, Vec<Vec<String>>) {
    let (bits, is_signed) = (dice.pick(&[8, 32, 64]), dice.one_in(3));
    let chosen = if dice.one_in(6) || reloads_size { LOOPS[LOOPS.len() - 1] } else { dice.pick(&LOOPS) };
    let mut inner = format!("{}\n", chosen.replace("BODY", &body(dice, bits, chosen.contains("%size_at"))));
    if dice.one_in(3) {
        let places: Vec<(usize, &str, &str)> = NEAR_MISSES
            .iter()
            .flat_map(|&(word, other)| inner.match_indices(word).map(move |(at, _)| (at, word, other)))
            .collect();
        let (at, word, other) = dice.pick(&places);
        inner.replace_range(at..at + word.len(), other);
    }
    let rounds = dice.pick(&[1, 1, 3]);
    let text = format!(
        "{LIMITS}
        fn @main(%vector: ptr, %data: ptr, %a: T, %b: T, %s: T, %length: T) -> i32 {{
        entry:
            %size_at = ptradd inbounds %vector, 8
            store %vector, %data
            store %size_at, %length
            jump outer(0, 1)
        outer(%round: T, %seed: i32):
            %from = add %a, %round
            {inner}
        exit(%result: i32, %counter: T):
            %odd: i1 = trunc {counter}
            %bit: i32 = zext %odd
            %mixed = add %result, %bit
            %next_round = add %round, 1
            %goes_round = icmp ult %next_round, {rounds}
            br %goes_round, outer(%next_round, %mixed), end
        end:
            store %vector, i64 0
            ret %mixed
        fail [cold]:
            store %vector, i64 0
            trap 1
        }}",
        counter = dice.pick(&["%counter", "%s"]),
    );
    let text = text.replace('T', &format!("i{bits}")).replace('?', if is_signed { "s" } else { "u" });
    (text, (0..CALLS).map(|_| arguments(dice, bits, is_signed)).collect())
}

fn body(dice: &mut Dice<'_>, bits: u32, ends_at_size: bool) -> String {
    let widened = |name: &str| match bits {
        64 => format!("%offset = add {name}, 0"),
        _ => format!("%offset: i64 = zext {name}"),
    };
    if dice.one_in(4) && !ends_at_size {
        // Without a check, the loop can run to the end of its type.
        return format!(
            "{}\n%x: i32 = trunc %offset\n%scaled = mul %sum, 3\n%total = add %scaled, %x",
            widened("%k")
        );
    }
    let (loads, bound, start) = match dice.one_in(if ends_at_size { 2 } else { 3 }) {
        true => ("%size_now: T = load %size_at\n%start_now: ptr = load %vector", "%size_now", "%start_now"),
        false => ("", "%length", "%data"),
    };
    let (index, check) = match dice.below(4) {
        0..3 if ends_at_size => (INDICES[0], String::new()),
        // A bound that is loaded from where a clamp says is not the same in all iterations.
        0 => (
            "%level = umin %k, 3\n%index = sub %k, %level",
            format!(
                "{}\n%entry = ptradd inbounds @limits, %slot\n%limit: T = load %entry
                %fits = icmp ult %index, %limit\nbr %fits, access, fail\naccess:",
                widened("%level").replace("%offset", "%place") + "\n%slot = mul %place, 8"
            ),
        ),
        _ => (
            dice.pick(&INDICES),
            format!("%fits = icmp ult %index, {bound}\nbr %fits, access, fail\naccess:"),
        ),
    };
    format!(
        "{index}\n{loads}\n{check}\n{}\n%at = ptradd inbounds {start}, %offset\n%old: i8 = load %at
        %x: i32 = zext %old\n%scaled = mul %sum, 3\n%total = add %scaled, %x\n{}",
        widened("%index"),
        dice.pick(&["%new = lshr %old, 1\nstore %at, %new", "store %at, i8 7", ""]),
    )
}

fn arguments(dice: &mut Dice<'_>, bits: u32, is_signed: bool) -> Vec<String> {
    let length = dice.between(0..=LENGTH);
    let greatest = if is_signed { (1 << (bits - 1)) - 1 } else { -1 };
    let (a, b) = match dice.below(6) {
        0 => (greatest - dice.between(0..=9), greatest - dice.between(0..=1)),
        1 => (dice.between(-3..=3), dice.between(-3..=LENGTH)),
        _ => (dice.between(0..=3), length + dice.between(-2..=1)),
    };
    // The bytes may lie over their own length.
    let data = if dice.one_in(5) { "$0+8".to_owned() } else { format!("[i8 x {LENGTH}]") };
    let numbers = [a, b, dice.between(-1..=4), length].map(|number| number.to_string());
    ["[i64 x 8]".to_owned(), data].into_iter().chain(numbers).collect()
}
