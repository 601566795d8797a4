//! Accesses: to four arrays of which the first two may overlap, to variables, and to the stack.

use super::inputs::{Spanned, clamped, width};
use super::{CALLS, Generator};
use crate::dice::Dice;
use loopwright_ir::{
    Access, BinOp, CastOp, Flags, Inst, Int, Op, ScopeSetData, Type, TypeNode, TypeTagData, Value,
};

pub(super) const ARRAYS: usize = 4;
/// The elements that can be used in each array, each an `i32`.
const ELEMENTS: i128 = 200;
pub(super) const ARRAY_BYTES: u64 = 4 * ELEMENTS as u64;

pub(super) fn array_arguments(dice: &mut Dice<'_>) -> Vec<String> {
    let mut arrays = vec![format!("[i32 x {}]", ELEMENTS + 20); ARRAYS];
    if dice.flip() {
        arrays[1] = format!("$0+{}", 4 * dice.pick(&[0, 1, 1, 2, 3, 5, 11, 13]));
    }
    arrays
}

impl Generator<'_, '_> {
    pub(super) fn array(&mut self) -> Value {
        match self.dice.weighted(&[(3, 0), (2, 1), (3, 2), (2, 3), (1, ARRAYS)]) {
            ARRAYS => self.address_of("grid"),
            index => self.func.params(self.func.entry())[index],
        }
    }

    pub(super) fn offset(&mut self, pointer: Value, bytes: Value) -> Value {
        let flags =
            if self.dice.one_in(5) { Flags::empty() } else { Flags::INBOUNDS | self.hopeful(Flags::NUW) };
        self.at().value(Op::PtrAdd, flags, &[pointer, bytes], Type::Ptr)
    }

    /// The address of an element, for an index that is not negative.
    pub(super) fn element(&mut self, array: Value, index: Value) -> Value {
        let bytes = match self.func.as_int(index) {
            Some(index) => self.func.int(Type::I64, 4 * index.signed()),
            None => {
                let (wide, (op, factor)) = (
                    self.convert_anyhow(index, Type::I64),
                    self.dice.pick(&[(BinOp::Mul, 4), (BinOp::Shl, 2)]),
                );
                self.binary_int(op, wide, factor)
            }
        };
        if self.shared.is_flat && !self.dice.one_in(4) {
            let start = self.at().cast(CastOp::PtrToInt, array, Type::I64);
            let address = self.at().binary(BinOp::Add, start, bytes);
            return self.at().cast(CastOp::IntToPtr, address, Type::Ptr);
        }
        self.offset(array, bytes)
    }

    /// `a op b` for a sum or a product. The spans are those of exact arithmetic, which may leave the type.
    pub(super) fn combine(&mut self, op: BinOp, a: Spanned, b: Spanned) -> Spanned {
        if self.func.as_int(b.value) == op.identity(width(self.func.ty(b.value))) {
            return a;
        }
        let spans = std::array::from_fn(|call| {
            let ((p, q), (r, s)) = (a.spans[call], b.spans[call]);
            let apply = if op == BinOp::Mul { i128::saturating_mul } else { i128::saturating_add };
            let mut corners = [apply(p, r), apply(p, s), apply(q, r), apply(q, s)].map(clamped);
            corners.sort_unstable();
            (corners[0], corners[3])
        });
        Spanned { value: self.binary(op, a.value, b.value), spans }
    }

    /// `scale * counter + offset`, perhaps with an outer counter added. With `from_zero` the offset brings the
    /// least value to about zero.
    pub(super) fn affine_index(&mut self, from_zero: bool) -> Option<Spanned> {
        let innermost = *self.scope.counters.last()?;
        let mut index = if self.dice.one_in(6) { self.dice.pick(&self.scope.counters) } else { innermost };
        if width(self.func.ty(index.value)) < 64 && self.dice.flip() {
            let signed = index.least() < 0 || self.dice.flip();
            index.value = self.convert(index.value, Type::I64, signed);
        }
        let ty = self.func.ty(index.value);
        let number = |value: i128| Int::from_signed(width(ty), value);
        let scale = match self.dice.below(12) {
            11 => self.drawn("scale", ty, |dice, _| dice.between(-2..=3)),
            choice => self.known(number([1, 1, 1, 1, 1, 1, 2, 2, 3, -1, -2][choice])),
        };
        index = self.combine(BinOp::Mul, index, scale);
        let outer = self.scope.counters.iter().rev().nth(1).copied();
        if let Some(outer) = outer.filter(|outer| self.func.ty(outer.value) == ty && self.dice.one_in(3)) {
            let row = number(self.dice.pick(&[1, 8]));
            let row = self.known(row);
            let rows = self.combine(BinOp::Mul, outer, row);
            index = self.combine(BinOp::Add, index, rows);
        }
        let slack = self.dice.pick(&[0, 0, 0, 1, 1, 2, 3]);
        let floor = |least: i128| if from_zero && !(0..8).contains(&least) { -least } else { 0 };
        let offsets = if index.greatest() - index.least() < 100 && !self.dice.one_in(5) {
            [slack + floor(index.least()); CALLS]
        } else {
            index.spans.map(|(least, _)| self.dice.between(0..=3) + floor(least))
        };
        let offset = self.known_or_hidden("offset", offsets.map(number));
        Some(self.combine(BinOp::Add, index, offset))
    }

