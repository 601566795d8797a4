//! C's format strings.

use super::string;
use crate::{Datum, Memory, Stop, Undefined};
use loopwright_ir::Int;

/// The greatest width or precision, which is also the most that Rust's formatting takes.
const MAX_FIELD: usize = 60_000;

/// One conversion, such as `%-8.3lx`.
struct Conversion<'a> {
    flags: &'a [u8],
    width: usize,
    left_aligned: bool,
    precision: Option<usize>,
    /// The width of an integer argument.
    bits: u32,
    letter: u8,
}

pub(super) fn format(memory: &Memory, format: Datum, args: &[Datum]) -> Result<Vec<u8>, Stop> {
    let format = string(memory, format, u64::MAX)?;
    let mut args = args.iter();
    let mut next_arg = || args.next().copied().ok_or(Stop::from(Undefined::BadCall));
    let (mut rest, mut out) = (&format[..], Vec::new());
    loop {
        out.extend_from_slice(take_while(&mut rest, |byte| byte != b'%'));
        if rest.split_off_first().is_none() {
            return Ok(out);
        }
        match Conversion::parse(&mut rest, 8 * memory.pointer_size(), &mut next_arg)? {
            Conversion { letter: b'%', .. } => out.push(b'%'),
            conversion => conversion.write(memory, next_arg()?, &mut out)?,
        }
    }
}

fn take_while<'a>(rest: &mut &'a [u8], accept: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|&&byte| accept(byte)).count());
    taken
}

impl<'a> Conversion<'a> {
    fn parse(
        rest: &mut &'a [u8],
        long_bits: u32,
        next_arg: &mut impl FnMut() -> Result<Datum, Stop>,
    ) -> Result<Self, Stop> {
        let mut field =
            |rest: &mut &'a [u8]| match take_while(rest, |byte| byte == b'*' || byte.is_ascii_digit()) {
                b"*" => Ok(next_arg()?.required()? as i32),
                digits => Ok::<_, Stop>(super::leading_number(digits) as i32),
            };
        let flags = take_while(rest, |byte| b"-+ #0".contains(&byte));
        let width = field(rest)?;
        let has_precision = !take_while(rest, |byte| byte == b'.').is_empty();
        let precision = if has_precision { usize::try_from(field(rest)?).ok() } else { None };
        let bits = match take_while(rest, |byte| b"hljzt".contains(&byte)) {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            b"ll" | b"j" => 64,
            _ => long_bits,
        };
        let (left_aligned, width) = (width < 0 || flags.contains(&b'-'), width.unsigned_abs() as usize);
        if width.max(precision.unwrap_or(0)) > MAX_FIELD {
            return Err(Stop::Unsupported("a format with so wide a field".to_owned()));
        }
        let letter = rest.split_off_first().copied().unwrap_or(b'%');
        Ok(Self { flags, width, left_aligned, precision, bits, letter })
    }

    fn write(&self, memory: &Memory, arg: Datum, out: &mut Vec<u8>) -> Result<(), Stop> {
        let bits = arg.required()?;
        let (int, float) = (Int::new(self.bits, bits), f64::from_bits(bits as u64));
        let (unsigned, digits) = (int.unsigned(), self.precision.unwrap_or(1));
        let integer = |text: String| {
            let text = if unsigned == 0 { "" } else { &text };
            format!("{text:0>digits$}").into_bytes()
        };
        let radix_mark = |mark| if self.flags.contains(&b'#') && unsigned != 0 { mark } else { "" };
        let (prefix, mut body, takes_zeros) = match self.letter.to_ascii_lowercase() {
            b'd' | b'i' => (
                self.sign(int.is_negative()),
                integer(int.signed().unsigned_abs().to_string()),
                self.precision.is_none(),
            ),
            b'u' => ("", integer(unsigned.to_string()), self.precision.is_none()),
            b'o' => (radix_mark("0"), integer(format!("{unsigned:o}")), self.precision.is_none()),
            b'x' => {
                let mark = radix_mark(if self.letter == b'X' { "0X" } else { "0x" });
                (mark, integer(format!("{unsigned:x}")), self.precision.is_none())
            }
            b'p' => ("0x", format!("{bits:x}").into_bytes(), false),
            b'c' => ("", vec![bits as u8], false),
            b's' => ("", string(memory, arg, self.precision.map_or(u64::MAX, |most| most as u64))?, false),
            b'e' | b'f' | b'g' => {
                (self.sign(float.is_sign_negative()), self.float(float.abs()).into_bytes(), float.is_finite())
            }
            other => return Err(Stop::Unsupported(format!("the format %{}", other.escape_ascii()))),
        };
        if self.letter.is_ascii_uppercase() {
            body.make_ascii_uppercase();
        }
        let gap = self.width.saturating_sub(prefix.len() + body.len());
        let (prefix, spaces) = (prefix.as_bytes(), vec![b' '; gap]);
        out.extend(if self.left_aligned {
            [prefix, &body, &spaces].concat()
        } else if takes_zeros && self.flags.contains(&b'0') {
            [prefix, &vec![b'0'; gap], &body].concat()
        } else {
            [&spaces, prefix, &body].concat()
        });
        Ok(())
    }

    fn sign(&self, negative: bool) -> &'static str {
        let asked = ["+", " "].into_iter().find(|sign| self.flags.contains(&sign.as_bytes()[0]));
        if negative { "-" } else { asked.unwrap_or("") }
    }

    fn float(&self, magnitude: f64) -> String {
        if !magnitude.is_finite() {
            return if magnitude.is_nan() { "nan" } else { "inf" }.to_owned();
        }
        let precision = self.precision.unwrap_or(6);
        let scientific = |decimals: usize| {
            let text = format!("{magnitude:.decimals$e}");
            let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            (mantissa.to_owned(), exponent.parse::<isize>().unwrap_or(0))
        };
        let trimmed = |digits: String| {
            let keeps_zeros = self.flags.contains(&b'#') || !digits.contains('.');
            if keeps_zeros { digits } else { digits.trim_end_matches('0').trim_end_matches('.').to_owned() }
        };
        match self.letter.to_ascii_lowercase() {
            b'f' => format!("{magnitude:.precision$}"),
            b'e' => {
                let (mantissa, exponent) = scientific(precision);
                format!("{mantissa}e{exponent:+03}")
            }
            _ => {
                let decimals = precision.saturating_sub(1);
                let (mantissa, exponent) = scientific(decimals);
                match decimals.checked_add_signed(-exponent).filter(|_| exponent >= -4) {
                    Some(decimals) => trimmed(format!("{magnitude:.decimals$}")),
                    None => format!("{}e{exponent:+03}", trimmed(mantissa)),
                }
            }
        }
    }
}
