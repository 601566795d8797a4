//! A program from the functions of a `.clif` file, which name each other as `%name` or `u0:1`.

use super::{Content, Program, name_of_item};
use crate::{ClifFile, Error, import};
use cranelift_codegen::ir::{ExternalName, GlobalValueData};
use cranelift_codegen::settings;
use cranelift_module::Linkage;

impl Program {
    /// The functions of `file`, all exported, with the settings of its `set` lines. A name that the file
    /// does not define is imported.
    ///
    /// # Errors
    /// If two functions have one name.
    pub fn from_clif(file: &ClifFile) -> Result<Self, Error> {
        let defaults = settings::Flags::new(settings::builder());
        let wishes =
            file.flags().iter().zip(defaults.iter()).filter(|(a, b)| a.value_string() != b.value_string());
        let settings = wishes.map(|(wish, _)| (wish.name, wish.value_string())).collect();
        let mut program = Self { settings, ..Self::default() };
        for (position, source) in
            file.functions().iter().enumerate().filter(|(_, func)| func.layout.entry_block().is_some())
        {
            let mut func = source.clone();
            func.params = cranelift_codegen::ir::Function::new().params;
            func.params.ensure_base_srcloc(source.params.base_srcloc());
            let callees =
                func.stencil.dfg.ext_funcs.values_mut().map(|data| (&mut data.name, Content::ExternalCode));
            let variables = func.stencil.global_values.values_mut().filter_map(|data| match data {
                GlobalValueData::Symbol { name, tls, .. } => {
                    Some((name, Content::ExternalVariable { thread_local: *tls }))
                }
                _ => None,
            });
            for (name, content) in callees.chain(variables) {
                if let ExternalName::User(_) | ExternalName::TestCase(_) = name {
                    let text = name.display(Some(&source.params)).to_string();
                    let index = program.item(text.trim_start_matches('%'), content);
                    *name = ExternalName::User(func.params.ensure_user_func_name(name_of_item(index)));
                }
            }
            let index = program.item(&import::name_of(source), Content::ExternalCode);
            let item = &mut program.items[index];
            if item.linkage == Linkage::Export {
                return Err(Error::Invalid {
                    message: format!("{} is defined twice", source.name),
                    offset: Some(file.start(position) as usize),
                });
            }
            (item.linkage, item.content) = (Linkage::Export, Content::Code(Box::new(func)));
        }
        Ok(program)
    }
}
