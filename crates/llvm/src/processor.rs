//! The machine that a function is to be compiled for.

use crate::source::Source;
use loopwright_ir::{Function, Module};

/// A machine in LLVM's words. What the input does not say is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Processor<'s> {
    /// The module's triple, such as `x86_64-unknown-linux-gnu`.
    pub triple: &'s str,
    /// The function's `target-cpu`, such as `znver4`.
    pub cpu: &'s str,
    /// The function's `target-features`, such as `+avx2,-fma`.
    pub features: &'s str,
}

impl Source<'_> {
    /// The machine for a function of `module`, if the input has a triple.
    pub fn processor(&self, module: &Module, func: &Function) -> Option<Processor<'_>> {
        let attributes =
            module.globals[func.symbol()].callable().and_then(|callable| self.text(callable.target?));
        let value = |key| attributes?.split_once(key)?.1.split('"').nth(1);
        let [cpu, features] =
            ["\"target-cpu\"", "\"target-features\""].map(|key| value(key).unwrap_or_default());
        (!self.triple.is_empty()).then_some(Processor { triple: self.triple, cpu, features })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_function_has_its_own_features() {
        let text = r#"target triple = "x86_64-unknown-linux-gnu"
            define void @plain() { ret void }
            define void @wide() #0 { ret void }
            attributes #0 = { nounwind "target-cpu"="znver4" "target-features"="+avx2,-fma" }"#;
        let (module, source) = crate::read(text).unwrap();
        let [plain, wide] = [0, 1].map(|at| source.processor(&module, &module.functions[at]).unwrap());
        assert_eq!((plain.triple, plain.cpu, plain.features), ("x86_64-unknown-linux-gnu", "", ""));
        assert_eq!((wide.cpu, wide.features), ("znver4", "+avx2,-fma"));
    }
}
