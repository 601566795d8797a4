//! Memory: objects with bounds and lifetimes, whose bytes know their state and their provenance.

use crate::datum::State;
use crate::{Datum, Stop, Undefined};
use loopwright_ir::{Globals, Int};
use std::ops::Range;

/// What an object costs beyond its bytes, against the memory limit.
const OVERHEAD: u64 = 32;

/// Names one object, and no other after that is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    index: u32,
    /// 0 outside the stack, whose places are used again.
    serial: u32,
}

impl Origin {
    pub fn is_on_stack(self) -> bool {
        self.serial != 0
    }

    /// Symbols are the first objects, in the order of their handles.
    pub fn symbol_index(self) -> Option<usize> {
        (!self.is_on_stack()).then_some(self.index as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Variable,
    Constant,
    Heap,
    Stack,
    /// A symbol whose extent is not known.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Byte {
    pub value: u8,
    pub state: State,
}

#[derive(Clone, Debug)]
struct Object {
    base: u64,
    size: u64,
    kind: Kind,
    serial: u32,
    alive: bool,
    bytes: Vec<Byte>,
    /// The provenance of each byte; empty until a pointer is stored.
    origins: Vec<Option<Origin>>,
}

impl Object {
    fn set_origins(&mut self, range: Range<usize>, origin: Option<Origin>) {
        if origin.is_some() {
            self.origins.resize(self.bytes.len(), None);
        }
        if let Some(origins) = self.origins.get_mut(range) {
            origins.fill(origin);
        }
    }
}

/// All objects of a run. The lower half of the address space holds symbols and the heap, the upper the stack.
#[derive(Clone, Debug)]
pub struct Memory {
    /// By rising address. A freed object keeps its place.
    lasting: Vec<Object>,
    /// By rising address.
    stack: Vec<Object>,
    serial: u32,
    available: u64,
    pointer_bits: u32,
    big_endian: bool,
}

impl Memory {
    pub(crate) fn new(globals: &Globals, limit: u64) -> Self {
        Self {
            lasting: Vec::new(),
            stack: Vec::new(),
            serial: 0,
            available: limit,
            pointer_bits: globals.pointer_bits().clamp(8, 64),
            big_endian: globals.is_big_endian(),
        }
    }

    /// The number of bytes in a pointer.
    pub fn pointer_size(&self) -> u32 {
        self.pointer_bits.div_ceil(8)
    }

    /// A new heap object whose bytes are undef.
    ///
    /// # Errors
    /// At the memory limit.
    pub fn allocate(&mut self, size: u64, align: u64) -> Result<Datum, Stop> {
        self.create(Kind::Heap, size, align)
    }

    pub(crate) fn create(&mut self, kind: Kind, size: u64, align: u64) -> Result<Datum, Stop> {
        let half = 1 << (self.pointer_bits - 1);
        // Stack addresses stay clear of the top, so that adding a small offset does not wrap.
        let (objects, room) = match kind {
            Kind::Stack => (&mut self.stack, half..half + half / 2),
            _ => (&mut self.lasting, (half / 8).min(1 << 16)..half),
        };
        // The gap keeps a pointer past one object out of the next.
        let free = objects.last().map_or(room.start, |last| last.base + last.size + 1);
        let base = free.checked_next_multiple_of(align.max(1));
        let base = base.filter(|base| base.checked_add(size).is_some_and(|end| end < room.end));
        let (Some(base), Some(left)) = (base, self.available.checked_sub(size.saturating_add(OVERHEAD)))
        else {
            return Err(Stop::MemoryLimit);
        };
        self.available = left;
        self.serial = self.serial.wrapping_add(1).max(1);
        let serial = if kind == Kind::Stack { self.serial } else { 0 };
        let bytes = vec![Byte { value: 0, state: State::Undef }; size as usize];
        let origin = Some(Origin { index: objects.len() as u32, serial });
        objects.push(Object { base, size, kind, serial, alive: true, bytes, origins: Vec::new() });
        Ok(Datum { origin, ..Datum::new(base.into()) })
    }

    /// Frees a heap object.
    ///
    /// # Errors
    /// If `pointer` is not the start of a live one.
    pub fn free(&mut self, pointer: Datum) -> Result<(), Stop> {
        let address = pointer.required()?;
        let object = (self.origin_of(pointer).and_then(|origin| self.object_mut(origin)))
            .filter(|object| object.kind == Kind::Heap && object.alive && u128::from(object.base) == address)
            .ok_or(Undefined::BadFree)?;
        (object.alive, object.bytes, object.origins) = (false, Vec::new(), Vec::new());
        self.available += object.size;
        Ok(())
    }

    /// Takes `bytes` from the limit, or gives them back if negative.
    pub(crate) fn charge(&mut self, bytes: i64) -> Result<(), Stop> {
        self.available = self.available.checked_add_signed(-bytes).ok_or(Stop::MemoryLimit)?;
        Ok(())
    }

    pub(crate) fn stack_height(&self) -> usize {
        self.stack.len()
    }

    pub(crate) fn pop_stack(&mut self, height: usize) {
        let popped = self.stack.drain(height.min(self.stack.len())..);
        self.available += popped.map(|object| object.size + OVERHEAD).sum::<u64>();
    }

    /// Starts or ends the lifetime of a stack object. Its contents become undef or poison: a dead one can
    /// still be read, so that a load from it may be speculated.
    pub(crate) fn set_alive(&mut self, pointer: Datum, alive: bool) {
        if let Some(object) = pointer.origin.filter(|o| o.is_on_stack()).and_then(|o| self.object_mut(o)) {
            object.alive = alive;
            object.bytes.fill(Byte { value: 0, state: if alive { State::Undef } else { State::Poison } });
            object.origins.clear();
        }
    }

    pub(crate) fn make_constant(&mut self, pointer: Datum) {
        if let Some(object) = pointer.origin.and_then(|origin| self.object_mut(origin)) {
            object.kind = Kind::Constant;
        }
    }

    fn object(&self, origin: Origin) -> Option<&Object> {
        let objects = if origin.is_on_stack() { &self.stack } else { &self.lasting };
        objects.get(origin.index as usize).filter(|object| object.serial == origin.serial)
    }

    fn object_mut(&mut self, origin: Origin) -> Option<&mut Object> {
        let objects = if origin.is_on_stack() { &mut self.stack } else { &mut self.lasting };
        objects.get_mut(origin.index as usize).filter(|object| object.serial == origin.serial)
    }

    /// The object that `pointer` belongs to, or else the last one that starts at or below its address.
    pub(crate) fn origin_of(&self, pointer: Datum) -> Option<Origin> {
        pointer.origin.or_else(|| {
            let objects =
                if pointer.bits >> (self.pointer_bits - 1) == 0 { &self.lasting } else { &self.stack };
            let index =
                objects.partition_point(|object| u128::from(object.base) <= pointer.bits).checked_sub(1)?;
            Some(Origin { index: index as u32, serial: objects[index].serial })
        })
    }

    /// `pointer` moved by some bytes, with wrapping.
    pub fn offset(&self, pointer: Datum, bytes: i64) -> Datum {
        pointer.with_bits(Int::new(self.pointer_bits, pointer.bits.wrapping_add(bytes as u128)).unsigned())
    }

    /// Whether `pointer` may lie in its object or just past it.
    pub(crate) fn is_in_bounds(&self, pointer: Datum) -> bool {
        let object = pointer.origin.and_then(|origin| self.object(origin));
        object.filter(|object| object.kind != Kind::Foreign).map_or(pointer.bits != 0, |object| {
            pointer.bits.wrapping_sub(object.base.into()) <= object.size.into()
        })
    }

    /// The number of bytes from `pointer` to the end of its object, if that is alive.
    pub fn extent(&self, pointer: Datum) -> Option<u64> {
        let (_, object, range) = self.locate(pointer, 0).ok()?;
        object.alive.then_some(object.size - range.start as u64)
    }

    fn locate(&self, pointer: Datum, size: u64) -> Result<(Origin, &Object, Range<usize>), Stop> {
        let address = pointer.required()? as u64;
        let origin = self.origin_of(pointer).ok_or(Undefined::OutOfBounds)?;
        let object = self
            .object(origin)
            .filter(|object| object.alive || origin.is_on_stack())
            .ok_or(Undefined::Dead)?;
        let start = address.wrapping_sub(object.base);
        match start.checked_add(size) {
            Some(end) if end <= object.size => Ok((origin, object, start as usize..end as usize)),
            _ if object.kind == Kind::Foreign => Err(Stop::unknown_value()),
            _ => Err(Undefined::OutOfBounds.into()),
        }
    }

    fn locate_mut(&mut self, pointer: Datum, size: u64) -> Result<(&mut Object, Range<usize>), Stop> {
        let (origin, object, range) = self.locate(pointer, size)?;
        if !object.alive {
            return Err(Undefined::Dead.into());
        }
        let object = self.object_mut(origin).filter(|object| object.kind != Kind::Constant);
        Ok((object.ok_or(Undefined::ReadOnly)?, range))
    }

    pub(crate) fn bytes(&self, pointer: Datum, size: u64) -> Result<&[Byte], Stop> {
        self.locate(pointer, size).map(|(_, object, range)| &object.bytes[range])
    }

    /// Reads a value of up to 16 bytes. It is undef only if all its bytes are; otherwise those read as zero.
    ///
    /// # Errors
    /// If the bytes are not all in the pointer's live object.
    pub fn load(&self, pointer: Datum, size: u32) -> Result<Datum, Stop> {
        let (_, object, range) = self.locate(pointer, scalar_size(size)?)?;
        let bytes = &object.bytes[range.clone()];
        let state = bytes.iter().map(|byte| byte.state).max().unwrap_or(State::Defined);
        if state != State::Defined {
            return Ok(Datum::of_state(state));
        }
        let append = |bits: u128, byte: &Byte| bits << 8 | u128::from(byte.value);
        let bits = if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
        let origin = match object.origins.get(range) {
            Some([first, rest @ ..]) if rest.iter().all(|origin| origin == first) => *first,
            _ => None,
        };
        Ok(Datum { bits, state, origin })
    }

    /// Writes a value of up to 16 bytes.
    ///
    /// # Errors
    /// As for [`load`](Self::load), and if the object is a constant.
    pub fn store(&mut self, pointer: Datum, size: u32, datum: Datum) -> Result<(), Stop> {
        let big_endian = self.big_endian;
        let (object, range) = self.locate_mut(pointer, scalar_size(size)?)?;
        let bytes = &mut object.bytes[range.clone()];
        for (byte, value) in bytes.iter_mut().zip(datum.bits.to_le_bytes()) {
            *byte = Byte { value, state: datum.state };
        }
        if big_endian {
            bytes.reverse();
        }
        object.set_origins(range, datum.origin);
        Ok(())
    }

    /// Writes these bytes.
    ///
    /// # Errors
    /// As for [`store`](Self::store).
    pub fn write(&mut self, pointer: Datum, values: &[u8]) -> Result<(), Stop> {
        let (object, range) = self.locate_mut(pointer, values.len() as u64)?;
        for (byte, &value) in object.bytes[range.clone()].iter_mut().zip(values) {
            *byte = Byte { value, state: State::Defined };
        }
        object.set_origins(range, None);
        Ok(())
    }

    /// Writes `size` copies of the low byte of `datum`.
    ///
    /// # Errors
    /// As for [`store`](Self::store), unless `size` is 0.
    pub fn fill(&mut self, pointer: Datum, datum: Datum, size: u64) -> Result<(), Stop> {
        if size > 0 {
            let (object, range) = self.locate_mut(pointer, size)?;
            object.bytes[range.clone()].fill(Byte { value: datum.bits as u8, state: datum.state });
            object.set_origins(range, None);
        }
        Ok(())
    }

    /// Copies bytes with their state and provenance. The ranges may overlap.
    ///
    /// # Errors
    /// As for [`store`](Self::store), unless `size` is 0.
    pub fn copy(&mut self, to: Datum, from: Datum, size: u64) -> Result<(), Stop> {
        if size == 0 {
            return Ok(());
        }
        let (_, source, range) = self.locate(from, size)?;
        let (bytes, origins) =
            (source.bytes[range.clone()].to_vec(), source.origins.get(range).map(<[_]>::to_vec));
        let (target, range) = self.locate_mut(to, size)?;
        target.bytes[range.clone()].copy_from_slice(&bytes);
        match origins {
            Some(origins) => {
                target.origins.resize(target.bytes.len(), None);
                target.origins[range].copy_from_slice(&origins);
            }
            None => target.set_origins(range, None),
        }
        Ok(())
    }
}

fn scalar_size(size: u32) -> Result<u64, Stop> {
    if size <= 16 { Ok(size.into()) } else { Err(Stop::Unsupported(format!("a value of {size} bytes"))) }
}
