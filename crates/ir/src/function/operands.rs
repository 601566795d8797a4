//! Operand lists, and the use lists that are threaded through them.

use super::Function;
use crate::{Edge, Inst, Value};

pub(super) const NO_SLOT: u32 = u32::MAX;

/// All operands of a function. A slot's link chains it to the other uses of the same value.
#[derive(Clone, Debug, Default)]
pub(super) struct Pool {
    values: Vec<Value>,
    links: Vec<Link>,
}

#[derive(Clone, Copy, Debug)]
struct Link {
    owner: Owner,
    prev: u32,
    next: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Owner {
    Inst(Inst),
    Edge(Edge),
    /// The slot is spare or belongs to a debug record, and is in no use list.
    Nobody,
}

/// Consecutive slots of the pool.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct List {
    start: u32,
    len: u32,
    capacity: u32,
}

impl Pool {
    #[inline]
    pub(super) fn get(&self, list: List) -> &[Value] {
        &self.values[list.start as usize..][..list.len as usize]
    }

    pub(super) fn reserve(&mut self, slots: usize) {
        self.values.reserve_exact(slots);
        self.links.reserve_exact(slots);
    }

    fn allocate(&mut self, capacity: usize) -> List {
        let start = self.values.len();
        self.values.resize(start + capacity, Value::from_u32(0));
        self.links.resize(start + capacity, Link { owner: Owner::Nobody, prev: NO_SLOT, next: NO_SLOT });
        List { start: start as u32, len: 0, capacity: capacity as u32 }
    }
}

/// One place where a value is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    /// This operand of an instruction.
    Operand(Inst, usize),
    /// This argument of an edge.
    Argument(Edge, usize),
}

impl Function {
    /// The uses of `value`, in no promised order. Constants have none, and debug records do not count.
    #[inline]
    pub fn uses(&self, value: Value) -> impl Iterator<Item = Use> {
        let used = |slot: u32| (slot != NO_SLOT).then_some(slot);
        let next = move |&slot: &u32| used(self.operands.links[slot as usize].next);
        std::iter::successors(used(self.values[value].first_use), next).filter_map(|slot| {
            let index = |list: List| (slot - list.start) as usize;
            match self.operands.links[slot as usize].owner {
                Owner::Inst(inst) => Some(Use::Operand(inst, index(self.insts[inst].args))),
                Owner::Edge(edge) => Some(Use::Argument(edge, index(self.edges[edge].args))),
                Owner::Nobody => None,
            }
        })
    }

    /// The instructions that use `value`, once for each use. A terminator uses its edges' arguments.
    pub fn users(&self, value: Value) -> impl Iterator<Item = Inst> {
        self.uses(value).filter_map(|site| match site {
            Use::Operand(inst, _) => Some(inst),
            Use::Argument(edge, _) => self.terminator(self.source(edge)),
        })
    }

    /// The block in which a use happens: for an argument, the edge's source.
    #[inline]
    pub fn use_block(&self, site: Use) -> crate::Block {
        match site {
            Use::Operand(inst, _) => self.block_of(inst),
            Use::Argument(edge, _) => self.source(edge),
        }
    }

    /// Whether `value` has a use.
    #[inline]
    pub fn is_used(&self, value: Value) -> bool {
        self.values[value].first_use != NO_SLOT
    }

    /// The use of `value`, if it has exactly one.
    pub fn single_use(&self, value: Value) -> Option<Use> {
        let mut uses = self.uses(value);
        uses.next().filter(|_| uses.next().is_none())
    }

    /// Makes one use refer to `value`.
    pub fn set_use(&mut self, site: Use, value: Value) {
        let (list, index, owner) = match site {
            Use::Operand(inst, index) => (self.insts[inst].args, index, self.owner_of(inst)),
            Use::Argument(edge, index) => (self.edges[edge].args, index, Owner::Edge(edge)),
        };
        assert!(index < list.len as usize, "{site:?} does not exist");
        self.unlink(list.start + index as u32);
        self.link(list.start + index as u32, owner, value);
    }

    /// Makes every use of `old` refer to `new`. Once `old` is removed, [`resolve`](Self::resolve) leads
    /// from it to `new`.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        if old == new {
            return;
        }
        self.values[new].replaced_by = None.into();
        self.values[old].replaced_by = new.into();
        while self.is_used(old) {
            let slot = self.values[old].first_use;
            let owner = self.operands.links[slot as usize].owner;
            self.unlink(slot);
            self.link(slot, owner, new);
        }
    }

    pub(super) fn owner_of(&self, inst: Inst) -> Owner {
        if self.op(inst).is_record() { Owner::Nobody } else { Owner::Inst(inst) }
    }

    /// Replaces the contents of `list`, in place if they fit.
    pub(super) fn fill_list(&mut self, list: List, owner: Owner, values: &[Value]) -> List {
        for slot in list.start..list.start + list.len {
            self.unlink(slot);
        }
        let room =
            if values.len() <= list.capacity as usize { list } else { self.operands.allocate(values.len()) };
        for (slot, &value) in (room.start..).zip(values) {
            self.link(slot, owner, value);
        }
        List { len: values.len() as u32, ..room }
    }

    pub(super) fn push_to_list(&mut self, mut list: List, owner: Owner, value: Value) -> List {
        if list.len == list.capacity {
            let larger = self.operands.allocate((2 * list.len as usize).max(2));
            for index in 0..list.len {
                let moved = self.operands.values[(list.start + index) as usize];
                self.unlink(list.start + index);
                self.link(larger.start + index, owner, moved);
            }
            list = List { len: list.len, ..larger };
        }
        self.link(list.start + list.len, owner, value);
        List { len: list.len + 1, ..list }
    }

    fn link(&mut self, slot: u32, owner: Owner, value: Value) {
        let value = self.resolve(value);
        self.edits += 1;
        self.operands.values[slot as usize] = value;
        if matches!(owner, Owner::Nobody) || self.is_constant(value) {
            return;
        }
        let next = std::mem::replace(&mut self.values[value].first_use, slot);
        self.operands.links[slot as usize] = Link { owner, prev: NO_SLOT, next };
        if next != NO_SLOT {
            self.operands.links[next as usize].prev = slot;
        }
    }

    fn unlink(&mut self, slot: u32) {
        let link = &mut self.operands.links[slot as usize];
        let (prev, next) = (link.prev, link.next);
        if let Owner::Nobody = std::mem::replace(&mut link.owner, Owner::Nobody) {
            return;
        }
        if prev == NO_SLOT {
            self.values[self.operands.values[slot as usize]].first_use = next;
        } else {
            self.operands.links[prev as usize].next = next;
        }
        if next != NO_SLOT {
            self.operands.links[next as usize].prev = prev;
        }
    }
}
