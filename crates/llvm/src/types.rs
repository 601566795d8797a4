//! LLVM's types, interned, each with its spelling, its size and the IR type that stands for it.

use crate::layout::DataLayout;
use crate::source::Table;
use loopwright_ir::{Globals, Payload, Type};
use rustc_hash::FxHashMap;
use std::ops::Index;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ty(u32);

// `Types::new` interns these first, with each integer type of the IR at the index of its width.
impl Ty {
    pub(crate) const VOID: Self = Self(0);
    pub(crate) const I1: Self = Self(1);
    pub(crate) const I32: Self = Self(32);
    pub(crate) const PTR: Self = Self(129);
    pub(crate) const FLOAT: Self = Self(130);
    pub(crate) const DOUBLE: Self = Self(131);
    pub(crate) const TOKEN: Self = Self(132);

    /// The type as an opaque one, whether or not the IR has its own.
    pub(crate) fn opaque(self) -> Type {
        Type::Opaque(self.payload())
    }

    pub(crate) fn payload(self) -> Payload {
        Table::Types.payload(self.index())
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shape<'a> {
    Int(u64),
    /// Its name and its width.
    Float(&'a str, u64),
    /// Its address space.
    Pointer(u64),
    Vector {
        length: u64,
        element: Ty,
        scalable: bool,
    },
    Array {
        length: u64,
        element: Ty,
    },
    Struct {
        name: Option<&'a str>,
        fields: Vec<Ty>,
        packed: bool,
    },
    Function {
        result: Ty,
        params: Vec<Ty>,
        variadic: bool,
    },
    /// A type that has only its spelling.
    Unsized(&'a str),
}

/// How a type lies in memory.
#[derive(Clone, Debug)]
pub(crate) struct Storage {
    /// The width of a scalar or a vector.
    bits: u64,
    /// The bytes that a store writes.
    pub size: u64,
    /// The bytes from one element of an array to the next.
    pub stride: u64,
    pub align: u64,
    /// Where a structure's fields begin, as far as that is certain.
    pub offsets: Vec<u64>,
    /// Whether the sizes are certain. Without a layout they may be too large.
    is_settled: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct TypeData<'a> {
    pub shape: Shape<'a>,
    pub text: String,
    /// None if the size is unknown, or depends on the processor.
    pub storage: Option<Storage>,
    pub ir: Type,
}

#[derive(Clone, Debug)]
pub(crate) struct Types<'a> {
    pub layout: DataLayout,
    all: Vec<TypeData<'a>>,
    interned: FxHashMap<Shape<'a>, Ty>,
}

impl Default for Types<'_> {
    fn default() -> Self {
        Self::new(DataLayout::default())
    }
}

impl<'a> Index<Ty> for Types<'a> {
    type Output = TypeData<'a>;

    fn index(&self, ty: Ty) -> &TypeData<'a> {
        &self.all[ty.0 as usize]
    }
}

