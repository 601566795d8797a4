//! A call and its arguments, as text.

use crate::{Datum, Machine, Stop};
use loopwright_ir::text::parse_bits;
use loopwright_ir::{Function, Type};
use std::fmt;
use std::str::FromStr;

/// A call with literal arguments. See the [module](super) for how it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    function: String,
    args: Vec<String>,
}

/// Why a trial cannot be read, or does not fit a module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TrialError {
    /// The text is not a call.
    #[error("expected a call such as `@f(1, [i32 x 8])`")]
    Syntax,
    /// No function of this name has a body.
    #[error("there is no function @{0}")]
    NoFunction(String),
    /// The function has this many parameters, and the call has not.
    #[error("the function has {0} parameters")]
    ArgumentCount(usize),
    /// This argument does not fit a parameter of this type.
    #[error("`{0}` is not a value of type {1}")]
    Argument(String, Type),
    /// The variables or the arrays do not fit in memory.
    #[error(transparent)]
    Setup(#[from] Stop),
}

impl FromStr for Trial {
    type Err = TrialError;

    fn from_str(text: &str) -> Result<Self, TrialError> {
        let call = text.trim().strip_prefix('@').and_then(|call| call.strip_suffix(')')?.split_once('('));
        let (function, list) = call.ok_or(TrialError::Syntax)?;
        let mut in_array = false;
        let args = list.split(|c| {
            in_array = c == '[' || in_array && c != ']';
            c == ',' && !in_array
        });
        let args = args.map(str::trim).filter(|arg| !arg.is_empty()).map(str::to_owned).collect();
        Ok(Self { function: function.to_owned(), args })
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}({})", self.function, self.args.join(", "))
    }
}

/// A call that is ready to run.
pub(super) struct Prepared<'m> {
    pub func: &'m Function,
    pub args: Vec<Datum>,
    /// The positions of the arguments that are new arrays.
    pub arrays: Vec<usize>,
}

impl Trial {
    /// The name of the function that is called.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The arguments, as they were written.
    pub fn args(&self) -> &[String] {
        &self.args
    }

    /// The arguments, whose arrays are allocated in `machine`.
    ///
    /// # Errors
    /// If the call does not fit the machine's module.
    pub fn arguments(&self, machine: &mut Machine<'_>) -> Result<Vec<Datum>, TrialError> {
        self.prepare(machine).map(|call| call.args)
    }

    pub(super) fn prepare<'m>(&self, machine: &mut Machine<'m>) -> Result<Prepared<'m>, TrialError> {
        let func = machine.module.function(&self.function);
        let func = func.ok_or_else(|| TrialError::NoFunction(self.function.clone()))?;
        let params = func.params(func.entry());
        if params.len() != self.args.len() {
            return Err(TrialError::ArgumentCount(params.len()));
        }
        let mut args = Vec::new();
        for (text, ty) in self.args.iter().zip(params.iter().map(|&param| func.ty(param))) {
            let datum = match text.chars().next() {
                Some('[') if ty == Type::Ptr => array(machine, text, args.len()),
                Some('@' | '$') if ty == Type::Ptr => pointer(machine, text, &args),
                _ if text == "poison" => Some(Datum::POISON),
                _ => parse_bits(text, ty).map(Datum::new),
            };
            args.push(datum.ok_or_else(|| TrialError::Argument(text.clone(), ty))?);
        }
        let arrays = (0..args.len()).filter(|&index| self.args[index].starts_with('[')).collect();
        Ok(Prepared { func, args, arrays })
    }
}

fn pointer(machine: &Machine<'_>, text: &str, earlier: &[Datum]) -> Option<Datum> {
    let (name, offset) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let base = match name.split_at(1) {
        ("$", index) => *earlier.get(index.parse::<usize>().ok()?)?,
        (_, name) => machine.address(machine.module.globals.symbols().find(|(_, data)| data.name == name)?.0),
    };
    Some(machine.memory.offset(base, if offset.is_empty() { 0 } else { offset.parse().ok()? }))
}

fn array(machine: &mut Machine<'_>, text: &str, position: usize) -> Option<Datum> {
    let (element, contents) = text.strip_prefix('[')?.strip_suffix(']')?.split_once(' ')?;
    let ty = match element {
        "f32" => Type::F32,
        "f64" => Type::F64,
        _ => Type::Int(element.strip_prefix('i')?.parse().ok().filter(|width| (1..=128).contains(width))?),
    };
    let jumbled = |index: u16| {
        let number =
            (u32::from(index) + 1 + 97 * position as u32).wrapping_pow(2).wrapping_mul(0x9e37_79b9) >> 28;
        match ty {
            Type::F32 => (number as f32).to_bits().into(),
            Type::F64 => f64::from(number).to_bits().into(),
            _ => u128::from(number),
        }
    };
    let elements: Vec<u128> = match contents.strip_prefix("x ") {
        Some(count) => (0..count.trim().parse().ok()?).map(jumbled).collect(),
        None => contents.split(',').map(|literal| parse_bits(literal.trim(), ty)).collect::<Option<_>>()?,
    };
    let (memory, size) = (&mut machine.memory, ty.bits(0)?.div_ceil(8));
    let base = memory.allocate(u64::from(size) * elements.len() as u64, 64).ok()?;
    for (index, bits) in (0..).zip(elements) {
        memory.store(memory.offset(base, index * i64::from(size)), size, Datum::new(bits)).ok()?;
    }
    Some(base)
}
