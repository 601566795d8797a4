//! Whether two accesses touch the same bytes.

use crate::address::Address;
use crate::escape::Usage;
use crate::object::{self, Objects};
use crate::{Base, Location, Object, scopes};
use loopwright_ir::{Block, Effects, Function, Globals, Op, Scope, Value};
use loopwright_loops::{Loop, LoopForest};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// How two locations relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Alias {
    /// They share no byte.
    No,
    /// Nothing is known, or they overlap in part.
    May,
    /// They have the same address and the same size.
    Must,
}

/// What queries have found out, for a pass that edits the function between them.
///
/// It stays right while values are only replaced by equal ones and instructions only moved or removed.
/// When a flag or a fact is dropped, call [`forget_pointers`](Self::forget_pointers).
#[derive(Clone, Debug, Default)]
pub struct AliasCache(Rc<RefCell<Tables>>);

#[derive(Debug, Default)]
struct Tables {
    pointers: FxHashMap<Value, Rc<Pointer>>,
    escapes: FxHashMap<Value, bool>,
    /// Whether the function has a call that returns twice.
    resumes: Option<bool>,
    restores_stack: Option<bool>,
}

#[derive(Debug)]
pub(crate) struct Pointer {
    pub address: Address,
    pub objects: Objects,
}

impl AliasCache {
    /// Forgets the addresses and objects of pointers, which may rest on flags and facts.
    pub fn forget_pointers(&mut self) {
        self.0.borrow_mut().pointers = FxHashMap::default();
    }

    /// The analysis of the function as it is now.
    pub fn view<'a>(&self, func: &'a Function, globals: &'a Globals) -> Aliases<'a> {
        Aliases { func, globals, cache: self.clone(), span: Span::Iteration }
    }
}

/// Alias analysis of one function. It costs nothing until it is asked.
#[derive(Clone, Debug)]
pub struct Aliases<'a> {
    pub(crate) func: &'a Function,
    pub(crate) globals: &'a Globals,
    cache: AliasCache,
    span: Span<'a>,
}

/// What may happen between the two accesses of a query.
#[derive(Clone, Debug)]
enum Span<'a> {
    Iteration,
    Loop { loops: &'a LoopForest<Block>, lp: Loop, declared: OnceCell<FxHashSet<Scope>> },
    Function,
}

impl<'a> Aliases<'a> {
    /// The analysis for accesses with no back edge between them.
    pub fn new(func: &'a Function, globals: &'a Globals) -> Self {
        AliasCache::default().view(func, globals)
    }

    /// The analysis for accesses in any two iterations of one run of `lp`. A value that the loop defines may
    /// differ between them, and a scope that it declares says nothing.
    pub fn across(&self, loops: &'a LoopForest<Block>, lp: Loop) -> Self {
        Self {
            span: Span::Loop { loops, lp, declared: OnceCell::new() },
            ..self.cache.view(self.func, self.globals)
        }
    }

    /// The analysis for accesses at any two moments of one call of the function.
    pub fn across_cycles(&self) -> Self {
        Self { span: Span::Function, ..self.cache.view(self.func, self.globals) }
    }

    /// Whether `a` and `b` share a byte.
    pub fn alias(&self, a: Location, b: Location) -> Alias {
        let (first, second) = (self.pointer(a.pointer), self.pointer(b.pointer));
        let distance = first.address.past(&second.address, self.func, |value| self.is_stable(value));
        if let (Some(distance), Some(size), Some(other_size)) = (distance, a.size, b.size) {
            if distance.separates(size, other_size) {
                return Alias::No;
            }
            // A certain overlap outranks the tags, so that plain type punning works.
            if distance.modulus == 0 {
                return if distance.bytes == 0 && size == other_size { Alias::Must } else { Alias::May };
            }
        }
        let distinct =
            || first.objects.iter().all(|&x| second.objects.iter().all(|&y| self.are_distinct(x, y)));
        if self.tags_differ(a, b) || distinct() { Alias::No } else { Alias::May }
    }

