//! Hardening, where it involves a bridge or a fault.

use loopwright_interp::{Datum, Frame, Machine, Observer, Settings, Stop, Trap};
use loopwright_ir::{Inst, Op, Type};

use crate::{Folder, assert_has};

const INCREMENT: &str = "define i8 @f(i8 %a) {\n  %b = add i8 %a, 1\n  ret i8 %b\n}\n";

#[test]
fn a_new_handler_is_declared() {
    let text = Folder::new().succeed("opt sum.ll --passes harden<handler=on_fault>").out;
    assert_has(&text, &["declare void @on_fault()", "call void @on_fault()"]);
}

#[test]
fn a_new_handler_follows_the_header() {
    let named = format!("source_filename = \"f.c\"\n{INCREMENT}");
    let text = Folder::new().with("f.ll", &named).succeed("opt f.ll --passes harden<handler=on_fault>").out;
    assert!(text.starts_with("source_filename") && text.contains("declare void @on_fault()"), "{text}");
}

#[test]
fn a_handler_is_called_by_its_own_convention() {
    let module = format!("declare fastcc void @die()\n{INCREMENT}");
    let text = Folder::new().with("f.ll", &module).succeed("opt f.ll --passes harden<handler=die>").out;
    assert_has(&text, &["call fastcc void @die()"]);
}

#[test]
fn a_handler_that_cannot_be_called_is_refused() {
    for wrong in ["@die = global i32 0", "declare void @die(i32)", "define i8 @die() { ret i8 0 }"] {
        let (mut module, _) = loopwright_llvm::read(wrong).unwrap();
        let pipeline = "harden<handler=die>".parse().unwrap();
        let error = loopwright_transforms::optimize(&mut module, &pipeline, &Default::default()).unwrap_err();
        assert_has(&error.to_string(), &["`die` is not a function without parameters"]);
    }
}

#[test]
fn what_llvm_ties_to_the_frame_stays_as_it_is() {
    let module = "define i1 @f(i32 %a, ptr swifterror %e) {\n  %s = alloca i32\n  %x = add i32 %a, 1\n  \
        store i32 %x, ptr %s\n  call void (...) @llvm.localescape(ptr %s)\n  %v = load ptr, ptr %e\n  \
        %c = icmp eq ptr %v, null\n  ret i1 %c\n}\n";
    let text = Folder::new().with("f.ll", module).succeed("opt f.ll --passes harden").out;
    assert!(text.find("@llvm.localescape") < text.find("br i1"), "{text}");
    assert_eq!([text.matches("%e").count(), text.matches("load ptr, ptr %e").count()], [2, 1]);
}

#[test]
fn vectors_are_compared_in_every_lane() {
    let add = "define <4 x i16> @f(<4 x i16> %a) {\n  %b = add <4 x i16> %a, %a\n  ret <4 x i16> %b\n}\n";
    let text = Folder::new().with("add.ll", add).succeed("opt add.ll --passes harden --verify-each").out;
    assert_eq!([text.matches("add <4 x i16>").count(), text.matches("icmp ne i16").count()], [2, 4]);
}

#[test]
fn undefined_lanes_are_fixed_before_they_are_copied() {
    let add = "define <2 x i8> @f(<2 x i8> noundef %a) {\n  %b = add <2 x i8> %a, <i8 1, i8 undef>\n  ret <2 x i8> %b\n}\n";
    let text = Folder::new().with("add.ll", add).succeed("opt add.ll --passes harden").out;
    let freeze = text.lines().find(|line| line.contains("freeze <2 x i8> <i8 1, i8 undef>")).unwrap();
    let frozen = freeze.split_whitespace().next().unwrap();
    assert_eq!([text.matches("i8 undef").count(), text.matches(&format!("{frozen},")).count()], [1, 1]);
}

/// Flips the lowest bit of one 32-bit result of arithmetic.
struct Fault {
    results_to_skip: i32,
}

impl Observer for Fault {
    fn after(&mut self, frame: Frame<'_>, inst: Inst, results: &mut [Datum]) {
        let func = frame.func();
        if matches!(func.op(inst), Op::Binary(_)) && func.ty(func.result(inst)) == Type::I32 {
            if self.results_to_skip == 0 {
                results[0] = Datum::new(results[0].bits().unwrap() ^ 1);
            }
            self.results_to_skip -= 1;
        }
    }
}

#[test]
fn every_harmful_fault_is_caught_even_after_more_passes() {
    let folder = Folder::new();
    folder.succeed("opt sum.ll --passes harden,gvn,simplify,indvars -o out.lw");
    let module = loopwright_ir::text::parse(&folder.read("out.lw")).unwrap();
    let run = |results_to_skip| {
        let mut machine = Machine::new(&module, Settings::default(), &mut ()).unwrap();
        machine.call(&module.functions[0], &[Datum::new(4)], &mut (), &mut Fault { results_to_skip })
    };
    // Four iterations have three results each, in two copies. The last two only overshoot the bound.
    assert!((0..22).map(run).all(|ending| matches!(ending, Err(Stop::Trap(Trap::Code(_))))));
    assert!((22..=24).map(run).all(|ending| ending == Ok(vec![Datum::new(12)])));
}
