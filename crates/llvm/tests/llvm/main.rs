//! Reads LLVM IR, edits it as a transform would, and writes it.

mod errors;
mod meaning;
mod reading;
mod writing;

use loopwright_ir::{Block, Function, Inst, Module, Op};
use loopwright_llvm::{Source, read, write};

const SAMPLE: &str = include_str!("sample.ll");

/// The text of a module, which must read again.
fn written(module: &Module, source: &Source<'_>) -> String {
    let mut out = Vec::new();
    write(module, source, &mut out).unwrap();
    let text = String::from_utf8(out).unwrap();
    if let Err(error) = read(&text) {
        panic!("{error}, at byte {} of\n{text}", error.offset);
    }
    text
}

fn edited(text: &str, name: &str, edit: impl FnOnce(&mut Function)) -> String {
    let (mut module, source) = read(text).unwrap();
    let func = module.functions.iter_mut().find(|func| func.name() == name).unwrap();
    edit(func);
    loopwright_ir::verify(func).unwrap();
    written(&module, &source)
}

fn block(func: &Function, name: &str) -> Block {
    func.blocks().find(|&block| func.block_name(block) == Some(name)).unwrap()
}

fn insts(func: &Function, wanted: impl Fn(Op) -> bool) -> Vec<Inst> {
    func.blocks().flat_map(|block| func.insts(block)).filter(|&inst| wanted(func.op(inst))).collect()
}

#[track_caller]
fn assert_has(text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(text.contains(piece), "`{piece}` is missing from\n{text}");
    }
}
