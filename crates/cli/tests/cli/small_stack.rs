//! The libraries work on a thread with the stack that the manual promises to be enough.

use std::fmt::Write;

use loopwright_llvm::MAX_NESTING;
use loopwright_transforms::{Backend, Level, Options, Pipeline, optimize};

/// Reads, optimizes and writes `text`, all on one thread with 256 KB of stack.
fn optimized(text: &str) -> String {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(256 << 10).build().unwrap();
    pool.install(|| {
        let (mut module, source) = loopwright_llvm::read(text).unwrap();
        optimize(&mut module, &Pipeline::standard(Level::O3, Backend::Llvm), &Options::default()).unwrap();
        let mut out = Vec::new();
        loopwright_llvm::write(&module, &source, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    })
}

fn repeat(times: usize, part: impl Fn(usize, usize) -> String) -> String {
    (0..times).fold(String::new(), |mut text, k| {
        writeln!(text, "{}", part(k, k + 1)).unwrap();
        text
    })
}

#[test]
fn the_deepest_type() {
    let text = format!("@g = external global {}i8{}\n", "{ ".repeat(MAX_NESTING), " }".repeat(MAX_NESTING));
    assert_eq!(optimized(&text), text);
}

#[test]
fn a_long_expression_in_a_loop() {
    let chain =
        repeat(20_000, |k, next| format!("%x{next} = {} i64 %x{k}, %n", ["add", "mul", "xor"][k % 3]));
    let text = format!(
        "define i64 @f(i64 %n) {{\nentry: br label %head\nhead: %x0 = phi i64 [0, %entry], [%next, %head]\n{chain}
        %next = add i64 %x0, 1\n%more = icmp ult i64 %next, %x20000\nbr i1 %more, label %head, label %done
        done: ret i64 %next\n}}"
    );
    assert!(optimized(&text).contains("%x20000 = mul"));
}

#[test]
fn a_long_chain_of_calls() {
    let callers = repeat(3000, |k, next| {
        format!("define internal i8 @f{k}(i8 %x) {{\n%y = call i8 @f{next}(i8 %x)\nret i8 %y\n}}")
    });
    let text = format!(
        "{callers}define internal i8 @f3000(i8 %x) {{ ret i8 %x }}
        define i8 @main() {{\n%y = call i8 @f0(i8 7)\nret i8 %y\n}}"
    );
    let text = optimized(&text);
    assert!(text.contains("ret i8 7") && !text.contains("call"), "{text}");
}

#[test]
fn a_deep_nest() {
    let down = repeat(300, |k, next| {
        format!(
            "h{k}: %i{k} = phi i64 [0, %{}], [%j{k}, %l{k}]\nbr label %h{next}",
            if k == 0 { "entry".into() } else { format!("h{}", k - 1) }
        )
    });
    let up = repeat(300, |k, _| {
        let out = if k == 0 { "done".into() } else { format!("l{}", k - 1) };
        format!(
            "l{k}: %j{k} = add i64 %i{k}, 1\n%c{k} = icmp ult i64 %j{k}, %n\nbr i1 %c{k}, label %h{k}, label %{out}"
        )
    });
    let text = format!(
        "define void @f(i64 %n, ptr %p) {{\nentry: br label %h0\n{down}h300: store volatile i64 %i299, ptr %p
        br label %l299\n{up}done: ret void\n}}"
    );
    assert!(optimized(&text).contains("store volatile"));
}
