//! Whole programs in CLIF: functions, variables and imports, ready to be linked into an object file or into
//! this process.

mod abi;
#[cfg(feature = "reader")]
mod from_clif;
mod from_ir;
mod intrinsics;
#[cfg(feature = "jit")]
mod jit;
mod link;
#[cfg(feature = "object")]
mod object;
mod tail;

#[cfg(feature = "jit")]
pub use jit::Jit;

use crate::{Error, Options};
use cranelift_codegen::ir::{self as clif, UserExternalName};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::Linkage;
use loopwright_ir::native::Visibility;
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
    /// Its name in the input.
    name: String,
    /// Its name for the linker.
    symbol: String,
    linkage: Linkage,
    placement: Placement,
    content: Content,
    /// How a function is called, if [`tail`] has given its code another signature.
    called_as: Option<clif::Signature>,
}

impl Item {
    /// How it is called, if it is a function that is defined here.
    fn signature(&self) -> Option<&clif::Signature> {
        let Content::Code(func) = &self.content else { return None };
        Some(self.called_as.as_ref().unwrap_or(&func.signature))
    }

    fn refusal(&self, what: &str) -> Error {
        Error::Unsupported { symbol: self.name.clone(), what: what.to_owned(), offset: None }
    }

    /// Whether Cranelift's module cannot define it in an object file, so that we do once the module is done.
    fn is_defined_later(&self) -> bool {
        match &self.content {
            Content::Code(_) => self.placement.section.is_some(),
            Content::Variable(variable) => self.placement.is_common && !variable.thread_local,
            content => matches!(content, Content::Alias { .. }),
        }
    }
}

/// What an object file says of an item beyond its linkage.
#[derive(Clone, Debug, Default)]
struct Placement {
    /// Whether the item is or will be a definition.
    is_defined: bool,
    visibility: Visibility,
    is_preemptible: bool,
    is_common: bool,
    is_kept: bool,
    section: Option<String>,
    align: u64,
}

#[derive(Clone, Debug)]
enum Content {
    Code(Box<clif::Function>),
    Variable(Variable),
    ExternalCode,
    ExternalVariable {
        thread_local: bool,
    },
    /// A second name for the address that lies `offset` bytes into `item`.
    Alias {
        item: usize,
        offset: i64,
        is_code: bool,
        thread_local: bool,
    },
    /// See [`abi::variadic_stub`].
    VariadicStub(u32),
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

    /// The machine that programs are compiled for, with the features of its processor.
    ///
    /// # Errors
    /// If Cranelift has no back end for it.
    pub fn target() -> Result<loopwright_transforms::Target, Error> {
        Ok(crate::options::target_of(&*Self::default().isa(false)?))
    }

    /// The index of the item of this name, which is an import until it is defined.
    fn item(&mut self, name: &str, content: Content) -> usize {
        if let Some(&index) = self.by_name.get(name) {
            return index;
        }
        self.by_name.insert(name.to_owned(), self.items.len());
        let (name, placement) = (name.to_owned(), Placement::default());
        self.items.push(Item {
            symbol: name.clone(),
            name,
            linkage: Linkage::Import,
            placement,
            content,
            called_as: None,
        });
        self.items.len() - 1
    }

    fn isa(&self, position_independent: bool) -> Result<OwnedTargetIsa, Error> {
        let defaults = [
            ("opt_level", "speed"),
            ("enable_llvm_abi_extensions", "true"),
            ("enable_multi_ret_implicit_sret", "true"),
            // Tail calls need them.
            ("preserve_frame_pointers", "true"),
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
