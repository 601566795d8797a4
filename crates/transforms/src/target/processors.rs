//! What is known of architectures, processors and features, under the names that LLVM gives them.

use super::{Architecture, Backend, Target, VectorSet};

const KIB: u32 = 1 << 10;

/// Cranelift lowers no wider vectors, whatever the processor has.
const CRANELIFT_VECTOR_BITS: u32 = 128;

impl Architecture {
    /// The architecture of a target triple such as `aarch64-apple-darwin`, or of its first part alone.
    pub fn from_triple(triple: &str) -> Self {
        let name = triple.split('-').next().unwrap_or_default();
        let prefixes: [(&[&str], Self); 8] = [
            (&["x86_64", "amd64"], Self::X86_64),
            (&["x86", "i386", "i486", "i586", "i686"], Self::X86),
            (&["aarch64", "arm64"], Self::AArch64),
            (&["arm", "thumb"], Self::Arm),
            (&["riscv"], Self::RiscV),
            (&["powerpc", "ppc"], Self::PowerPc),
            (&["s390x", "systemz"], Self::S390x),
            (&["wasm"], Self::Wasm),
        ];
        let found = prefixes.iter().find(|(prefixes, _)| starts_with_any(name, prefixes));
        found.map_or(Self::Other, |&(_, architecture)| architecture)
    }

    /// The features that give vectors, narrowest first. Each needs those before it.
    fn vector_features(self) -> &'static [(&'static str, u32)] {
        match self {
            // AVX alone has wide operations on floats only, which are the ones that nests are planned for.
            Self::X86_64 | Self::X86 => &[("sse2", 128), ("avx", 256), ("avx2", 256), ("avx512f", 512)],
            // The width of SVE and of RISC-V's vectors is known only at run time; 128 bits is the least.
            Self::AArch64 | Self::Arm => &[("neon", 128)],
            Self::RiscV => &[("v", 128)],
            Self::PowerPc => &[("altivec", 128), ("vsx", 128)],
            Self::S390x => &[("vector", 128)],
            Self::Wasm => &[("simd128", 128)],
            Self::Other => &[],
        }
    }
}

/// Processors that are alike for our purposes. Caches are those of the family's smallest member, since a tile
/// that is too small loses little and one that is too large loses all.
struct Family {
    prefixes: &'static [&'static str],
    vector_bits: u32,
    l1_cache: u32,
    l2_cache: u32,
}

const fn family(prefixes: &'static [&'static str], vector_bits: u32, l1_kib: u32, l2_kib: u32) -> Family {
    Family { prefixes, vector_bits, l1_cache: l1_kib * KIB, l2_cache: l2_kib * KIB }
}

/// The first family that matches counts, so `skylake-avx512` stands before `skylake`.
const X86_FAMILIES: &[Family] = &[
    family(&["x86-64-v4", "skylake-avx512", "skx", "cascadelake", "cooperlake", "znver4"], 512, 32, 1024),
    family(&["icelake", "tigerlake", "rocketlake"], 512, 48, 512),
    family(&["sapphirerapids", "emeraldrapids", "graniterapids", "diamondrapids"], 512, 48, 2048),
    family(&["znver5"], 512, 48, 1024),
    family(
        &["alderlake", "raptorlake", "meteorlake", "arrowlake", "lunarlake", "pantherlake"],
        256,
        32,
        1024,
    ),
    family(&["sandybridge", "ivybridge", "haswell", "core-avx", "broadwell", "skylake"], 256, 32, 256),
    family(&["x86-64-v3", "znver"], 256, 32, 512),
    family(&["pentium4", "pentium-m", "prescott", "yonah", "core2", "nehalem", "x86-64"], 128, 32, 512),
];

const AARCH64_FAMILIES: &[Family] =
    &[family(&["apple-m"], 128, 128, 4096), family(&["neoverse-n", "neoverse-v"], 128, 64, 1024)];

impl Target {
    /// The processor `cpu` with `features` turned on or off, both in the spelling of LLVM's `"target-cpu"` and
    /// `"target-features"`. Names that are empty or unknown leave the architecture's modest default.
    ///
    /// ```
    /// use loopwright_transforms::{Architecture, Backend, Target};
    ///
    /// let architecture = Architecture::from_triple("x86_64-unknown-linux-gnu");
    /// assert_eq!(Target::for_cpu(Backend::Llvm, architecture, "x86-64", "+avx2,+fma").vector_bits, 256);
    /// ```
    pub fn for_cpu(backend: Backend, architecture: Architecture, cpu: &str, features: &str) -> Self {
        let mut target = Self::baseline(backend, architecture);
        let is_x86 = matches!(architecture, Architecture::X86_64 | Architecture::X86);
        let families = match architecture {
            Architecture::AArch64 => AARCH64_FAMILIES,
            _ if is_x86 => X86_FAMILIES,
            _ => &[],
        };
        if let Some(family) = families.iter().find(|family| starts_with_any(cpu, family.prefixes)) {
            (target.vector_bits, target.l1_cache, target.l2_cache) =
                (family.vector_bits, family.l1_cache, family.l2_cache);
        }
        features.split(',').for_each(|feature| target.apply_feature(feature.trim()));
        let has_sse4 = target.vector_bits > 128 || features.split(',').any(|name| name.trim() == "+sse4.2");
        if target.vector_set == Some(VectorSet::Sse2) && has_sse4 {
            target.vector_set = Some(VectorSet::Sse4);
        }

        if backend == Backend::Cranelift {
            target.vector_bits = target.vector_bits.min(CRANELIFT_VECTOR_BITS);
        } else if is_x86 && target.vector_bits == 512 {
            if architecture == Architecture::X86_64 {
                target.float_registers = 32;
            }
            // The widest instructions lower the clock of Intel's processors, so LLVM avoids them there.
            if !cpu.starts_with("znver") {
                target.vector_bits = 256;
            }
        }
        target
    }

