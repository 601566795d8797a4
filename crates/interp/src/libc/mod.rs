//! A host with enough of the C library for small programs.

mod math;
mod printf;

use crate::{Datum, Host, Memory, Reply, Request, Stop, Undefined};
use loopwright_ir::SymbolData;
use std::io::Write;

const STDOUT: u64 = 1;
const STDERR: u64 = 2;

/// Allocation, the common `mem` and `str` functions, `printf` and its kin, `exit`, `abort`, and the usual
/// mathematical functions under their C and LLVM names. Clocks stand at zero.
#[derive(Debug, Default)]
pub struct Libc<O, E> {
    out: O,
    err: E,
}

impl<O: Write, E: Write> Libc<O, E> {
    /// A library whose standard output and standard error go to these writers.
    pub fn new(out: O, err: E) -> Self {
        Self { out, err }
    }

    fn emit(&mut self, stream: u64, bytes: &[u8]) -> Result<u128, Stop> {
        let written = if stream == STDERR { self.err.write_all(bytes) } else { self.out.write_all(bytes) };
        written.map(|()| bytes.len() as u128).map_err(|error| Stop::Output(error.kind()))
    }

    fn output(&mut self, name: &str, args: &[Datum], memory: &Memory) -> Result<Option<u128>, Stop> {
        Ok(Some(match (name, args) {
            ("printf", [format, rest @ ..]) => self.emit(STDOUT, &printf::format(memory, *format, rest)?)?,
            ("fprintf", &[stream, format, ref rest @ ..]) => {
                self.emit(number(stream)?, &printf::format(memory, format, rest)?)?
            }
            ("puts", &[text]) => {
                self.emit(STDOUT, &string(memory, text, u64::MAX)?)? + self.emit(STDOUT, b"\n")?
            }
            ("fputs", &[text, stream]) => self.emit(number(stream)?, &string(memory, text, u64::MAX)?)?,
            ("putchar", &[byte]) => self.emit(STDOUT, &[number(byte)? as u8]).map(|_| byte.bits)?,
            ("putc" | "fputc", &[byte, stream]) => {
                self.emit(number(stream)?, &[number(byte)? as u8]).map(|_| byte.bits)?
            }
            ("fwrite", &[data, size, count, stream]) => {
                let bytes = read(memory, data, number(size)?.saturating_mul(number(count)?))?;
                self.emit(number(stream)?, &bytes).map(|_| count.bits)?
            }
            ("fflush", [_]) => self.out.flush().map(|()| 0).map_err(|error| Stop::Output(error.kind()))?,
            _ => return Ok(None),
        }))
    }
}

impl<O: Write, E: Write> Host for Libc<O, E> {
    fn call(&mut self, callee: &SymbolData, request: Request<'_>) -> Result<Reply, Stop> {
        let name = callee.name.as_str();
        if let Some(result) = math::call(name, &request) {
            return result.map(Reply::from);
        }
        if let Some(count) = self.output(name, request.args, request.memory)? {
            return Ok(Datum::new(count).into());
        }
        match general(name, request.args, request.memory)? {
            Some(result) => Ok(result.into()),
            None => ().call(callee, request),
        }
    }

    fn variable(&mut self, name: &str) -> Option<u64> {
        [("stdout", STDOUT), ("stderr", STDERR)]
            .into_iter()
            .find_map(|(known, id)| (known == name).then_some(id))
    }
}

fn general(name: &str, args: &[Datum], memory: &mut Memory) -> Result<Option<Datum>, Stop> {
    let zero = Datum::new(0);
    let order = |a: Vec<u8>, b: Vec<u8>| Datum::new(a.cmp(&b) as i128 as u128);
    Ok(Some(match (name, args) {
        ("exit" | "_exit" | "_Exit", &[status]) => return Err(Stop::Exit(number(status)? as i32)),
        ("abort" | "__assert_fail", _) => return Err(Stop::Abort),
        ("malloc", &[size]) => memory.allocate(number(size)?, 16)?,
        ("aligned_alloc", &[align, size]) => memory.allocate(number(size)?, number(align)?.max(16))?,
        ("calloc", &[count, size]) => {
            let size = number(count)?.saturating_mul(number(size)?);
            let pointer = memory.allocate(size, 16)?;
            memory.fill(pointer, zero, size).map(|()| pointer)?
        }
        ("realloc", &[old, size]) => {
            let new = memory.allocate(number(size)?, 16)?;
            if number(old)? != 0 {
                memory.copy(new, old, memory.extent(old).ok_or(Undefined::BadFree)?.min(number(size)?))?;
                memory.free(old)?;
            }
            new
        }
        ("free", &[pointer]) if number(pointer)? == 0 => zero,
        ("free", &[pointer]) => memory.free(pointer).map(|()| zero)?,
        ("memcpy" | "memmove", &[to, from, size]) => memory.copy(to, from, number(size)?).map(|()| to)?,
        ("memset", &[to, byte, size]) => memory.fill(to, byte, number(size)?).map(|()| to)?,
        ("memcmp" | "bcmp", &[a, b, size]) => {
            order(read(memory, a, number(size)?)?, read(memory, b, number(size)?)?)
        }
        ("strcmp", &[a, b]) => order(string(memory, a, u64::MAX)?, string(memory, b, u64::MAX)?),
        ("strncmp", &[a, b, most]) => {
            order(string(memory, a, number(most)?)?, string(memory, b, number(most)?)?)
        }
        ("strlen", &[text]) => Datum::new(string(memory, text, u64::MAX)?.len() as u128),
        ("strcpy", &[to, from]) => {
            memory.copy(to, from, string(memory, from, u64::MAX)?.len() as u64 + 1).map(|()| to)?
        }
        ("atoi" | "atol" | "atoll", &[text]) => Datum::new(leading_number(&string(memory, text, u64::MAX)?)),
        ("clock", []) => zero,
        ("clock_gettime", &[_, time]) => {
            memory.fill(time, zero, 2 * u64::from(memory.pointer_size())).map(|()| zero)?
        }
        _ => return Ok(None),
    }))
}

fn number(datum: Datum) -> Result<u64, Stop> {
    datum.required().map(|bits| bits as u64)
}

fn leading_number(text: &[u8]) -> u128 {
    let (sign, digits) = match text.trim_ascii_start() {
        [b'-', digits @ ..] => (u128::MAX, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let digits = digits.iter().map_while(|&byte| char::from(byte).to_digit(10));
    digits.fold(0u128, |sum, digit| sum.wrapping_mul(10).wrapping_add(digit.into())).wrapping_mul(sign)
}

/// `size` bytes, of which the undef ones, such as padding, read as zero.
fn read(memory: &Memory, pointer: Datum, size: u64) -> Result<Vec<u8>, Stop> {
    let byte = |at: u64| match memory.load(memory.offset(pointer, at as i64), 1)? {
        Datum::UNDEF => Ok(0),
        datum => Ok(number(datum)? as u8),
    };
    (0..size).map(byte).collect()
}

/// The bytes before the first zero, but at most `most`.
fn string(memory: &Memory, pointer: Datum, most: u64) -> Result<Vec<u8>, Stop> {
    let byte = |at: u64| Ok(number(memory.load(memory.offset(pointer, at as i64), 1)?)? as u8);
    (0..most).map(byte).take_while(|byte| *byte != Ok(0)).collect()
}
