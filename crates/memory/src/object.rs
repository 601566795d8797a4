//! The objects that a pointer may point into.

use loopwright_ir::{CastOp, Constant, Function, Globals, Op, Symbol, SymbolKind, Value, ValueDef};
use smallvec::{SmallVec, smallvec};

/// The most values that one search visits.
const MAX_VISITS: usize = 48;
/// The most objects that are told apart for one pointer.
const MAX_OBJECTS: usize = 6;

/// What an address is counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The start of a symbol.
    Symbol(Symbol),
    /// Any other pointer.
    Value(Value),
}

/// Where a pointer comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Object {
    /// An `alloca`, or the function's own copy of a `byval` argument.
    Stack(Value),
    /// The `noalias` result of a call.
    Allocation(Value),
    /// What a `noalias` parameter points to.
    Restricted(Value),
    /// A variable or a function.
    Global(Symbol),
    /// What any other parameter points to.
    Argument(Value),
    /// Anything that has escaped: the pointer was loaded, returned by a call or made from an integer.
    Escaped,
    /// Anything at all: the search gave up.
    Unknown,
}

pub(crate) type Objects = SmallVec<[Object; 2]>;

impl Object {
    /// The only way to the object, for one that others can reach only once that pointer escapes.
    pub(crate) fn private_pointer(self) -> Option<Value> {
        match self {
            Self::Stack(pointer) | Self::Allocation(pointer) | Self::Restricted(pointer) => Some(pointer),
            _ => None,
        }
    }
}

/// The objects behind `pointer`, through offsets, selects and block parameters.
pub(crate) fn search(func: &Function, globals: &Globals, pointer: Value) -> Objects {
    let mut objects = Objects::new();
    let mut seen: SmallVec<[Value; 16]> = smallvec![pointer];
    let mut next = 0;
    while let Some(&value) = seen.get(next) {
        next += 1;
        let mut visit = |source: Value| {
            if !seen.contains(&source) {
                seen.push(source);
            }
        };
        match (func.def(value), func.def_op(value)) {
            (_, Some((Op::PtrAdd | Op::Freeze | Op::LinearMemory, args))) => visit(args[0]),
            (_, Some((Op::Select, args))) => args[1..].iter().copied().for_each(visit),
            (ValueDef::Param(block, index), _) if block != func.entry() => {
                if func.incoming(block).len() > MAX_VISITS {
                    return smallvec![Object::Unknown];
                }
                // A parameter that is still being built may lack arguments.
                for &edge in func.incoming(block) {
                    let Some(&source) = func.edge_args(edge).get(index) else {
                        return smallvec![Object::Unknown];
                    };
                    visit(source);
                }
            }
            _ => {
                let object = classify(func, globals, value);
                if !objects.contains(&object) {
                    objects.push(object);
                }
            }
        }
        if seen.len() > MAX_VISITS || objects.len() > MAX_OBJECTS {
            return smallvec![Object::Unknown];
        }
    }
    if objects.is_empty() { smallvec![Object::Unknown] } else { objects }
}

fn classify(func: &Function, globals: &Globals, value: Value) -> Object {
    let attributes = globals.attributes(func, value);
    let noalias = attributes.is_some_and(|promised| promised.noalias);
    match func.def(value) {
        ValueDef::Param(..) if attributes.is_some_and(|promised| promised.byval.is_some()) => {
            Object::Stack(value)
        }
        ValueDef::Param(..) if noalias => Object::Restricted(value),
        ValueDef::Param(..) => Object::Argument(value),
        ValueDef::Result(inst, _) => match func.op(inst) {
            Op::Alloca(_) => Object::Stack(value),
            Op::Call(_) | Op::Invoke(..) if noalias => Object::Allocation(value),
            Op::Call(_) | Op::Invoke(..) | Op::Load(_) | Op::Cast(CastOp::IntToPtr) | Op::Hide => {
                Object::Escaped
            }
            Op::Opaque(..) | Op::OpaqueTerminator(..) => Object::Escaped,
            _ => Object::Unknown,
        },
        ValueDef::Constant => match func.as_constant(value) {
            Some(Constant::Address(symbol, _)) if globals[symbol].kind != SymbolKind::Unknown => {
                Object::Global(symbol)
            }
            _ => Object::Escaped,
        },
        ValueDef::Detached => Object::Unknown,
    }
}
