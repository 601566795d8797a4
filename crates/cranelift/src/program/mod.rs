//! Whole programs in CLIF: functions, variables and imports, ready to be linked into an object file or into
//! this process.

#[cfg(feature = "reader")]
mod from_clif;
mod from_ir;
mod intrinsics;
#[cfg(feature = "jit")]
mod jit;
mod link;

#[cfg(feature = "jit")]
pub use jit::Jit;

use crate::{Error, Options};
use cranelift_codegen::ir::{self as clif, UserExternalName};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::Linkage;
use rustc_hash::FxHashMap;

/// A program for this machine, in CLIF.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// A function names an item by its index here.
    items: Vec<Item>,
    by_name: FxHashMap<String, usize>,
    /// Cranelift's settings, where the input has wishes.
    settings: Vec<(&'static str, String)>,
}

#[derive(Clone, Debug)]
struct Item {
    name: String,
    linkage: Linkage,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    Code(Box<clif::Function>),
    Variable(Variable),
    ExternalCode,
    ExternalVariable {
        thread_local: bool,
    },
    /// A jump to the variadic function at this index that first says how many float registers are in use,
    /// as x86-64 demands and Cranelift cannot.
    VariadicEntry(usize),
}

#[derive(Clone, Debug, Default)]
struct Variable {
    size: usize,
    align: u64,
    constant: bool,
    thread_local: bool,
    /// The leading bytes; the rest are zero.
    bytes: Vec<u8>,
    /// Where a pointer lies, the item that it points into, and how far.
    pointers: Vec<(u32, usize, i64)>,
}

fn name_of_item(index: usize) -> UserExternalName {
    UserExternalName::new(0, index as u32)
}

impl Program {
    /// The functions that are defined here, with their names.
    pub fn functions_mut(&mut self) -> impl Iterator<Item = (&str, &mut clif::Function)> {
        self.items.iter_mut().filter_map(|item| match &mut item.content {
            Content::Code(func) => Some((item.name.as_str(), &mut **func)),
            _ => None,
        })
    }

    /// Runs [`optimize`](crate::optimize) on each function. What `options` promises of parameters and
    /// callees must hold for every one of them.
    ///
    /// # Errors
    /// Those of `optimize`.
    pub fn optimize(&mut self, options: &Options) -> Result<(), Error> {
        self.functions_mut().try_for_each(|(_, func)| crate::optimize(func, options).map(drop))
    }

    /// A position-independent object file, which uses all features of this machine's processor.
    ///
    /// # Errors
    /// If Cranelift cannot compile a function.
    #[cfg(feature = "object")]
    pub fn object(&self) -> Result<Vec<u8>, Error> {
        use cranelift_object::{ObjectBuilder, ObjectModule};
        let builder =
            ObjectBuilder::new(self.isa(true)?, "loopwright", cranelift_module::default_libcall_names());
        let mut module = ObjectModule::new(builder.map_err(backend)?);
        self.link(&mut module)?;
        module.finish().emit().map_err(backend)
    }

    /// The index of the item of this name, which is an import until it is defined.
    fn item(&mut self, name: &str, content: Content) -> usize {
        if let Some(&index) = self.by_name.get(name) {
            return index;
        }
        self.by_name.insert(name.to_owned(), self.items.len());
        self.items.push(Item { name: name.to_owned(), linkage: Linkage::Import, content });
        self.items.len() - 1
    }

    fn isa(&self, position_independent: bool) -> Result<OwnedTargetIsa, Error> {
        let defaults = [
            ("opt_level", "speed"),
            ("enable_llvm_abi_extensions", "true"),
            ("enable_multi_ret_implicit_sret", "true"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            // Cranelift does not align loops. On a cache line, at least their place in it is repeatable.
            ("log2_min_function_alignment", "6"),
            ("tls_model", if cfg!(target_vendor = "apple") { "macho" } else { "elf_gd" }),
        ];
        let wishes = self.settings.iter().map(|(name, value)| (*name, value.as_str()));
        let pic = ("is_pic", if position_independent { "true" } else { "false" });
        let mut flags = settings::builder();
        for (name, value) in defaults.into_iter().chain(wishes).chain([pic]) {
            flags.set(name, value).map_err(backend)?;
        }
        cranelift_native::builder().map_err(backend)?.finish(settings::Flags::new(flags)).map_err(backend)
    }
}

fn backend(error: impl std::fmt::Display) -> Error {
    Error::Backend(error.to_string())
}
