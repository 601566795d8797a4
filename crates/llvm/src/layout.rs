//! The target's data layout: the sizes and alignments that addresses are computed with.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug)]
pub(crate) struct PointerLayout {
    pub bits: u64,
    pub align: u64,
    /// The width in which `getelementptr` computes.
    pub index_bits: u64,
}

/// Alignments are in bytes, and tables are keyed by width in bits.
#[derive(Clone, Debug)]
pub(crate) struct DataLayout {
    /// If not, the sizes and alignments are the largest that common targets have.
    pub is_known: bool,
    /// The address spaces of functions, of the stack and of variables.
    pub code_space: u64,
    pub stack_space: u64,
    pub data_space: u64,
    pub big_endian: bool,
    pub aggregate_align: u64,
    ints: BTreeMap<u64, u64>,
    floats: BTreeMap<u64, u64>,
    vectors: BTreeMap<u64, u64>,
    /// By address space.
    pointers: BTreeMap<u64, PointerLayout>,
}

impl Default for DataLayout {
    fn default() -> Self {
        Self {
            is_known: true,
            code_space: 0,
            stack_space: 0,
            data_space: 0,
            big_endian: false,
            aggregate_align: 1,
            ints: [(8, 1), (16, 2), (32, 4), (64, 4)].into(),
            floats: BTreeMap::new(),
            vectors: BTreeMap::new(),
            pointers: [(0, PointerLayout { bits: 64, align: 8, index_bits: 64 })].into(),
        }
    }
}

/// What the common 64-bit targets agree on. Each type is aligned to its size.
const NATURAL: &str = "i64:64-i128:128";

/// The layout that LLVM's tools take from a triple, for the targets whose architecture settles it.
fn implied_by(triple: &str) -> Option<&'static str> {
    let has = |words: &[&str]| words.iter().any(|word| triple.contains(word));
    Some(match triple.split('-').next()? {
        _ if has(&["x32", "ilp32", "emscripten"]) => return None,
        "x86_64" | "x86_64h" | "amd64" => "p270:32:32-p271:32:32-i64:64-i128:128",
        "aarch64" | "arm64" | "arm64e" | "riscv64" | "loongarch64" | "powerpc64le" | "wasm64" => NATURAL,
        "i386" | "i486" | "i586" | "i686" if has(&["linux", "bsd"]) => "p:32:32-i128:128-f64:32-f80:32",
        "riscv32" => "p:32:32-i64:64",
        "wasm32" => "p:32:32-i64:64-i128:128",
        _ => return None,
    })
}

impl DataLayout {
    /// The layout of a module that may state one.
    pub(crate) fn of_module(stated: Option<Self>, triple: &str) -> Self {
        match (stated, implied_by(triple).and_then(Self::parse)) {
            (Some(mut stated), implied) => {
                // LLVM adds this to the layouts that its older releases wrote.
                if let Some(&align) = implied.as_ref().and_then(|implied| implied.ints.get(&128)) {
                    stated.ints.entry(128).or_insert(align);
                }
                stated
            }
            (None, Some(implied)) => implied,
            (None, None) => Self { is_known: false, ..Self::parse(NATURAL).unwrap_or_default() },
        }
    }

    /// Reads a `target datalayout` string; none if it is malformed.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut layout = Self::default();
        for spec in text.split('-') {
            let (letter, rest) = spec.split_at_checked(1).unwrap_or_default();
            // Letters between `p` and the address space say how pointers are represented.
            let mut fields = rest.trim_start_matches(char::is_alphabetic).split(':').map(|field| {
                if field.is_empty() { Some(0) } else { field.parse::<u32>().ok().map(u64::from) }
            });
            let mut next = || fields.next().flatten();
            let bytes = |bits: u64| Some((bits / 8).max(1)).filter(|bytes| bytes.is_power_of_two());
            match letter {
                "e" | "E" => layout.big_endian = letter == "E",
                "P" => layout.code_space = next()?,
                "A" => layout.stack_space = next()?,
                "G" => layout.data_space = next()?,
                "i" => drop(layout.ints.insert(next()?, bytes(next()?)?)),
                "f" => drop(layout.floats.insert(next()?, bytes(next()?)?)),
                "v" => drop(layout.vectors.insert(next()?, bytes(next()?)?)),
                "a" => layout.aggregate_align = bytes(next().and_then(|_| next())?)?,
                "p" => {
                    let (space, bits, align) = (next()?, next()?, bytes(next()?)?);
                    let index_bits = next().and_then(|_| next()).unwrap_or(bits);
                    layout.pointers.insert(space, PointerLayout { bits, align, index_bits });
                }
                _ => {}
            }
        }
        (8..=128).contains(&layout.pointer(0).bits).then_some(layout)
    }

    pub(crate) fn pointer(&self, space: u64) -> PointerLayout {
        *self.pointers.get(&space).unwrap_or(&self.pointers[&0])
    }

    /// An integer is aligned as the next wider one that is listed, or else as the widest.
    pub(crate) fn int_align(&self, bits: u64) -> u64 {
        self.ints.range(bits..).next().or(self.ints.last_key_value()).map_or(1, |(_, &align)| align)
    }

    pub(crate) fn float_align(&self, bits: u64) -> u64 {
        self.floats.get(&bits).copied().unwrap_or_else(|| natural_align(bits))
    }

    pub(crate) fn vector_align(&self, bits: u64) -> u64 {
        self.vectors.get(&bits).copied().unwrap_or_else(|| natural_align(bits))
    }
}

fn natural_align(bits: u64) -> u64 {
    bits.div_ceil(8).next_power_of_two()
}
