//! Compiling a program into one of Cranelift's modules.
//!
//! An object file is position-independent, and what it defines lies close together. The JIT's code has
//! absolute addresses, and any two items may lie far apart.

use super::{Content, Item, Program, Variable, abi, backend};
use crate::Error;
use crate::error::unless_panicking;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{self as clif, ExternalName, GlobalValueData, UserExternalName};
use cranelift_module::{DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleReloc};

fn is_object(module: &dyn Module) -> bool {
    module.isa().flags().is_pic()
}

/// The machine code of a function.
pub(super) struct Code {
    pub bytes: Vec<u8>,
    pub align: u64,
    pub relocations: Vec<ModuleReloc>,
}

pub(super) struct Linked {
    /// By item.
    pub ids: Vec<FuncOrDataId>,
    /// The functions that are left out of the module because they ask for a section, each with its item.
    pub in_sections: Vec<(usize, Code)>,
}

impl Program {
    /// Declares all items, and defines those that `module` can.
    pub(super) fn link(&self, module: &mut dyn Module) -> Result<Linked, Error> {
        let ids = self.items.iter().map(|item| declare(module, item)).collect::<Result<Vec<_>, _>>()?;
        let (mut context, mut in_sections) = (Context::new(), Vec::new());
        for (index, (item, &id)) in self.items.iter().zip(&ids).enumerate() {
            let is_left_out = is_object(module) && item.is_defined_later();
            match (&item.content, id) {
                (Content::Code(func), FuncOrDataId::Func(id)) => {
                    context.clear();
                    context.func = self.bound(func, &ids, is_object(module));
                    let code = compile(module, &mut context, item, id)?;
                    if is_left_out {
                        in_sections.push((index, code));
                    } else {
                        module
                            .define_function_bytes(id, code.align, &code.bytes, &code.relocations)
                            .map_err(backend)?;
                    }
                }
                (Content::Variable(variable), FuncOrDataId::Data(id)) if !is_left_out => {
                    define(module, id, item, variable, &ids)?;
                }
                (&Content::VariadicStub(offset), FuncOrDataId::Func(id)) => {
                    module
                        .define_function_bytes(id, 16, &abi::variadic_stub(offset), &[])
                        .map_err(backend)?;
                }
                _ => {}
            }
        }
        Ok(Linked { ids, in_sections })
    }

    /// A copy of `func` that names items as the module does.
    fn bound(&self, func: &clif::Function, ids: &[FuncOrDataId], in_object: bool) -> clif::Function {
        let mut copy = func.clone();
        let names = func.params.user_named_funcs();
        let is_near = |name: &ExternalName| match name {
            ExternalName::User(name) => {
                let item = &self.items[names[*name].index as usize];
                in_object && item.linkage.is_final() && !item.placement.is_preemptible
            }
            _ => false,
        };
        for data in copy.dfg.ext_funcs.values_mut() {
            data.colocated = is_near(&data.name) || data.patchable;
        }
        for data in copy.global_values.values_mut() {
            if let GlobalValueData::Symbol { name, colocated, .. } = data {
                *colocated = is_near(name);
            }
        }
        for (reference, name) in names {
            let name = match ids[name.index as usize] {
                FuncOrDataId::Func(id) => UserExternalName::new(0, id.as_u32()),
                FuncOrDataId::Data(id) => UserExternalName::new(1, id.as_u32()),
            };
            copy.params.reset_user_func_name(reference, name);
        }
        copy
    }
}

fn compile(module: &dyn Module, context: &mut Context, item: &Item, id: FuncId) -> Result<Code, Error> {
    // The back ends panic on some of the instructions that they lack.
    let outcome = unless_panicking(|| {
        context.compile(module.isa(), &mut Default::default()).cloned().map_err(|failure| failure.inner)
    });
    let compiled =
        outcome.ok_or_else(|| item.refusal("code on which Cranelift panics"))?.map_err(|error| {
            let detail =
                std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            item.refusal(&format!("code that Cranelift rejects ({})", detail.trim_end()))
        })?;
    let (bytes, relocations) = (compiled.code_buffer().to_vec(), compiled.buffer.relocs());
    let least = compiled.buffer.alignment.max(module.isa().function_alignment().minimum);
    let relocations =
        relocations.iter().map(|it| ModuleReloc::from_mach_reloc(it, &context.func, id)).collect();
    Ok(Code { bytes, align: item.placement.align.max(least.into()), relocations })
}

fn declare(module: &mut dyn Module, item: &Item) -> Result<FuncOrDataId, Error> {
    if item.symbol.contains('\0') {
        return Err(item.refusal("a zero byte in a name"));
    }
    let linkage = match item.linkage {
        _ if is_object(module) && item.is_defined_later() => Linkage::Import,
        _ if matches!(item.content, Content::Alias { .. }) => {
            return Err(item.refusal("exporting an alias from the JIT"));
        }
        // The JIT panics on an import that it cannot find, but takes a weak one to be null.
        Linkage::Import if !is_object(module) => Linkage::Preemptible,
        linkage => linkage,
    };
    let (writable, thread_local) = match &item.content {
        Content::Variable(variable) => (!variable.constant, variable.thread_local),
        &Content::ExternalVariable { thread_local }
        | &Content::Alias { is_code: false, thread_local, .. } => (true, thread_local),
        _ => {
            // Each call has a signature of its own.
            let signature = &item.signature().cloned().unwrap_or_else(|| module.make_signature());
            return module
                .declare_function(&item.symbol, linkage, signature)
                .map(FuncOrDataId::Func)
                .map_err(backend);
        }
    };
    if thread_local && !is_object(module) {
        return Err(item.refusal("a thread-local variable in the JIT"));
    }
    module
        .declare_data(&item.symbol, linkage, writable, thread_local)
        .map(FuncOrDataId::Data)
        .map_err(backend)
}

fn define(
    module: &mut dyn Module,
    id: DataId,
    item: &Item,
    variable: &Variable,
    ids: &[FuncOrDataId],
) -> Result<(), Error> {
    let mut data = DataDescription::new();
    let section = item.placement.section.as_deref().filter(|_| is_object(module));
    if section.is_none() && variable.pointers.is_empty() && variable.bytes.iter().all(|&byte| byte == 0) {
        data.define_zeroinit(variable.size.max(1));
    } else {
        let mut bytes = variable.bytes.clone();
        bytes.resize(variable.size, 0);
        data.define(bytes.into());
    }
    data.set_align(variable.align);
    data.set_used(item.placement.is_kept);
    section.inspect(|section| data.set_custom_section(section));
    for &(at, item, offset) in &variable.pointers {
        let target = data.import_global_value(ids[item].into());
        data.write_data_addr(at, target, offset);
    }
    module.define_data(id, &data).map_err(backend)
}
