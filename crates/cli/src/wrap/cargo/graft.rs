//! Puts the functions that we have changed into the module that rustc made.
//!
//! Our step needs a [prepared](super::prepare) module, but LLVM does best on the very code that rustc gave it. Both
//! modules have the same symbols. They number their metadata and attributes differently, so those of the prepared
//! one come along under new numbers.

use std::collections::{HashMap, HashSet};

const COMPILE_UNIT: &str = " = distinct !DICompileUnit(";

/// `original`, with the functions in which `improved` differs from `prepared`. All three are text as LLVM prints it.
/// Returns nothing if the modules do not fit together.
pub fn graft(original: &str, prepared: &str, improved: &str) -> Option<String> {
    let unchanged: HashSet<&str> = items(prepared).filter(|item| item.starts_with("define ")).collect();
    let is_changed = |item: &str| item.starts_with("define ") && !unchanged.contains(item);
    let changed: HashSet<&str> = items(improved).filter(|item| is_changed(item)).filter_map(name).collect();
    let known: HashMap<&str, &str> = items(original).filter_map(|item| Some((name(item)?, item))).collect();

    // The debug information of both belongs to one compile unit.
    let units = |text| items(text).filter_map(compile_unit).collect::<Vec<_>>();
    let unit = match (&units(improved)[..], &units(original)[..]) {
        ([], _) => None,
        (&[from], &[to]) => Some((from, to)),
        _ => return None,
    };
    let renumber = |sigil: char, number: usize| match unit {
        Some((from, to)) if (sigil, number) == ('!', from) => to,
        // No number in a text is as large as its length.
        _ => number + original.len(),
    };

    let is_kept = |item: &&str| name(item).is_none_or(|name| !changed.contains(name));
    let mut text: String = items(original).filter(is_kept).collect();
    for item in items(improved) {
        let is_needed = match name(item).map(|name| known.get(name)) {
            // A type without a name has a number, which may be that of another one here.
            Some(Some(&twin)) if item.starts_with('%') && twin != item => return None,
            Some(twin) => twin.is_none() || is_changed(item),
            None => item.starts_with("attributes #") || node(item).is_some() && compile_unit(item).is_none(),
        };
        if is_needed {
            push_renumbered(&mut text, item, renumber);
        }
    }
    Some(text)
}

/// The lines of a module with their ends. A function's definition counts as one.
fn items(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = if text.starts_with("define ") { "\n}\n" } else { "\n" };
        let (item, rest) = text.split_at(text.find(end).map_or(text.len(), |at| at + end.len()));
        text = rest;
        Some(item).filter(|item| !item.is_empty())
    })
}

/// The symbol, type or comdat that `item` is, with its sigil.
fn name(item: &str) -> Option<&str> {
    let is_function = item.starts_with("define ") || item.starts_with("declare ");
    let rest = if is_function { &item[item.find('@')?..] } else { item };
    let length = match rest.strip_prefix(['@', '%', '$'])?.strip_prefix('"') {
        Some(quoted) => quoted.find('"')? + 3,
        None => rest.find([' ', '('])?,
    };
    Some(&rest[..length])
}

/// The number of the metadata node that `item` is.
fn node(item: &str) -> Option<usize> {
    item.strip_prefix('!')?.split_once(' ')?.0.parse().ok()
}

fn compile_unit(item: &str) -> Option<usize> {
    node(item).filter(|_| item.trim_start_matches(|c| c != ' ').starts_with(COMPILE_UNIT))
}

/// Appends `item` with new numbers after `!` and `#`. No quote is escaped with a backslash, so every second piece
/// between quotes is a string.
fn push_renumbered(text: &mut String, item: &str, renumber: impl Fn(char, usize) -> usize) {
    for (at, piece) in item.split_inclusive('"').enumerate() {
        let mut rest = piece;
        while let Some(sigil) = rest.find(['!', '#']).filter(|_| at % 2 == 0) {
            let (before, after) = rest.split_at(sigil + 1);
            text.push_str(before);
            rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
            if let Ok(number) = after[..after.len() - rest.len()].parse() {
                text.push_str(&renumber(before.as_bytes()[sigil].into(), number).to_string());
            }
        }
        text.push_str(rest);
    }
}

#[cfg(test)]
mod tests {
    use super::graft;

    #[test]
    fn only_changed_functions_replace_their_originals() {
        let module = |first: &str, second: &str, rest: &str| {
            format!(
                "define void @a() #0 {{\n  {first}\n}}\ndefine void @\"b (\"() {{\n  {second}\n}}\n{rest}"
            )
        };
        let unit = " = distinct !DICompileUnit()\n";
        let original = module("raw a", "raw b", &format!("attributes #0 = {{}}\n!3{unit}"));
        let rest = format!("attributes #0 = {{ \"#0\" }}\n!all = !{{!0}}\n!0{unit}!1 = !{{!0}}\n");
        let prepared = module("inlined a", "inlined b", &rest);
        let improved = module("inlined a", "fast b, !dbg !1", &format!("declare void @new()\n{rest}"));

        let (zero, one) = (original.len(), original.len() + 1);
        let expected = format!(
            "define void @a() #0 {{\n  raw a\n}}\nattributes #0 = {{}}\n!3{unit}\
             define void @\"b (\"() {{\n  fast b, !dbg !{one}\n}}\ndeclare void @new()\n\
             attributes #{zero} = {{ \"#0\" }}\n!{one} = !{{!3}}\n"
        );
        assert_eq!(graft(&original, &prepared, &improved), Some(expected));
    }

    #[test]
    fn types_of_one_number_must_agree() {
        assert_eq!(graft("%0 = type { i8 }\n", "", "%0 = type { i16 }\n"), None);
    }
}
