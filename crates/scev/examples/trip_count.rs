//! Prints the recurrences and the count of a loop, and what it would take to count one that may wrap.

use loopwright_cfg::DomTree;
use loopwright_ir::text::parse;
use loopwright_loops::LoopForest;
use loopwright_scev::Scev;

const PROGRAM: &str = "
fn @fill(%p: ptr, %n: i64) {
entry:
    jump head(0, %p)
head(%i: i64, %at: ptr):
    store %at, i32 0
    %next = add %i, 3
    %after = ptradd %at, 12
    %more = icmp ult %next, %n
    br %more, head(%next, %after), done
done:
    ret
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let module = parse(PROGRAM)?;
    let func = &module.functions[0];
    let dom = DomTree::new(func);
    let loops = LoopForest::new(func, &dom);
    let scev = Scev::new(func, &module.globals, &dom, &loops);
    for lp in loops.loops() {
        for expr in func.params(loops.header(lp)).iter().filter_map(|&param| scev.expr(param)) {
            println!("counter: {}", scev.display(expr));
        }
        if let Err(reason) = scev.count(lp) {
            println!("no exact count: {reason}");
        }
        let mut assumptions = Vec::new();
        println!("back edges: {}", scev.display(scev.count_assuming(lp, &mut assumptions)?));
        for assumption in &assumptions {
            println!("  if {}", scev.display_assumption(assumption));
        }
    }
    Ok(())
}
