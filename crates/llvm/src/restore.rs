//! Writing a function back as it came.

use crate::source::Source;
use loopwright_ir::Module;

impl Source<'_> {
    /// Undoes all changes to the functions whose names `is_unwanted` accepts, even their deletion. They leave
    /// `module`, and are from now on [copied as text](Self::passed_through).
    ///
    /// A function that is restored may call one that the inliner has deleted, so restore those as well.
    pub fn restore(&mut self, module: &mut Module, is_unwanted: impl Fn(&str) -> bool) {
        let mut copied = Vec::new();
        for mut definition in std::mem::take(&mut self.definitions) {
            copied.append(&mut definition.preceding);
            let name = &module.globals[definition.symbol].name;
            if is_unwanted(name) {
                // An order of uses no longer fits once any body is rewritten.
                match definition.text.find("\n  uselistorder") {
                    Some(orders) => copied.extend([&definition.text[..orders], "\n}"]),
                    None => copied.push(definition.text),
                }
                self.passed_through.push(name.clone());
            } else {
                definition.preceding = std::mem::take(&mut copied);
                self.definitions.push(definition);
            }
        }
        copied.append(&mut self.trailing);
        self.trailing = copied;
        let was_read = |symbol: loopwright_ir::Symbol| symbol.index() < self.spellings.len();
        module.functions.retain(|func| !(was_read(func.symbol()) && is_unwanted(func.name())));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_restored_function_keeps_its_text_though_it_was_deleted() {
        let function = |name| format!("define ptr @{name}(ptr %p) {{ ; as written\n  ret ptr %p\n}}\n");
        let text = ["a", "b", "c"].map(function).concat();
        let (mut module, mut source) = crate::read(&text).unwrap();
        module.functions.remove(0);
        source.restore(&mut module, |name| name != "b");
        let mut out = Vec::new();
        crate::write(&module, &source, &mut out).unwrap();
        let expected = function("a") + &function("b").replace(" ; as written", "") + &function("c");
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
