//! Finds the loops of a small bytecode, by implementing `Graph` for it.

use loopwright_cfg::{DomTree, Graph};
use loopwright_loops::LoopForest;

enum Op {
    Work,
    Jump(usize),
    JumpIfZero(usize),
    Halt,
}

/// Each operation is a node. Its address is its handle.
struct Bytecode {
    ops: Vec<Op>,
    predecessors: Vec<Vec<usize>>,
}

impl Bytecode {
    fn new(ops: Vec<Op>) -> Self {
        let mut code = Self { predecessors: Vec::new(), ops };
        let mut predecessors = vec![Vec::new(); code.ops.len()];
        for address in 0..code.ops.len() {
            code.successors(address).for_each(|next| predecessors[next].push(address));
        }
        code.predecessors = predecessors;
        code
    }
}

impl Graph for Bytecode {
    type Node = usize;

    fn node_bound(&self) -> usize {
        self.ops.len()
    }

    fn entry(&self) -> usize {
        0
    }

    fn successors(&self, address: usize) -> impl Iterator<Item = usize> {
        let (next, target) = match self.ops[address] {
            Op::Work => (Some(address + 1), None),
            Op::Jump(target) => (None, Some(target)),
            Op::JumpIfZero(target) => (Some(address + 1), Some(target)),
            Op::Halt => (None, None),
        };
        next.into_iter().chain(target)
    }

    fn predecessors(&self, address: usize) -> impl Iterator<Item = usize> {
        self.predecessors[address].iter().copied()
    }
}

fn main() {
    use Op::{Halt, Jump, JumpIfZero, Work};
    let code = Bytecode::new(vec![Work, JumpIfZero(7), Work, JumpIfZero(6), Work, Jump(3), Jump(1), Halt]);
    let forest = LoopForest::new(&code, &DomTree::new(&code));
    for lp in forest.loops() {
        println!(
            "depth {}: body {:?}, preheader {:?}, latches {:?}, exits {:?}",
            forest.depth(lp),
            forest.blocks(lp),
            forest.preheader(&code, lp),
            forest.latches(&code, lp),
            forest.exit_blocks(&code, lp),
        );
    }
}