    /// Whether `index` is surely within an array, with room for a wide access.
    pub(super) fn fits(&self, index: Spanned) -> bool {
        let most = Int::signed_max(width(self.func.ty(index.value))).signed().min(ELEMENTS - 5);
        index.least() >= 0 && index.greatest() <= most
    }

    /// An address with 16 usable bytes, aligned to 4.
    fn address(&mut self) -> Value {
        if self.dice.one_in(6) {
            let cell = self.cell();
            return if self.scope.is_gated && self.dice.flip() { self.by_dubious_detour(cell) } else { cell };
        }
        let affine = if self.dice.one_in(6) { None } else { self.affine_index(true) };
        let index = match affine {
            Some(index) if self.fits(index) => index.value,
            _ => {
                let value = affine.map_or_else(|| self.varying(), |index| index.value);
                self.binary_int(BinOp::And, value, 7)
            }
        };
        let array = match self.dice.below(12) {
            10 if affine.is_none() => self.slot(false),
            11 if !self.shared.is_typed => {
                let (condition, a, b) = (self.condition(), self.array(), self.array());
                self.at().select(condition, a, b)
            }
            _ => self.array(),
        };
        self.element(array, index)
    }

    /// An address like [`address`](Self::address) that is the same in every iteration.
    fn cell(&mut self) -> Value {
        let base = match self.dice.below(6) {
            0 => return self.address_of("shared"),
            1..4 => self.slot(true),
            _ => self.array(),
        };
        let index = self.func.int(Type::I64, self.dice.between(0..=3));
        self.element(base, index)
    }

    /// A stack object whose 64 bytes are all written.
    fn slot(&mut self, is_plain: bool) -> Value {
        if let Some(&(slot, _)) = self.slots.iter().find(|&&(_, plain)| plain == is_plain) {
            return slot;
        }
        let (uses_memset, entry) = (!is_plain || self.dice.one_in(4), self.func.entry());
        let mut at = self.func.at_end(entry);
        let slot = at.value(
            Op::Alloca(Access::new(if uses_memset { 64 } else { 32 }, 16)),
            Flags::empty(),
            &[],
            Type::Ptr,
        );
        if uses_memset {
            let args = [slot, at.int(Type::I8, 1), at.int(Type::I64, 64)];
            at.inst(Op::MemSet, Flags::empty(), &args, &[]);
        }
        for field in (0..7).filter(|_| !uses_memset) {
            let (bytes, value) = (at.int(Type::I64, 4 * field), at.int(Type::I32, field));
            let pointer = at.ptr_add(slot, bytes);
            at.store(Access::new(4, 4), pointer, value);
        }
        self.slots.push((slot, is_plain));
        slot
    }

    /// Gives an access the tag of its array: one for the first two, and another for the others.
    fn tag(&mut self, inst: Inst) {
        let base = |&pointer: &Value| {
            self.func.def_op(pointer).filter(|(op, _)| *op == Op::PtrAdd).map(|(_, args)| args[0])
        };
        let array = std::iter::successors(Some(self.func.args(inst)[0]), base).last();
        let position =
            self.func.params(self.func.entry())[..ARRAYS].iter().position(|&param| Some(param) == array);
        if let Some(position) = position.filter(|_| self.shared.is_typed) {
            let node = TypeNode::from_u32(1 + position as u32 / 2);
            self.func.notes_mut(inst).type_tag = Some(self.globals.add_type_tag(TypeTagData::scalar(node)));
        }
    }

    fn access(&mut self, ty: Type) -> (Access, Flags) {
        let size = width(ty).div_ceil(8);
        let usual = if self.scope.is_plain { 240 } else { 60 };
        let flags = self.dice.weighted(&[(usual, Flags::empty()), (1, Flags::VOLATILE), (2, Flags::TRAPS)]);
        (Access::new(size, size.min(4).into()), flags)
    }