    /// How many bytes `pointer` lies past `origin`, if that is a constant.
    pub fn distance(&self, pointer: Value, origin: Value) -> Option<i64> {
        let (pointer, origin) = (self.pointer(pointer), self.pointer(origin));
        let distance = pointer.address.past(&origin.address, self.func, |value| self.is_stable(value))?;
        (distance.modulus == 0).then_some(distance.bytes)
    }

    /// `pointer` as a base and a constant number of bytes, unless a variable is added on the way.
    pub fn base_and_offset(&self, pointer: Value) -> Option<(Base, i64)> {
        let address = &self.pointer(pointer).address;
        address.is_fixed().then_some((address.base, address.offset))
    }

    /// The object that `pointer` points into; [`Object::Unknown`] if there may be several.
    pub fn object(&self, pointer: Value) -> Object {
        if let [object] = self.pointer(pointer).objects[..] { object } else { Object::Unknown }
    }

    /// Whether code that is not handed a pointer to `object` may find one.
    ///
    /// After `setjmp`, any call may `longjmp` back into the function, which then has all its pointers.
    pub(crate) fn has_escaped(&self, object: Object) -> bool {
        let func = self.func;
        let returns_twice = |inst| func.effects(inst).contains(Effects::RETURNS_TWICE);
        object.private_pointer().is_none_or(|pointer| {
            let Tables { escapes, resumes, .. } = &mut *self.cache.0.borrow_mut();
            *escapes.entry(pointer).or_insert_with(|| Usage::of(func, self.globals, pointer).escapes)
                || *resumes
                    .get_or_insert_with(|| func.blocks().any(|block| func.insts(block).any(returns_twice)))
        })
    }

    pub(crate) fn restores_stack(&self) -> bool {
        let func = self.func;
        let restores = |block| func.insts(block).any(|inst| func.op(inst) == Op::StackRestore);
        *self.cache.0.borrow_mut().restores_stack.get_or_insert_with(|| func.blocks().any(restores))
    }

    pub(crate) fn pointer(&self, value: Value) -> Rc<Pointer> {
        let value = self.func.resolve(value);
        let describe = || {
            let address = Address::of(self.func, value);
            let root = if let Base::Value(base) = address.base { base } else { value };
            Rc::new(Pointer { objects: object::search(self.func, self.globals, root), address })
        };
        Rc::clone(self.cache.0.borrow_mut().pointers.entry(value).or_insert_with(describe))
    }

    pub(crate) fn tags_differ(&self, a: Location, b: Location) -> bool {
        let apart =
            |a, b| scopes::is_apart(&self.globals[a], &self.globals[b], |scope| self.scope_holds(scope));
        a.type_tag.zip(b.type_tag).is_some_and(|(a, b)| self.globals.types_differ(a, b))
            || a.scopes.zip(b.scopes).is_some_and(|(a, b)| apart(a, b) || apart(b, a))
    }

    fn are_distinct(&self, a: Object, b: Object) -> bool {
        match (a, b) {
            (Object::Unknown, _) | (_, Object::Unknown) => false,
            (Object::Escaped, other) | (other, Object::Escaped) => !self.has_escaped(other),
            (Object::Argument(_), other) | (other, Object::Argument(_)) => other.private_pointer().is_some(),
            _ => a != b,
        }
    }

    /// Whether `value` is the same at both accesses.
    pub(crate) fn is_stable(&self, value: Value) -> bool {
        let block = || self.func.def_block(self.func.resolve(value));
        match self.span {
            Span::Iteration => true,
            Span::Loop { loops, lp, .. } => block().is_none_or(|block| !loops.contains(lp, block)),
            Span::Function => block().is_none_or(|block| block == self.func.entry()),
        }
    }

    /// Whether both accesses belong to one instance of `scope`.
    fn scope_holds(&self, scope: Scope) -> bool {
        match &self.span {
            Span::Iteration => true,
            Span::Loop { loops, lp, declared } => {
                let insts = loops.blocks(*lp).iter().flat_map(|&block| self.func.insts(block));
                let scopes = insts.filter_map(|inst| match self.func.op(inst) {
                    Op::DeclareScope(scope) => Some(scope),
                    _ => None,
                });
                !declared.get_or_init(|| scopes.collect()).contains(&scope)
            }
            Span::Function => false,
        }
    }
}