impl<'a> Types<'a> {
    pub(crate) fn new(layout: DataLayout) -> Self {
        let mut types = Self { layout, all: Vec::new(), interned: FxHashMap::default() };
        types.intern(Shape::Unsized("void"));
        let others = [
            (Shape::Pointer(0), Type::Ptr),
            (Shape::Float("float", 32), Type::F32),
            (Shape::Float("double", 64), Type::F64),
            (Shape::Unsized("token"), Type::Token),
        ];
        for (shape, ir) in (1..=128).map(|bits| (Shape::Int(bits.into()), Type::Int(bits))).chain(others) {
            let ty = types.intern(shape);
            types.all[ty.0 as usize].ir = ir;
        }
        types
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    /// Adds the types of a copy that has only its first `common` in common. Returns what each of its types is here.
    pub(crate) fn absorb(&mut self, copy: &Self, common: usize) -> Vec<Ty> {
        let mut new: Vec<Ty> = (0..common as u32).map(Ty).collect();
        for mut shape in copy.all[common..].iter().map(|data| data.shape.clone()) {
            let translate = |part: &mut Ty| *part = new[part.index()];
            match &mut shape {
                Shape::Vector { element, .. } | Shape::Array { element, .. } => translate(element),
                Shape::Struct { fields, .. } => fields.iter_mut().for_each(translate),
                Shape::Function { result, params, .. } => {
                    params.iter_mut().chain([result]).for_each(translate)
                }
                Shape::Int(_) | Shape::Float(..) | Shape::Pointer(_) | Shape::Unsized(_) => {}
            }
            new.push(self.intern(shape));
        }
        new
    }

    pub(crate) fn int(&mut self, bits: u32) -> Ty {
        if (1..=128).contains(&bits) { Ty(bits) } else { self.intern(Shape::Int(bits.into())) }
    }

    pub(crate) fn pair(&mut self, first: Ty, second: Ty) -> Ty {
        self.intern(Shape::Struct { name: None, fields: vec![first, second], packed: false })
    }

    /// Tells the IR the lanes of each vector type whose lanes are whole bytes of a type that it has.
    pub(crate) fn describe_vectors(&self, globals: &mut Globals) {
        for data in &self.all {
            if let Shape::Vector { length, element, scalable: false } = data.shape
                && let Ok(count) = u32::try_from(length)
                && self[element].ir.bits(globals.pointer_bits()).is_some_and(|bits| bits % 8 == 0)
            {
                globals.set_lanes(data.ir, self[element].ir, count);
            }
        }
    }

    /// A vector of `element` if `model` is a vector, or else `element`.
    pub(crate) fn like(&mut self, model: Ty, element: Ty) -> Ty {
        match self[model].shape {
            Shape::Vector { length, scalable, .. } => {
                self.intern(Shape::Vector { length, element, scalable })
            }
            _ => element,
        }
    }

    /// The type of a member of an aggregate or a vector. Only structures look at the index.
    pub(crate) fn member(&self, ty: Ty, index: u64) -> Option<Ty> {
        match &self[ty].shape {
            Shape::Array { element, .. } | Shape::Vector { element, .. } => Some(*element),
            Shape::Struct { fields, .. } => fields.get(usize::try_from(index).ok()?).copied(),
            _ => None,
        }
    }

    /// How `ty` lies in memory, unless that depends on a layout that we do not know.
    pub(crate) fn settled(&self, ty: Ty) -> Option<&Storage> {
        self[ty].storage.as_ref().filter(|storage| storage.is_settled)
    }

    /// The bytes that a store of `ty` writes, if they are certain. For a number, only the padding may not be.
    pub(crate) fn stored_size(&self, ty: Ty) -> Option<u64> {
        let is_number = matches!(self[ty].shape, Shape::Int(_) | Shape::Float(..));
        self[ty]
            .storage
            .as_ref()
            .filter(|storage| storage.is_settled || is_number)
            .map(|storage| storage.size)
    }

    pub(crate) fn stride(&self, ty: Ty) -> Option<u64> {
        self[ty].storage.as_ref().map(|storage| storage.stride)
    }

    pub(crate) fn align(&self, ty: Ty) -> u64 {
        self[ty].storage.as_ref().map_or(1, |storage| storage.align)
    }

    /// The LLVM type that an IR type stands for; none for another bridge's.
    pub(crate) fn of(&self, ty: Type) -> Option<&TypeData<'a>> {
        let ty = match ty {
            Type::Int(bits) => Ty(bits.into()),
            Type::Ptr => Ty::PTR,
            Type::F32 => Ty::FLOAT,
            Type::F64 => Ty::DOUBLE,
            Type::Token => Ty::TOKEN,
            Type::Opaque(payload) => return self.by_payload(payload),
            _ => return None,
        };
        self.all.get(ty.0 as usize)
    }

