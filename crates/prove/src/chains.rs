//! Draws short functions in which each operation takes the result of the one before.

use crate::operations::{Signature, draw_bits};
use loopwright_ir::BinOp::{Add, And, Or, Shl, Sub, Xor};
use loopwright_ir::{Constant, Flags, Module, Op, Symbol, Type, Value};
use loopwright_testgen::Dice;

#[derive(Clone, Copy)]
enum Operand {
    Param(usize),
    Constant(Constant),
    /// The first result of an earlier step.
    Step(usize),
}

/// A function without branches that returns the results of its last step.
#[derive(Default)]
pub struct Chain<'s> {
    params: Vec<Type>,
    steps: Vec<(&'s Signature, Flags, Vec<Operand>)>,
}

impl<'s> Chain<'s> {
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.steps.truncate(len);
    }

    /// Adds a step that takes the result of the last one, and now and then that of a new twin of the last one too.
    pub fn grow(&mut self, dice: &mut Dice<'_>, signatures: &'s [Signature], main: Type) {
        let last = self.steps.last().cloned();
        let any = signatures[dice.below(signatures.len())].operands[0];
        let ty = last.as_ref().map_or(if dice.flip() { main } else { any }, |last| last.0.results[0]);
        let weight = |signature: &Signature| match signature.op {
            op if last.as_ref().is_some_and(|last| last.0.op == op) => 16,
            Op::Binary(Add | Sub | And | Or | Xor | Shl) | Op::PtrAdd => 8,
            Op::Select if ty == Type::I1 => 16,
            Op::Select | Op::Cast(_) => 4,
            _ => 1,
        };
        let fitting = signatures.iter().filter(|signature| signature.operands.contains(&ty));
        let signature =
            dice.weighted(&fitting.map(|signature| (weight(signature), signature)).collect::<Vec<_>>());
        let mut operands = self.operands(dice, signature);
        if let Some((before, _, earlier)) = last {
            let mut places: Vec<usize> =
                (0..operands.len()).filter(|&at| signature.operands[at] == ty).collect();
            if dice.one_in(4) {
                places.reverse();
            }
            operands[places[0]] = Operand::Step(self.len() - 1);
            if signature.op == Op::Select && signature.operands[1..] == before.operands && dice.flip() {
                operands[1..].copy_from_slice(&earlier);
                operands[1..].rotate_left(dice.below(2));
            } else if places.len() > 1 && dice.one_in(6) {
                let twin = (before, before.draw_flags(dice), self.operands(dice, before));
                operands[places[1]] = Operand::Step(self.len());
                self.steps.push(twin);
            }
        }
        self.steps.push((signature, signature.draw_flags(dice), operands));
    }

    fn operands(&mut self, dice: &mut Dice<'_>, signature: &Signature) -> Vec<Operand> {
        signature.operands.iter().enumerate().map(|(at, &ty)| self.operand(dice, ty, at)).collect()
    }

    fn operand(&mut self, dice: &mut Dice<'_>, ty: Type, position: usize) -> Operand {
        let mut known: Vec<Operand> =
            (0..self.params.len()).filter(|&at| self.params[at] == ty).map(Operand::Param).collect();
        for (at, (signature, _, operands)) in self.steps.iter().enumerate() {
            known.extend((signature.results[0] == ty).then_some(Operand::Step(at)));
            known.extend(
                operands
                    .iter()
                    .zip(&signature.operands)
                    .filter(|(_, own)| **own == ty)
                    .map(|(operand, _)| *operand),
            );
        }
        if dice.one_in(if position == 0 { 6 } else { 2 }) {
            let number = draw_bits(dice, ty);
            Operand::Constant(match (dice.below(24), known.last()) {
                (0, _) => Constant::Poison,
                (1..12, _) if ty == Type::Ptr => {
                    Constant::Address(Symbol::from_u32(0), number.signed() as i64)
                }
                _ if ty == Type::Ptr => Constant::Bits(0),
                // Some rules are about a constant that fits the one before.
                (1..8, Some(&Operand::Constant(Constant::Bits(bits)))) => {
                    let before = number.with(bits);
                    let zeros = before.with(before.leading_zeros().into());
                    Constant::Bits(dice.pick(&[-before, !before, zeros, zeros]).unsigned())
                }
                _ => Constant::Bits(number.unsigned()),
            })
        } else if !known.is_empty() && !dice.one_in(3) {
            dice.pick(&known)
        } else {
            self.params.push(ty);
            Operand::Param(self.params.len() - 1)
        }
    }

    /// The function of the steps from `first` on. It takes the results of the earlier ones as parameters.
    pub fn module(&self, first: usize) -> Module {
        let (given, steps) = self.steps.split_at(first);
        let types: Vec<Type> =
            self.params.iter().copied().chain(given.iter().map(|step| step.0.results[0])).collect();
        let mut module = Module::new(64);
        let func = module.define("main", &types, steps.last().map_or(&[], |step| &step.0.results));
        let (mut values, mut results) = (func.params(func.entry()).to_vec(), Vec::new());
        for (signature, flags, operands) in steps {
            let value = |(&operand, &ty): (&Operand, &Type)| match operand {
                Operand::Param(at) => values[at],
                Operand::Constant(constant) => func.constant(ty, constant),
                Operand::Step(at) => values[self.params.len() + at],
            };
            let args: Vec<Value> = operands.iter().zip(&signature.operands).map(value).collect();
            let inst = func.at_end(func.entry()).inst(signature.op, *flags, &args, &signature.results);
            results = func.results(inst).collect();
            values.push(results[0]);
        }
        func.at_end(func.entry()).ret(&results);
        module
    }
}
