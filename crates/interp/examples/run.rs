//! Runs a loop over a table of three numbers, first within its bounds and then beyond them.

use loopwright_interp::{Datum, Frame, Libc, Machine, Observer, Settings};
use loopwright_ir::text::{display_inst, parse};
use loopwright_ir::{Inst, Op};
use std::io::{stderr, stdout};

const PROGRAM: &str = r#"
    data @table [constant] = "\03\01\04"
    data @format [constant] = "table[%ld] = %d\0a\00"
    fn @printf

    fn @show(%n: i64) {
        jump head(0)
    head(%i: i64):
        %at = ptradd @table, %i
        %byte: i8 = load %at
        %wide: i32 = zext %byte
        call @printf(@format, %i, %wide)
        %next = add %i, 1
        %more = icmp ult %next, %n
        br %more, head(%next), exit
    exit:
        ret
    }
"#;

struct LoadCounter(u64);

impl Observer for LoadCounter {
    fn before(&mut self, frame: Frame<'_>, inst: Inst) {
        self.0 += u64::from(matches!(frame.func().op(inst), Op::Load(_)));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let module = parse(PROGRAM)?;
    let (mut libc, mut loads) = (Libc::new(stdout(), stderr()), LoadCounter(0));
    let mut machine = Machine::new(&module, Settings::default(), &mut libc)?;
    machine.call(&module.functions[0], &[Datum::new(3)], &mut libc, &mut loads)?;
    println!("{} loads in {} steps\n", loads.0, machine.steps());

    let outcome = machine.call(&module.functions[0], &[Datum::new(4)], &mut libc, &mut ());
    if let (Err(stop), Some((func, inst))) = (outcome, machine.position()) {
        println!("{stop}, at `{}`", display_inst(&module.globals, func, inst));
    }
    Ok(())
}