    fn by_payload(&self, payload: Payload) -> Option<&TypeData<'a>> {
        self.all.get(Table::Types.index(payload)?)
    }

    pub(crate) fn intern(&mut self, shape: Shape<'a>) -> Ty {
        if let Some(&ty) = self.interned.get(&shape) {
            return ty;
        }
        let ty = Ty(self.all.len() as u32);
        let (text, storage) = (self.spell(&shape), self.measure(&shape));
        self.all.push(TypeData { shape: shape.clone(), text, storage, ir: ty.opaque() });
        self.interned.insert(shape, ty);
        ty
    }

    fn spell(&self, shape: &Shape<'_>) -> String {
        let list = |types: &[Ty]| types.iter().map(|&ty| &*self[ty].text).collect::<Vec<_>>().join(", ");
        match *shape {
            Shape::Int(bits) => format!("i{bits}"),
            Shape::Float(name, _) | Shape::Unsized(name) | Shape::Struct { name: Some(name), .. } => {
                name.into()
            }
            Shape::Pointer(0) => "ptr".into(),
            Shape::Pointer(space) => format!("ptr addrspace({space})"),
            Shape::Vector { length, element, scalable } => {
                format!("<{}{length} x {}>", if scalable { "vscale x " } else { "" }, self[element].text)
            }
            Shape::Array { length, element } => format!("[{length} x {}]", self[element].text),
            Shape::Struct { ref fields, packed: true, .. } => format!("<{{ {} }}>", list(fields)),
            Shape::Struct { ref fields, .. } => format!("{{ {} }}", list(fields)),
            Shape::Function { result, ref params, .. } => format!("{} ({})", self[result].text, list(params)),
        }
    }

    /// Without a layout, only what no alignment can change is settled: numbers whose size is a power of two, and
    /// aggregates of them that have no padding even at the largest alignment.
    fn measure(&self, shape: &Shape<'_>) -> Option<Storage> {
        let storage = |ty: Ty| self[ty].storage.as_ref();
        let scalar = |bits: u64, align: u64, has_fixed_width: bool| {
            let size = bits.div_ceil(8);
            let is_settled = self.layout.is_known || (has_fixed_width && size.is_power_of_two());
            let stride = size.checked_next_multiple_of(align)?;
            Some(Storage { bits, size, stride, align, offsets: Vec::new(), is_settled })
        };
        match *shape {
            Shape::Int(bits) => scalar(bits, self.layout.int_align(bits), true),
            Shape::Float(_, bits) => scalar(bits, self.layout.float_align(bits), true),
            Shape::Pointer(space) => {
                scalar(self.layout.pointer(space).bits, self.layout.pointer(space).align, false)
            }
            Shape::Vector { length, element, scalable: false } => {
                let bits = storage(element)?.bits.checked_mul(length)?;
                scalar(bits, self.layout.vector_align(bits), storage(element)?.is_settled)
            }
            Shape::Array { length, element } => {
                let &Storage { stride, align, is_settled, .. } = storage(element)?;
                let size = stride.checked_mul(length)?;
                Some(Storage { bits: 0, size, stride: size, align, offsets: Vec::new(), is_settled })
            }
            Shape::Struct { ref fields, packed, .. } => self.measure_struct(fields, packed),
            _ => None,
        }
    }

    fn measure_struct(&self, fields: &[Ty], packed: bool) -> Option<Storage> {
        let (mut end, mut align, mut offsets) = (0u64, 1, Vec::with_capacity(fields.len()));
        let mut is_settled = true;
        for &field in fields {
            let field = self[field].storage.as_ref()?;
            let field_align = if packed { 1 } else { field.align };
            let offset = end.checked_next_multiple_of(field_align)?;
            is_settled &= self.layout.is_known || offset == end;
            offsets.extend(is_settled.then_some(offset));
            is_settled &= field.is_settled;
            (end, align) = (offset.checked_add(field.stride)?, align.max(field_align));
        }
        let size = end.checked_next_multiple_of(align)?;
        is_settled &= self.layout.is_known || size == end;
        let align = if packed { 1 } else { align.max(self.layout.aggregate_align) };
        Some(Storage {
            bits: 0,
            size,
            stride: size.checked_next_multiple_of(align)?,
            align,
            offsets,
            is_settled,
        })
    }
}
