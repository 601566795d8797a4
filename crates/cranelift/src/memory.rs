//! How an embedder describes a linear memory.

/// A linear memory, such as WebAssembly's, by where the function finds its base and its length.
///
/// ```
/// # use loopwright_cranelift::{LinearMemory, Options};
/// // The base is at `v0+56` and the length at `v0+64`.
/// let own = LinearMemory::new(0, 56, 64).fixed();
/// // They are the first two words of what `v0+48` points to.
/// let imported = LinearMemory::new(0, 0, 8).behind(48);
/// let options = Options::default().memory(own).memory(imported);
/// ```
///
/// It promises, for the whole call:
/// - Both words can be read. Only calls change the base, and only calls and other threads the length.
/// - The length, in bytes, never falls.
/// - No access from the base up to the length traps.
///
/// A loop whose addresses do not wrap and lie below the length then gets a copy whose accesses cannot trap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinearMemory {
    pub(crate) param: usize,
    pub(crate) path: Vec<i32>,
    pub(crate) base: i32,
    pub(crate) length: i32,
    pub(crate) is_fixed: bool,
    pub(crate) is_guarded: bool,
}

impl LinearMemory {
    /// The base and the length are the words at these offsets from the function's parameter at index `param`.
    pub fn new(param: usize, base: i32, length: i32) -> Self {
        Self { param, path: Vec::new(), base, length, is_fixed: false, is_guarded: false }
    }

    /// The two words are instead found through the pointer at this offset, which does not change. Each call goes one
    /// pointer further from the parameter.
    #[must_use]
    pub fn behind(mut self, offset: i32) -> Self {
        self.path.push(offset);
        self
    }

    /// Promises that the memory does not move when it grows. A `readonly` load of the base says the same.
    #[must_use]
    pub fn fixed(mut self) -> Self {
        self.is_fixed = true;
        self
    }

    /// Asks that no access leaves the memory even speculatively: each one that no longer has an index of 32 bits gets
    /// a Spectre guard. It also promises that a `select_spectre_guard` which chooses between null and an address of this
    /// memory is the bounds check of its accesses, and so lets that be taken out of loops as a check.
    #[must_use]
    pub fn guarded(mut self) -> Self {
        self.is_guarded = true;
        self
    }
}