    /// The integer registers leave out the stack and frame pointers, and those that the ABI reserves.
    fn baseline(backend: Backend, architecture: Architecture) -> Self {
        let (int_registers, float_registers, vector_bits, issue_width, cache_line) = match architecture {
            Architecture::X86_64 => (14, 16, 128, 6, 64),
            Architecture::X86 => (6, 8, 0, 4, 64),
            Architecture::AArch64 => (27, 32, 128, 6, 64),
            Architecture::Arm => (12, 16, 0, 2, 64),
            Architecture::RiscV => (26, 32, 0, 2, 64),
            Architecture::PowerPc => (28, 32, 0, 6, 128),
            Architecture::S390x => (14, 16, 0, 6, 256),
            // The engine keeps some of x86-64's registers for the instance and its memory.
            Architecture::Wasm => (12, 16, 0, 6, 64),
            Architecture::Other => (12, 16, 0, 2, 64),
        };
        Self {
            backend,
            architecture,
            int_registers,
            float_registers,
            vector_bits,
            issue_width,
            cache_line,
            l1_cache: 32 * KIB,
            l2_cache: 512 * KIB,
            vector_set: match architecture {
                Architecture::X86_64 => Some(VectorSet::Sse2),
                Architecture::AArch64 => Some(VectorSet::Neon),
                _ => None,
            },
        }
    }

    fn apply_feature(&mut self, feature: &str) {
        let ladder = self.architecture.vector_features();
        let rung = |name: &str| ladder.iter().position(|&(known, _)| known == name);
        if let Some(at) = feature.strip_prefix('+').and_then(rung) {
            self.vector_bits = self.vector_bits.max(ladder[at].1);
        } else if let Some(at) = feature.strip_prefix('-').and_then(rung) {
            self.vector_bits = self.vector_bits.min(at.checked_sub(1).map_or(0, |below| ladder[below].1));
        }
    }
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn llvm(triple: &str, cpu: &str, features: &str) -> Target {
        Target::for_cpu(Backend::Llvm, Architecture::from_triple(triple), cpu, features)
    }

    #[test]
    fn vectors_follow_the_processor_and_then_its_features() {
        for (triple, cpu, features, bits, registers) in [
            ("x86_64-pc-linux-gnu", "x86-64-v2", "", 128, 16),
            ("x86_64-pc-linux-gnu", "x86-64-v3", "", 256, 16),
            ("x86_64-pc-linux-gnu", "x86-64-v4", "", 256, 32),
            ("x86_64-pc-linux-gnu", "znver4", "", 512, 32),
            ("x86_64-pc-linux-gnu", "znver4", "-avx512f", 256, 16),
            ("x86_64-pc-linux-gnu", "haswell", "-avx", 128, 16),
            ("x86_64-unknown-none", "x86-64", "-mmx,-sse,-sse2,+soft-float", 0, 16),
            ("i686-pc-linux-gnu", "i686", "+cx8,+x87", 0, 8),
            ("i686-pc-linux-gnu", "pentium4", "", 128, 8),
            ("arm64-apple-macosx", "apple-m1", "+neon", 128, 32),
            ("armv7-unknown-linux-gnueabihf", "generic", "+neon", 128, 16),
            ("riscv64gc-unknown-linux-gnu", "", "+m,+a", 0, 32),
            ("wasm32-wasip1", "generic", "+simd128", 128, 16),
            ("bpfel", "v3", "+avx2", 0, 16),
        ] {
            let target = llvm(triple, cpu, features);
            assert_eq!((target.vector_bits, target.float_registers), (bits, registers), "{cpu} {features}");
        }
    }

    #[test]
    fn cranelift_uses_neither_wide_vectors_nor_their_registers() {
        let target = Target::for_cpu(Backend::Cranelift, Architecture::X86_64, "znver4", "");
        assert_eq!((target.vector_bits, target.float_registers), (128, 16));
    }

    #[test]
    fn the_plain_x86_64_processor_is_the_default() {
        assert_eq!(llvm("x86_64-unknown-linux-gnu", "x86-64", "+cmov,+sse,+sse2"), Target::default());
    }
}
