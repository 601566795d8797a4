//! Large inputs are analysed on a small stack, and give expressions of bounded size.

use crate::analyse;
use std::fmt::Write;

/// Asks about every value, last first, and every loop. Returns how many loops have a count.
fn analyse_on_small_stack(body: String) -> usize {
    let text = format!("fn @f(%n: i32) {{\nentry:\n{body}\nret\n}}");
    let work = move || {
        analyse(&text, |module, loops, scev| {
            let func = &module.functions[0];
            let insts: Vec<_> = func.blocks().flat_map(|block| func.insts(block)).collect();
            for (inst, value) in
                insts.into_iter().rev().flat_map(|inst| func.results(inst).map(move |value| (inst, value)))
            {
                let expr = scev.expr(value).unwrap();
                scev.range_at(expr, inst);
                assert!(scev.display(expr).to_string().len() < 2000);
            }
            loops.loops().filter(|&lp| scev.count(lp).is_ok()).count()
        })
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap()
}

fn repeat(times: usize, part: impl Fn(usize, usize) -> String) -> String {
    (0..times).fold(String::new(), |mut text, k| {
        writeln!(text, "{}", part(k, k + 1)).unwrap();
        text
    })
}

#[test]
fn long_chains_of_operations() {
    for ops in [["add nsw", "mul nsw"], ["smax", "udiv"], ["umin", "add"], ["xor", "and"]] {
        let chain = repeat(2000, |k, next| {
            format!("%x{next} = {} %x{k}, {}", ops[k % 2], ["%i", "%n", "%n", "%i"][k % 4])
        });
        let body = format!(
            "jump head(0)\nhead(%i: i32):\n%x0 = add nsw %i, 1\n{chain}%w: i64 = sext %x2000
            %more = icmp slt %x0, %n\nbr %more, head(%x0), done\ndone:"
        );
        assert_eq!(analyse_on_small_stack(body), 1);
    }
}

#[test]
fn repeated_squaring() {
    let chain = repeat(200, |k, next| format!("%y{k} = add %x{k}, %n\n%x{next} = mul %y{k}, %x{k}"));
    let body = format!(
        "jump head(0)\nhead(%x0: i32):\n{chain}%j = add %x0, 1\n%more = icmp ne %j, 9\nbr %more, head(%j), done\ndone:"
    );
    assert_eq!(analyse_on_small_stack(body), 1);
}

#[test]
fn loops_that_each_begin_where_the_last_ended() {
    let row = repeat(300, |k, next| {
        format!(
            "jump h{k}(%j{k})\nh{k}(%i{k}: i32):\n%j{next} = add %i{k}, 1\n%w{k}: i64 = zext %i{k}
            %c{k} = icmp ult %j{next}, %n\nbr %c{k}, h{k}(%j{next}), e{k}\ne{k}:"
        )
    });
    assert!(analyse_on_small_stack(format!("%j0 = add %n, -5\n{row}")) > 250);
}

#[test]
fn a_deep_triangular_nest() {
    let down = repeat(150, |k, next| format!("jump h{k}(%i{k})\nh{k}(%i{next}: i32):"));
    let up = repeat(150, |from_inside, _| {
        let (k, next) = (149 - from_inside, 150 - from_inside);
        format!(
            "%j{k} = add %i{next}, 1\n%w{k}: i64 = sext %j{k}\n%c{k} = icmp slt %j{k}, %n\nbr %c{k}, h{k}(%j{k}), e{k}\ne{k}:"
        )
    });
    assert!(analyse_on_small_stack(format!("%i0 = add %n, -5\n{down}{up}")) > 100);
}
