//! Whether an access may be added, and who can see a store.

use crate::{Aliases, Base, Location, Object};
use loopwright_ir::{Block, Effects, Inst, Linkage, Op, Traits, Type, Value};
use rustc_hash::FxHashSet;

/// The most instructions that are searched for the end of an object's life.
const MAX_SEARCHED: usize = 500;

impl Aliases<'_> {
    /// Whether `location` can be read at the end of `block`, and is aligned to `align`.
    ///
    /// The answer may rest on the promises of the instruction that yields the pointer, which lapse if that
    /// instruction is speculated. It is always no in a function that is [`Traits::WATCHED`].
    pub fn is_dereferenceable(&self, location: Location, align: u64, block: Block) -> bool {
        if self.is_watched() {
            return false;
        }
        let fits = || {
            let (base, offset) = self.base_and_offset(location.pointer)?;
            let (size, base_align) = self.extent(base)?;
            let (offset, align) = (u64::try_from(offset).ok()?, align.max(1));
            self.steps_forward(base, location.pointer, offset)?;
            Some(
                offset.checked_add(location.size?)? <= size
                    && base_align.max(1) >= align
                    && offset % align == 0,
            )
        };
        fits().unwrap_or(false) && !self.may_be_freed(location.pointer, block)
    }

    /// How many bytes can be read at `base` at the end of `block`, on the terms of
    /// [`is_dereferenceable`](Self::is_dereferenceable).
    pub fn readable_bytes(&self, base: Base, block: Block) -> u64 {
        let is_freed = matches!(base, Base::Value(pointer) if self.may_be_freed(pointer, block));
        self.extent(base).filter(|_| !is_freed && !self.is_watched()).map_or(0, |(size, _)| size)
    }

    /// Succeeds if `pointer` comes to its `offset` from `base` by constant steps that never turn back. Others may add
    /// up to the same, as `p + k - k` does, and yet be poison.
    fn steps_forward(&self, base: Base, mut pointer: Value, mut offset: u64) -> Option<()> {
        let func = self.func;
        while base != Base::Value(pointer)
            && let Some((Op::PtrAdd, &[earlier, bytes])) = func.def_op(pointer)
        {
            func.notes(func.def_inst(pointer)?).facts.is_none().then_some(())?;
            offset = offset.checked_sub(func.as_int(bytes)?.signed().try_into().ok()?)?;
            pointer = earlier;
        }
        Some(())
    }

    fn is_watched(&self) -> bool {
        self.globals.traits(self.func).contains(Traits::WATCHED)
    }

    fn may_be_freed(&self, pointer: Value, block: Block) -> bool {
        let is_freed = |&object: &Object| {
            (matches!(object, Object::Allocation(_)) || self.may_be_popped(object))
                && !self.is_alive(object, block)
        };
        self.pointer(pointer).objects.iter().any(is_freed)
    }

    /// Whether `object` is a slot that a `stack_restore` could take away.
    fn may_be_popped(&self, object: Object) -> bool {
        let func = self.func;
        let Object::Stack(slot) = object else { return false };
        let is_fixed = |alloca: Inst| {
            let mut before = func.insts(func.entry()).take_while(|&inst| inst != alloca);
            func.block_of(alloca) == func.entry() && before.all(|inst| func.op(inst) != Op::StackSave)
        };
        self.restores_stack() && !func.def_inst(slot).is_none_or(is_fixed)
    }

    /// Whether a store to `location` at the end of `block`, if it can be read, neither faults nor races with
    /// another thread.
    pub fn is_writable_and_unshared(&self, location: Location, block: Block) -> bool {
        self.pointer(location.pointer).objects.iter().all(|&object| {
            let writable = match object {
                Object::Stack(_) | Object::Allocation(_) => true,
                Object::Restricted(param) => {
                    self.globals.attributes(self.func, param).is_some_and(|promised| promised.writable)
                        && self.is_dereferenceable(location, 1, block)
                }
                _ => false,
            };
            writable && !self.has_escaped(object) && self.is_alive(object, block)
        })
    }

    /// Whether no path to the end of `block` has ended the life of an object that the function made or owns.
    fn is_alive(&self, object: Object, block: Block) -> bool {
        let func = self.func;
        let Some(pointer) = object.private_pointer() else { return false };
        let origin = func.def_inst(pointer);
        let is_stack = matches!(object, Object::Stack(_));
        let has_markers =
            || func.users(pointer).any(|user| matches!(func.op(user), Op::LifetimeStart | Op::LifetimeEnd));
        let is_dead_at_first = is_stack && has_markers();
        let may_be_it = |&other: &Object| {
            other == object
                || other == Object::Unknown
                || other == Object::Escaped && self.has_escaped(object)
        };
        let gets_pointer = |inst| {
            let may_point_there =
                |&arg: &Value| func.ty(arg) == Type::Ptr && self.pointer(arg).objects.iter().any(may_be_it);
            func.args(inst).iter().any(may_point_there)
        };
        let (mut pending, mut seen, mut budget) = (vec![block], FxHashSet::default(), MAX_SEARCHED);
        'paths: while let Some(block) = pending.pop() {
            for inst in std::iter::successors(func.terminator(block), |&inst| func.prev_inst(inst)) {
                let ends_it = match func.op(inst) {
                    Op::LifetimeStart if func.args(inst)[0] == pointer => continue 'paths,
                    _ if Some(inst) == origin && !is_dead_at_first => continue 'paths,
                    _ if Some(inst) == origin => true,
                    Op::LifetimeEnd => gets_pointer(inst),
                    Op::StackRestore => self.may_be_popped(object),
                    op => {
                        let effects = func.effects(inst);
                        let finds_it = || effects.contains(Effects::WRITES_OTHER) && self.has_escaped(object);
                        !is_stack && op.is_call() && effects.writes() && (gets_pointer(inst) || finds_it())
                    }
                };
                budget -= 1;
                if ends_it || budget == 0 {
                    return false;
                }
            }
            let sources = func.incoming(block).iter().map(|&edge| func.source(edge));
            pending.extend(sources.filter(|&source| seen.insert(source)));
        }
        true
    }

    /// Whether a caller can read `location` once an exception has left the function.
    pub fn is_visible_after_unwinding(&self, location: Location) -> bool {
        self.pointer(location.pointer).objects.iter().any(|&object| match object {
            Object::Stack(_) => false,
            Object::Allocation(_) => self.has_escaped(object),
            _ => true,
        })
    }

    /// Whether anyone can read `location` after a trap, or during a call that never returns and is not
    /// handed the pointer.
    pub fn is_visible_after_trap(&self, location: Location) -> bool {
        let is_own = |object| matches!(object, Object::Stack(_) | Object::Allocation(_));
        self.pointer(location.pointer)
            .objects
            .iter()
            .any(|&object| !is_own(object) || self.has_escaped(object))
    }

    /// The number of readable bytes at `base`, and its alignment.
    fn extent(&self, base: Base) -> Option<(u64, u64)> {
        match base {
            Base::Symbol(symbol) => {
                let symbol = &self.globals[symbol];
                let data = symbol.data().filter(|_| symbol.linkage != Linkage::Replaceable)?;
                Some((data.size, data.align))
            }
            Base::Value(value) => {
                if let Some((Op::Alloca(element), count)) = self.func.def_op(value) {
                    let count = count
                        .first()
                        .map_or(Some(1), |&n| self.func.as_int(n)?.unsigned().try_into().ok())?;
                    return Some((u64::from(element.size()).checked_mul(count)?, element.align()));
                }
                let promised = self.globals.attributes(self.func, value)?;
                Some((promised.dereferenceable.max(promised.byval.unwrap_or(0)), promised.align))
            }
        }
    }
}
