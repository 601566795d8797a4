//! Running a program in this process.

#![allow(unsafe_code)]

use super::{Program, backend};
use crate::Error;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, MemFlagsData, Signature};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module};
use rustc_hash::FxHashMap;

unsafe extern "C" {
    /// Naming one function of the math library makes the linker load it, and the JIT then finds the rest.
    fn sin(x: f64) -> f64;
}

/// A program's machine code in this process. Dropping it frees the code and the variables.
pub struct Jit {
    /// Present until the drop.
    module: Option<JITModule>,
    functions: FxHashMap<String, Entry>,
}

struct Entry {
    id: FuncId,
    signature: Signature,
    /// Compiled at the first call.
    caller: Option<FuncId>,
}

impl Program {
    /// Compiles the program into this process. An import is looked up in `symbols`, and then among the
    /// libraries that are loaded, such as the C library.
    ///
    /// # Errors
    /// If Cranelift cannot compile a function, or an import is not found.
    pub fn jit(&self, symbols: &[(&str, *const u8)]) -> Result<Jit, Error> {
        let mut builder = JITBuilder::with_isa(self.isa(false)?, cranelift_module::default_libcall_names());
        builder.symbol("sin", sin as *const u8).symbols(symbols.iter().copied());
        let mut jit = Jit { module: None, functions: FxHashMap::default() };
        let module = jit.module.insert(JITModule::new(builder));
        for (item, id) in self.items.iter().zip(self.link(module)?.ids) {
            match (item.signature(), id) {
                (Some(signature), FuncOrDataId::Func(id)) => {
                    let entry = Entry { id, signature: signature.clone(), caller: None };
                    jit.functions.insert(item.name.clone(), entry);
                }
                _ if item.linkage == Linkage::Import && module.get_address(&id.into()).is_null() => {
                    return Err(Error::Undefined(item.name.clone()));
                }
                _ => {}
            }
        }
        module.finalize_definitions().map_err(backend)?;
        Ok(jit)
    }
}

impl Jit {
    /// The signature of the function of this name.
    pub fn signature(&self, name: &str) -> Option<&Signature> {
        self.functions.get(name).map(|entry| &entry.signature)
    }

    /// Calls a function of any signature. Each argument and result is the bits of a value, zero-extended.
    ///
    /// # Errors
    /// If there is no such function, or it takes another number of arguments.
    ///
    /// # Safety
    /// The program runs with all the rights of this process, so it must be sound for these arguments. A trap
    /// ends the process with a signal.
    pub unsafe fn call(&mut self, name: &str, args: &[u128]) -> Result<Vec<u128>, Error> {
        let (Some(module), Some(entry)) = (&mut self.module, self.functions.get_mut(name)) else {
            return Err(Error::Undefined(name.to_owned()));
        };
        let Signature { params, returns, .. } = &entry.signature;
        if params.len() != args.len() {
            return Err(Error::Arguments {
                function: name.to_owned(),
                expected: params.len(),
                given: args.len(),
            });
        }
        if params.iter().chain(returns).any(|abi| abi.value_type.bits() > 128) {
            let what = "passing more than 128 bits from outside".to_owned();
            return Err(Error::Unsupported { symbol: name.to_owned(), what, offset: None });
        }
        let caller = match entry.caller {
            Some(caller) => caller,
            None => *entry.caller.insert(compile_caller(module, entry.id, &entry.signature)?),
        };
        let mut cells: Vec<_> = args.iter().map(|bits| bits.to_le_bytes()).collect();
        cells.resize(args.len() + returns.len(), [0; 16]);
        // SAFETY: `compile_caller` made a function of this type, which stays within one cell for each
        // parameter and result. Our caller answers for the program.
        unsafe {
            let code: unsafe extern "C" fn(*mut [u8; 16]) =
                std::mem::transmute(module.get_finalized_function(caller));
            code(cells.as_mut_ptr());
        }
        Ok(cells[args.len()..].iter().copied().map(u128::from_le_bytes).collect())
    }
}

/// Compiles a function that loads the arguments from cells of 16 bytes, calls `callee`, and stores the
/// results in the cells that follow.
fn compile_caller(module: &mut JITModule, callee: FuncId, signature: &Signature) -> Result<FuncId, Error> {
    let (mut context, pointer) = (module.make_context(), module.isa().pointer_type());
    let func = &mut context.func;
    func.signature.params.push(AbiParam::new(pointer));
    let callee = module.declare_func_in_func(callee, func);
    func.dfg.ext_funcs[callee].colocated = false;
    let block = func.dfg.make_block();
    let cells = func.dfg.append_block_param(block, pointer);
    func.layout.append_block(block);

    let (mut at, flags) = (FuncCursor::new(func).at_bottom(block), MemFlagsData::new().with_notrap());
    let mut offsets = (0..).step_by(16);
    let params = signature.params.iter().zip(&mut offsets);
    let args: Vec<clif::Value> =
        params.map(|(abi, offset)| at.ins().load(abi.value_type, flags, cells, offset)).collect();
    let call = at.ins().call(callee, &args);
    for (result, offset) in at.func.dfg.inst_results(call).to_vec().into_iter().zip(offsets) {
        at.ins().store(flags, result, cells, offset);
    }
    at.ins().return_(&[]);

    let id = module.declare_anonymous_function(&context.func.signature).map_err(backend)?;
    module.define_function(id, &mut context).map_err(backend)?;
    module.finalize_definitions().map_err(backend)?;
    Ok(id)
}

impl Drop for Jit {
    fn drop(&mut self) {
        if let Some(module) = self.module.take() {
            // SAFETY: `call` borrows the code, so none is running, and no pointer to it is handed out.
            unsafe { module.free_memory() }
        }
    }
}

impl std::fmt::Debug for Jit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Jit").finish_non_exhaustive()
    }
}