    pub(super) fn load(&mut self, ty: Type, pointer: Value) -> Value {
        let (access, flags) = self.access(ty);
        let doubtful = (ty.is_int() && !self.scope.is_plain && self.dice.one_in(12))
            .then(|| self.load_that_is_mostly_poison(ty, access, pointer));
        let load = self.at().inst(Op::Load(access), flags, &[pointer], &[ty]);
        self.tag(load);
        let value = self.func.result(load);
        doubtful.map_or(value, |doubtful| {
            let never = self.hazard("never", Type::I1, "false", "false");
            self.at().select(never, doubtful, value)
        })
    }

    pub(super) fn store(&mut self, pointer: Value, value: Value) -> Inst {
        let (access, flags) = self.access(self.func.ty(value));
        let store = self.at().inst(Op::Store(access), flags, &[pointer, value], &[]);
        self.tag(store);
        store
    }

    pub(super) fn element_type(&mut self) -> Type {
        self.dice.weighted(&[(14, Type::I32), (1, Type::I8), (1, Type::I64)])
    }

    pub(super) fn load_statement(&mut self) {
        let (ty, pointer) = (self.element_type(), self.address());
        let value = self.load(ty, pointer);
        self.absorb(value);
    }

    pub(super) fn store_statement(&mut self) {
        let ty = self.element_type();
        let mut value = self.operand(ty);
        if self.dice.flip() {
            let source = self.address();
            let loaded = self.load(ty, source);
            value = self.binary(BinOp::Add, loaded, value);
        }
        let pointer = self.address();
        self.store(pointer, value);
    }

    pub(super) fn stencil(&mut self) {
        match self.affine_index(true).filter(|&index| self.fits(index)) {
            Some(index) => self.stencil_at(index),
            None => self.load_statement(),
        }
    }

    /// Reads neighbouring elements, and writes their sum near them or into another array.
    pub(super) fn stencil_at(&mut self, index: Spanned) {
        let source = self.array();
        let target = if self.dice.flip() { source } else { self.array() };
        let near = |this: &mut Self, array: Value, elements: i128| {
            let (first, bytes) = (this.element(array, index.value), this.func.int(Type::I64, 4 * elements));
            if elements == 0 { first } else { this.offset(first, bytes) }
        };
        let mut sum = self.func.int(Type::I32, 1);
        for elements in 0..self.dice.pick(&[2, 3, 3, 1]) {
            let pointer = near(self, source, elements);
            let element = self.load(Type::I32, pointer);
            sum = self.binary(BinOp::Add, element, sum);
        }
        let elements = self.dice.between(0..=2);
        let (pointer, ty) = (near(self, target, elements), self.element_type());
        let sum = self.convert(sum, ty, true);
        self.store(pointer, sum);
        if self.dice.one_in(4) {
            let elements = self.dice.between(0..=3);
            let pointer = near(self, source, elements);
            let element = self.load(Type::I32, pointer);
            self.absorb(element);
        }
    }

    /// Updates an invariant address, which promotion may keep in a register.
    pub(super) fn update_cell(&mut self) {
        let pointer = self.cell();
        let (old, term) = (self.load(Type::I32, pointer), self.operand(Type::I32));
        let new = self.binary(BinOp::Add, old, term);
        self.store(pointer, new);
        if self.dice.flip() {
            self.absorb(old);
        }
    }

    pub(super) fn rare_memory_statement(&mut self) {
        match self.dice.below(8) {
            0 => {
                let pointer = self.address();
                self.call("touch", &[pointer], &[]);
            }
            1 => {
                let args = [
                    self.address(),
                    self.address(),
                    self.func.int(Type::I64, self.dice.pick(&[4, 8, 16, 0, 3])),
                ];
                self.emit(Op::MemMove, &args);
            }
            2 => {
                let args = [
                    self.address(),
                    self.operand(Type::I8),
                    self.func.int(Type::I64, self.dice.pick(&[4, 8, 6])),
                ];
                self.emit(Op::MemSet, &args);
            }
            3 => {
                let (table, value) = (self.address_of("digits"), self.varying());
                let index = self.binary_int(BinOp::And, value, 7);
                let pointer = self.element(table, index);
                let digit = self.load(Type::I32, pointer);
                self.absorb(digit);
            }
            4 => {
                let from = self.address();
                self.scoped_copy(from);
            }
            5 => self.conditional_update(),
            _ => self.temporary(),
        }
    }

