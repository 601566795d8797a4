//! The arrays of a region, and the subscripts into them.
//!
//! Each array is square with a margin, so that any sum of two indices and a small constant stays inside it.

use super::{Generator, Slot, access_of};
use crate::dice::Dice;
use loopwright_ir::{
    Access, BinOp, Callable, Flags, Function, IntPred, Module, Op, SymbolData, SymbolKind, Type, Value,
};

const ARRAYS: usize = 3;
/// The rows and the columns before index 0.
const MARGIN: i128 = 2;

pub(super) struct Arrays {
    pub element: Type,
    side: i128,
    size: i128,
    pointers: [Value; ARRAYS],
    /// The elements from one row to the next, and from one column to the next.
    strides: [Value; 2],
    /// For an array whose rows lie behind pointers: the table of those.
    tables: [Option<Value>; ARRAYS],
    is_checked: bool,
    is_restricted: bool,
    /// Whether the statements read the array that they write.
    is_in_place: bool,
}

impl Arrays {
    /// A function that takes the arrays, their strides, and three more numbers. Indices are at most `size`.
    pub fn declare(dice: &mut Dice<'_>, module: &mut Module, name: &str, size: i128) -> (Function, Self) {
        let (mut callable, is_restricted) = (Callable::default(), dice.one_in(3));
        callable.params.resize_with(ARRAYS, Default::default);
        callable.params.iter_mut().for_each(|array| array.noalias = is_restricted);
        let symbol = module.globals.declare(SymbolData::new(name, SymbolKind::Function(callable)));
        let element = dice.pick(&[Type::I32, Type::F32, Type::I32, Type::F64, Type::I64, Type::Int(16)]);
        let types: Vec<Type> = [Type::Ptr; ARRAYS].into_iter().chain([Type::I64; 5]).collect();
        let mut func = Function::new(&module.globals, symbol, &types, &[element]);
        let (params, side) = (func.params(func.entry()).to_vec(), 2 * (size + MARGIN) + 1);
        let strides = match dice.below(8) {
            0..5 => [params[ARRAYS], func.int(Type::I64, 1)],
            5 | 6 => [func.int(Type::I64, side), func.int(Type::I64, 1)],
            _ => [params[ARRAYS], params[ARRAYS + 1]],
        };
        let pointers = std::array::from_fn(|array| params[array]);
        (
            func,
            Self {
                element,
                side,
                size,
                pointers,
                strides,
                tables: [None; ARRAYS],
                is_checked: dice.flip(),
                is_restricted,
                is_in_place: dice.flip(),
            },
        )
    }

    /// The arrays and their strides for one call. If it `is_odd`, arrays or rows may overlap.
    pub fn arguments(&self, dice: &mut Dice<'_>, is_odd: bool) -> Vec<String> {
        let mut args = vec![format!("[{} x {}]", self.element, self.side * (self.side + 2)); ARRAYS];
        let mut strides = [self.side, 1];
        match dice.below(4) {
            _ if !is_odd => {}
            0 if !self.is_restricted => {
                args[1 + dice.below(2)] = format!("$0+{}", 8 * dice.between(0..=self.side / 4))
            }
            1 => strides[0] = dice.between(0..=self.size),
            2 => strides.reverse(),
            _ => {}
        }
        args.extend(strides.map(|stride| stride.to_string()));
        args
    }
}

impl Generator<'_, '_> {
    fn scaled(&mut self, value: Value, factor: Value) -> Value {
        self.at().value(Op::Binary(BinOp::Mul), Flags::NSW, &[value, factor], Type::I64)
    }

    fn advanced(&mut self, pointer: Value, elements: Value, size: u32) -> Value {
        let size = self.word(size.into());
        let bytes = self.scaled(elements, size);
        self.at().value(Op::PtrAdd, Flags::INBOUNDS | Flags::NSW, &[pointer, bytes], Type::Ptr)
    }

