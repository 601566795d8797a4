//! What the callee promised about aliasing, said again of its copy.
//!
//! ```text
//!   fn f(%p [noalias], %q):                 declare_scope S
//!       %x = load %q                =>      %x = load %b      [apart(S)]
//!       store %p, %x                        store %a, %x      [inside(S)]
//! ```
//! A `noalias` parameter becomes a scope: the accesses through it are inside, and those that cannot reach its memory
//! are apart. The callee's own scopes get new numbers, because their promises hold within one call, and say nothing
//! between two copies. Every new scope is declared in the copy, so that in a loop each iteration has its own instance.
//! Lastly, what the call's scopes said of the call holds for all that it did.
//!
//! Sets of scopes live in the module's tables, which cannot change while functions are edited in parallel. So the sets
//! wait here until the clean-up after inlining is over. By then most accesses are gone, and their scopes go with them.

use loopwright_ir::{Block, Flags, Function, Globals, Inst, Op, Scope, ScopeSetData};
use loopwright_memory::{Aliases, Location, Object};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The most scopes in one list, and the most parameters that get one. Deep inlining would otherwise pile them up.
const MAX_SCOPES: usize = 16;

/// How one instruction of a callee relates to its `noalias` parameters, with a bit for each of them.
#[derive(Clone, Copy, Default)]
struct Relation {
    inside: u16,
    apart: u16,
}

/// What the `noalias` parameters of a callee say about its instructions.
#[derive(Default)]
pub(super) struct Restrictions(FxHashMap<Inst, Relation>);

impl Restrictions {
    pub fn of(callee: &Function, globals: &Globals, order: &[Block]) -> Self {
        let aliases = Aliases::new(callee, globals);
        let is_noalias =
            |&param: &_| globals.attributes(callee, param).is_some_and(|promised| promised.noalias);
        let params: Vec<_> =
            callee.params(callee.entry()).iter().copied().filter(is_noalias).take(MAX_SCOPES).collect();
        if params.is_empty() {
            return Self::default();
        }
        let insts = order.iter().flat_map(|&block| callee.insts(block));
        let relate = |inst: Inst| {
            let mut relation = Relation::default();
            for (bit, &param) in params.iter().enumerate() {
                let memory = Location::new(param, None);
                let is_apart = !aliases.may_read(inst, memory) && !aliases.may_write(inst, memory);
                relation.apart |= u16::from(is_apart) << bit;
            }
            // A copy is inside the scopes of both its ends, or else in none.
            let ends = Location::source(callee, inst).into_iter().chain(Location::destination(callee, inst));
            let bits = ends.map(|end| {
                let object = aliases.object(end.pointer);
                params.iter().position(|&param| object == Object::Restricted(param)).map(|bit| 1u16 << bit)
            });
            relation.inside = bits.reduce(|a, b| Some(a? | b?)).flatten().unwrap_or(0);
            relation.apart &= !relation.inside;
            (inst, relation)
        };
        Self(insts.filter(|&inst| is_access(callee, inst)).map(relate).collect())
    }
}

fn is_access(func: &Function, inst: Inst) -> bool {
    let effects = func.effects(inst);
    (effects.reads() || effects.writes()) && !matches!(func.op(inst), Op::LifetimeStart | Op::LifetimeEnd)
}

/// The scopes that inlining has given to the instructions of one function, and that their notes do not show yet.
#[derive(Default)]
pub(crate) struct PendingScopes {
    sets: BTreeMap<Inst, ScopeSetData>,
    /// The numbers that were given out. None until the function was searched for those in use.
    numbers: Option<std::ops::Range<u32>>,
}

/// One inlined call.
pub(super) struct Instance<'a> {
    pub callee: &'a Function,
    pub restrictions: &'a Restrictions,
    /// The block that the call was in, and its scopes.
    pub block: Block,
    pub of_call: ScopeSetData,
    /// Each instruction of the callee that has a copy, and that copy.
    pub copies: &'a [(Inst, Inst)],
}

impl PendingScopes {
    /// The scopes of a call that is about to be inlined. The numbers in use are found now, before its copy adds the
    /// callee's.
    pub(super) fn take(&mut self, func: &Function, globals: &Globals, call: Inst) -> ScopeSetData {
        self.numbers.get_or_insert_with(|| {
            let first = first_free_number(func, globals);
            first..first
        });
        let noted = || func.notes(call).scopes.map(|set| globals[set].clone());
        self.sets.remove(&call).or_else(noted).unwrap_or_default()
    }

    /// Works out the scopes of one copy, and returns the declarations that it adds.
    pub(super) fn renew(
        &mut self,
        func: &mut Function,
        globals: &Globals,
        instance: &Instance<'_>,
    ) -> Vec<Inst> {
        let Some(numbers) = &mut self.numbers else { return Vec::new() };
        let mut renaming = Renaming { numbers, given: FxHashMap::default(), scopes: Vec::new() };
        let mut declared = FxHashSet::default();
        for &(original, copy) in instance.copies {
            if let Op::DeclareScope(old) = func.op(copy) {
                match renaming.scope(Origin::Callee(old)) {
                    Some(new) => {
                        declared.insert(new);
                        func.set_op(copy, Op::DeclareScope(new));
                    }
                    None => func.remove_inst(copy),
                }
            } else if is_access(func, copy) {
                let set = renaming.set(globals, instance, original);
                self.sets.extend(set.filter(|set| *set != ScopeSetData::default()).map(|set| (copy, set)));
            }
        }
        let undeclared = renaming.scopes.into_iter().filter(|scope| !declared.contains(scope));
        undeclared
            .map(|scope| {
                func.at_start(instance.block).inst(Op::DeclareScope(scope), Flags::empty(), &[], &[])
            })
            .collect()
    }