    /// Reads a cell, and writes it behind a gate. Where the gate stays shut, the cell is a constant.
    pub(super) fn conditional_update(&mut self) {
        let (pointer, access) = (self.hazard("target", Type::Ptr, "[i32 7]", "@digits"), Access::new(4, 4));
        let (value, gate) = (self.at().load(Type::I32, access, pointer), self.gate());
        self.when(gate, |this| {
            let more = this.binary_int(BinOp::Add, value, 1);
            this.at().store(access, pointer, more);
        });
    }

    /// A stack object that lives for a few instructions, of a fixed or a variable size.
    fn temporary(&mut self) {
        let (alloca, entry) = (Op::Alloca(Access::new(4, 4)), self.func.entry());
        let (slot, end) = if self.dice.one_in(3) {
            let count = self.drawn("count", Type::I64, |dice, _| dice.between(1..=3)).value;
            let height = self.at().value(Op::StackSave, Flags::empty(), &[], Type::Ptr);
            (self.at().value(alloca, Flags::empty(), &[count], Type::Ptr), (Op::StackRestore, height))
        } else {
            let slot = self.func.at_end(entry).value(alloca, Flags::empty(), &[], Type::Ptr);
            self.emit(Op::LifetimeStart, &[slot]);
            (slot, (Op::LifetimeEnd, slot))
        };
        let value = self.operand(Type::I32);
        self.store(slot, value);
        if self.dice.flip() {
            self.call("touch", &[slot], &[]);
        }
        let value = self.load(Type::I32, slot);
        self.emit(end.0, &[end.1]);
        self.absorb(value);
    }

    /// `from[distance] = from[0] + 1` as an inlined call with `noalias` parameters leaves it: the two accesses are
    /// disjoint within one iteration only.
    pub(super) fn scoped_copy(&mut self, from: Value) {
        let scope = loopwright_ir::Scope { domain: 0, id: self.globals.scope_sets().len() as u32 };
        let distance = self.drawn("distance", Type::I64, |dice, _| dice.pick(&[4, 4, 8]));
        let to = self.offset(from, distance.value);
        self.emit(Op::DeclareScope(scope), &[]);
        let loaded = self.load(Type::I32, from);
        let sum = self.binary_int(BinOp::Add, loaded, 1);
        let (mut inside, mut apart) = (ScopeSetData::default(), ScopeSetData::default());
        (inside.inside, apart.apart) = (vec![scope], vec![scope]);
        for (inst, set) in [(self.func.def_inst(loaded), inside), (Some(self.store(to, sum)), apart)] {
            let set = self.globals.add_scope_set(set);
            inst.into_iter().for_each(|inst| self.func.notes_mut(inst).scopes = Some(set));
        }
    }

    /// A pointer to an `i64` that is null unless gated code runs.
    pub(super) fn nullable(&mut self) -> Value {
        self.hazard("nullable", Type::Ptr, "[i64 40]", "null")
    }

    /// The [nullable](Self::nullable) pointer by way of an integer, with the promise that it can be read.
    pub(super) fn promised_readable(&mut self) -> Value {
        let (pointer, word) = (self.nullable(), self.func.offset_type());
        let address = self.at().cast(CastOp::PtrToInt, pointer, word);
        let cast = self.at().inst(Op::Cast(CastOp::IntToPtr), Flags::empty(), &[address], &[Type::Ptr]);
        self.promise(cast, |promises| (promises.dereferenceable, promises.align) = (8, 8));
        self.func.result(cast)
    }

    /// An access that is undefined, or whose promise is false, unless gated code runs.
    pub(super) fn hazardous_access(&mut self) {
        let (choice, access) = (self.dice.below(4), Access::new(4, 4));
        let pointer = match choice {
            0 => self.hazard("target", Type::Ptr, "[i32 7]", "@digits"),
            1 => self.hazard("small", Type::Ptr, "[i32 7]", "[i32 99]"),
            2 => self.promised_readable(),
            _ => self.nullable(),
        };
        let value = self.at().load(Type::I32, access, pointer);
        if choice == 0 {
            let more = self.binary_int(BinOp::Add, value, 1);
            self.at().store(access, pointer, more);
        }
        if let Some(load) = self.func.def_inst(value).filter(|_| choice == 1) {
            self.promise(load, |promises| (promises.range, promises.noundef) = (Some((0, 8)), true));
            let callable = self.globals[self.func.symbol()].callable_mut();
            let position = self.func.params(self.func.entry()).iter().position(|&param| param == pointer);
            if let Some((callable, position)) = callable.zip(position) {
                (callable.params[position].dereferenceable, callable.params[position].align) = (4, 4);
            }
        }
        self.absorb(value);
    }
}
