//! Compiling a program into one of Cranelift's modules.
//!
//! An object file is position-independent, and what it defines lies close together. The JIT's code has
//! absolute addresses, and any two items may lie far apart.

use super::{Content, Item, Program, Variable, backend};
use crate::Error;
use cranelift_codegen::Context;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{self as clif, ExternalName, GlobalValueData, UserExternalName};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleError, ModuleReloc,
};

fn is_object(module: &dyn Module) -> bool {
    module.isa().flags().is_pic()
}

impl Program {
    /// Declares and defines all items, and returns their handles.
    pub(super) fn link(&self, module: &mut dyn Module) -> Result<Vec<FuncOrDataId>, Error> {
        let ids = self.items.iter().map(|item| declare(module, item)).collect::<Result<Vec<_>, _>>()?;
        let mut context = Context::new();
        for (item, &id) in self.items.iter().zip(&ids) {
            match (&item.content, id) {
                (Content::Code(func), FuncOrDataId::Func(id)) => {
                    context.clear();
                    context.func = self.bound(func, &ids, is_object(module));
                    module.define_function(id, &mut context).map_err(|error| failure(item, error))?;
                }
                (Content::Variable(variable), FuncOrDataId::Data(id)) => define(module, id, variable, &ids)?,
                (&Content::VariadicEntry(callee), FuncOrDataId::Func(id)) => {
                    define_variadic_entry(module, id, ids[callee])?;
                }
                _ => {}
            }
        }
        Ok(ids)
    }

    /// A copy of `func` that names items as the module does.
    fn bound(&self, func: &clif::Function, ids: &[FuncOrDataId], in_object: bool) -> clif::Function {
        let mut copy = func.clone();
        let names = func.params.user_named_funcs();
        let is_near = |name: &ExternalName| match name {
            ExternalName::User(name) => {
                in_object && self.items[names[*name].index as usize].linkage.is_final()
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

fn failure(item: &Item, error: ModuleError) -> Error {
    match error {
        ModuleError::Compilation(error) => {
            let detail =
                std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            Error::Backend(format!("in @{}: {}", item.name, detail.trim_end()))
        }
        other => backend(other),
    }
}

fn declare(module: &mut dyn Module, item: &Item) -> Result<FuncOrDataId, Error> {
    let refusal =
        |what: &str| Error::Unsupported { symbol: item.name.clone(), what: what.to_owned(), offset: None };
    if item.name.contains('\0') {
        return Err(refusal("a zero byte in a name"));
    }
    // The JIT panics on an import that it cannot find, but takes a weak one to be null.
    let is_weak = item.linkage == Linkage::Import && !is_object(module);
    let linkage = if is_weak { Linkage::Preemptible } else { item.linkage };
    let (writable, thread_local) = match &item.content {
        Content::Variable(variable) => (!variable.constant, variable.thread_local),
        &Content::ExternalVariable { thread_local } => (true, thread_local),
        content => {
            // Each call has a signature of its own.
            let signature =
                if let Content::Code(func) = content { &func.signature } else { &module.make_signature() };
            return module
                .declare_function(&item.name, linkage, signature)
                .map(FuncOrDataId::Func)
                .map_err(backend);
        }
    };
    if thread_local && !is_object(module) {
        return Err(refusal("a thread-local variable in the JIT"));
    }
    module.declare_data(&item.name, linkage, writable, thread_local).map(FuncOrDataId::Data).map_err(backend)
}

fn define(
    module: &mut dyn Module,
    id: DataId,
    variable: &Variable,
    ids: &[FuncOrDataId],
) -> Result<(), Error> {
    let mut data = DataDescription::new();
    if variable.pointers.is_empty() && variable.bytes.iter().all(|&byte| byte == 0) {
        data.define_zeroinit(variable.size);
    } else {
        let mut bytes = variable.bytes.clone();
        bytes.resize(variable.size, 0);
        data.define(bytes.into());
    }
    data.set_align(variable.align);
    for &(at, item, offset) in &variable.pointers {
        let target = data.import_global_value(ids[item].into());
        data.write_data_addr(at, target, offset);
    }
    module.define_data(id, &data).map_err(backend)
}

fn define_variadic_entry(module: &mut dyn Module, id: FuncId, callee: FuncOrDataId) -> Result<(), Error> {
    let (code, offset, kind, addend): (&[u8], _, _, _) = if is_object(module) {
        // mov al, 8; jmp callee
        (&[0xb0, 8, 0xe9, 0, 0, 0, 0], 3, Reloc::X86CallPLTRel4, -4)
    } else {
        // mov al, 8; mov r11, callee; jmp r11
        (&[0xb0, 8, 0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3], 4, Reloc::Abs8, 0)
    };
    let relocation = ModuleReloc { offset, kind, name: callee.into(), addend };
    module.define_function_bytes(id, 16, code, &[relocation]).map_err(backend)
}