    /// Puts the sets that still tell two accesses apart into the tables and the notes, and removes the declarations
    /// of all other new scopes. Returns whether there was anything to do.
    pub(crate) fn install(self, func: &mut Function, globals: &mut Globals) -> bool {
        let Self { mut sets, numbers } = self;
        let Some(numbers) = numbers.filter(|numbers| !numbers.is_empty() || !sets.is_empty()) else {
            return false;
        };
        let is_new = |scope: &Scope| numbers.contains(&scope.id);
        sets.retain(|&inst, _| func.has_inst(inst));
        // To be apart from an access, another must be apart from all its scopes of one domain.
        let avoided: FxHashSet<Scope> = sets.values().flat_map(|set| &set.apart).copied().collect();
        for set in sets.values_mut() {
            let idle = set.inside.iter().filter(|scope| is_new(scope) && !avoided.contains(scope));
            let idle_domains: Vec<u32> = idle.map(|scope| scope.domain).collect();
            set.inside.retain(|scope| !idle_domains.contains(&scope.domain));
        }
        let entered: FxHashSet<Scope> = sets.values().flat_map(|set| &set.inside).copied().collect();
        let is_idle = |scope: &Scope| is_new(scope) && !entered.contains(scope);
        let mut handles = FxHashMap::default();
        for (inst, mut set) in sets {
            set.apart.retain(|scope| !is_idle(scope));
            if set != ScopeSetData::default() {
                let handle = handles.entry(set).or_insert_with_key(|set| globals.add_scope_set(set.clone()));
                func.notes_mut(inst).scopes = Some(*handle);
            }
        }
        let declares_idle =
            |&inst: &Inst| matches!(func.op(inst), Op::DeclareScope(scope) if is_idle(&scope));
        let idle: Vec<Inst> =
            func.blocks().flat_map(|block| func.insts(block)).filter(declares_idle).collect();
        idle.into_iter().for_each(|inst| func.remove_inst(inst));
        true
    }
}

fn first_free_number(func: &Function, globals: &Globals) -> u32 {
    let mut first = Scope::FIRST_INLINED;
    let mut note = |scope: &Scope| first = first.max(scope.id.max(scope.domain).saturating_add(1));
    for inst in func.blocks().flat_map(|block| func.insts(block)) {
        if let Op::DeclareScope(scope) = func.op(inst) {
            note(&scope);
        } else if let Some(set) = func.notes(inst).scopes {
            globals[set].inside.iter().chain(&globals[set].apart).for_each(&mut note);
        }
    }
    first
}

/// What a new number stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Callee(Scope),
    /// A domain of the callee, or else the one of its parameters.
    Domain(Option<u32>),
    /// By its bit in a [`Relation`].
    Parameter(usize),
}

/// The new scopes of one copy. Its methods give nothing once the numbers have run out.
struct Renaming<'a> {
    numbers: &'a mut std::ops::Range<u32>,
    given: FxHashMap<Origin, u32>,
    scopes: Vec<Scope>,
}

impl Renaming<'_> {
    fn number(&mut self, origin: Origin) -> Option<u32> {
        if !self.given.contains_key(&origin) {
            self.given.insert(origin, self.numbers.end.checked_add(1).map(|_| self.numbers.end)?);
            self.numbers.end += 1;
        }
        self.given.get(&origin).copied()
    }

    fn scope(&mut self, origin: Origin) -> Option<Scope> {
        let is_new = !self.given.contains_key(&origin);
        let old_domain = if let Origin::Callee(old) = origin { Some(old.domain) } else { None };
        let scope = Scope { domain: self.number(Origin::Domain(old_domain))?, id: self.number(origin)? };
        self.scopes.extend(is_new.then_some(scope));
        Some(scope)
    }

    /// The scopes of the copy of the callee's access `original`.
    fn set(&mut self, globals: &Globals, instance: &Instance<'_>, original: Inst) -> Option<ScopeSetData> {
        let relation = instance.restrictions.0.get(&original).copied().unwrap_or_default();
        let own = instance.callee.notes(original).scopes.map(|set| &globals[set]);
        let mut list = |of_call: &[Scope], bits: u16, own: &[Scope]| {
            let params = (0..MAX_SCOPES).filter(|bit| bits >> bit & 1 == 1).map(Origin::Parameter);
            let new = params.chain(own.iter().copied().map(Origin::Callee)).map(|origin| self.scope(origin));
            of_call.iter().copied().map(Some).chain(new).take(MAX_SCOPES + 1).collect::<Option<Vec<Scope>>>()
        };
        let mut set = ScopeSetData::default();
        set.inside = list(&instance.of_call.inside, relation.inside, own.map_or(&[], |own| &own.inside))?;
        set.apart = list(&instance.of_call.apart, relation.apart, own.map_or(&[], |own| &own.apart))?;
        // A shorter `apart` list promises less, but a shorter `inside` list would promise more.
        set.apart.truncate(MAX_SCOPES);
        if set.inside.len() > MAX_SCOPES {
            set.inside.clear();
        }
        Some(set)
    }
}
