//! Runs one call on two versions of a module, and judges whether the second may stand for the first.
//!
//! A [`Trial`] is written as `@f(4, true, [i32 1, 2, 3], [i32 x 64], $3+8, @table)`. An argument is
//!
//! | form | meaning |
//! | --- | --- |
//! | `-1`, `1.5`, `true`, `null`, `poison` | a literal of the parameter's type |
//! | `[i32 1, 2, 3]` | a pointer to a new array with these elements |
//! | `[i32 x 64]` | the same, with 64 elements from a fixed jumble of the numbers 0 to 15 |
//! | `$3`, `$3+8` | the pointer that is argument 3, counted from 0, plus some bytes |
//! | `@table`, `@table+8` | the address of a symbol |
//!
//! A function without a body, or an opaque instruction, is played by a stand-in that does what its effects
//! allow. Its results are a hash of its operands and of the memory that it may read. If it is `observable`,
//! that hash is logged. It changes the first byte behind each pointer operand if it has `writes_args`, and
//! that of each exported variable if it has `writes_other`. An opaque terminator takes the edge that its first
//! operand counts, modulo their number. It leaves only in these cases:
//!
//! | stand-in | what happens |
//! | --- | --- |
//! | named `panic...` or `abort...`, or called with `no_return` | the run ends |
//! | named `exit...` | the run ends, unless the first operand is 0 |
//! | named `throw...` | an exception is thrown, unless the first operand is 0 |
//! | with just the effect `may_trap` | trap 0 if the first operand is 0 |
//! | with just the effect `may_be_undefined` | undefined if the first operand is 0 |
//!
//! Three stand-ins manage the heap. `allocate(size)` returns a new object of zeros, and `release(pointer)` frees one.
//! `collect(root)` moves the object whose address is stored at `root`, and stores the new address there.

mod arguments;
mod compare;
mod world;

pub use arguments::{Trial, TrialError};
pub use compare::{Behaviour, Verdict};
