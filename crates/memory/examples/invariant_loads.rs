//! Says which loads of a loop no store in it can change.

use loopwright_cfg::DomTree;
use loopwright_ir::text::{display_inst, parse};
use loopwright_loops::LoopForest;
use loopwright_memory::{Aliases, LoopMemory};

const SOURCE: &str = "
fn @scale(%out: ptr, %factor: ptr [noalias], %bias: ptr, %n: i64) {
entry:
    jump head(0)
head(%i: i64):
    %f: i8 = load %factor
    %b: i8 = load %bias
    %sum = add %f, %b
    %at = ptradd %out, %i
    store %at, %sum
    %next = add %i, 1
    %more = icmp ult %next, %n
    br %more, head(%next), done
done:
    ret
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let module = parse(SOURCE)?;
    let func = &module.functions[0];
    let loops = LoopForest::new(func, &DomTree::new(func));
    let aliases = Aliases::new(func, &module.globals);
    for lp in loops.loops() {
        let memory = LoopMemory::new(&aliases, &loops, lp);
        for &load in memory.readers() {
            let verdict = if memory.clobbers(load) { "may change" } else { "does not change" };
            println!("{}: {verdict}", display_inst(&module.globals, func, load));
        }
    }
    Ok(())
}