    /// Puts some arrays behind tables of rows. The rows rise, fall, or are shuffled, two of them may be one, and one may
    /// be short. Each slot has a pointer and a length.
    pub(super) fn fill_row_tables(&mut self) {
        let (side, size) = (self.arrays.side, access_of(self.arrays.element).size());
        let chosen = if self.dice.one_in(6) { 1 + self.dice.below(7) } else { 0 };
        for array in (0..ARRAYS).filter(|array| chosen >> array & 1 == 1) {
            let (entry, order) = (self.func.entry(), self.dice.pick(&[1, 1, side - 1, 2, 2]));
            let table = self.func.at_start(entry).value(
                Op::Alloca(Access::new(16 * side as u32, 8)),
                Flags::empty(),
                &[],
                Type::Ptr,
            );
            let [twin, short] = [(); 2]
                .map(|()| self.dice.one_in(6).then(|| MARGIN + self.dice.between(1..=self.arrays.size / 2)));
            for row in 0..side {
                let (slot, place) =
                    (self.word(row), self.word((row - i128::from(Some(row) == twin)) * order % side));
                let (address, start) =
                    (self.advanced(table, slot, 16), self.scaled(place, self.arrays.strides[0]));
                let pointer = self.advanced(self.arrays.pointers[array], start, size);
                self.write(Slot { address, ty: Type::Ptr }, pointer);
                let (length, at) = (
                    self.word(if Some(row) == short { self.arrays.size / 2 } else { side }),
                    self.length_of(address),
                );
                self.write(at, length);
            }
            self.arrays.tables[array] = Some(table);
        }
    }

    fn length_of(&mut self, slot: Value) -> Slot {
        let one = self.word(1);
        Slot { address: self.advanced(slot, one, 8), ty: Type::I64 }
    }

    fn subscript(&mut self, natural: Option<Value>, is_written: bool) -> Value {
        let any = if self.indices.is_empty() { self.word(1) } else { self.dice.pick(&self.indices) };
        let index = match self.dice.below(24) {
            20 => self.word(3),
            21 if !is_written => {
                self.at().value(Op::Binary(BinOp::Add), Flags::NSW, &[natural.unwrap_or(any), any], Type::I64)
            }
            22 => {
                let last = self.word(self.arrays.size + 1);
                self.at().value(Op::Binary(BinOp::Sub), Flags::NSW, &[last, any], Type::I64)
            }
            23 if self.dice.one_in(4) => self.at().binary_int(BinOp::And, any, 5),
            _ => natural.unwrap_or(any),
        };
        let shift = if is_written { 0 } else { self.dice.weighted(&[(8, 0), (2, -1), (2, 1), (1, -2)]) };
        self.plus(index, MARGIN + shift)
    }

    /// An element, mostly at two of the indices.
    pub(super) fn element(&mut self, is_written: bool) -> Slot {
        let array = match self.dice.below(6) {
            choice if is_written => choice.saturating_sub(3),
            0..4 if self.arrays.is_in_place => 0,
            choice => 1 + choice % 2,
        };
        let mut indices = self.indices.clone();
        let mut take = |dice: &mut Dice<'_>| {
            (!indices.is_empty()).then(|| indices.remove(dice.below(indices.len() + 1).saturating_sub(1)))
        };
        let naturals = [take(self.dice), take(self.dice)];
        let [row, column] = naturals.map(|natural| self.subscript(natural, is_written));
        let (ty, column) = (self.arrays.element, self.scaled(column, self.arrays.strides[1]));
        let (start, index) = match self.arrays.tables[array] {
            Some(table) => {
                let address = self.advanced(table, row, 16);
                if self.arrays.is_checked {
                    let length = self.length_of(address);
                    let length = self.read(length);
                    let is_outside = self.at().icmp(IntPred::Uge, column, length);
                    self.at().inst(Op::TrapIf(1), Flags::empty(), &[is_outside], &[]);
                }
                (self.read(Slot { address, ty: Type::Ptr }), column)
            }
            None => {
                let row = self.scaled(row, self.arrays.strides[0]);
                (
                    self.arrays.pointers[array],
                    self.at().value(Op::Binary(BinOp::Add), Flags::NSW, &[row, column], Type::I64),
                )
            }
        };
        Slot { address: self.advanced(start, index, access_of(ty).size()), ty }
    }
}
