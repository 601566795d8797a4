//! The names of functions, as their authors wrote them.

use cpp_demangle::DemangleOptions;

/// The path of a Rust or C++ function, without its hash or its parameters. Any other name is its own.
pub fn readable(symbol: &str) -> String {
    // Rust's legacy mangling is also valid for C++, and differs by the hash at its end.
    if let Ok(rust) = rustc_demangle::try_demangle(symbol)
        && (symbol.starts_with("_R") || symbol.contains("17h"))
    {
        return format!("{rust:#}");
    }
    let bare = DemangleOptions::new().no_params().no_return_type();
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    cpp.and_then(|cpp| cpp.demangle_with_options(&bare).ok()).unwrap_or_else(|| symbol.to_owned())
}

/// The path without generic arguments. `<grid::Matrix<T> as Index<usize>>::index` is `grid::Matrix::index`.
pub fn plain_path(symbol: &str) -> String {
    let readable = readable(symbol);
    if readable == symbol { readable } else { without_arguments(&readable) }
}

/// The plain path for a name in debug information, which is a symbol or else a name with its generic arguments.
pub fn plain_debug_name(name: &str) -> String {
    if name.ends_with('>') && !name.starts_with(['<', '_']) && !name.contains("operator") {
        without_arguments(name)
    } else {
        plain_path(name)
    }
}

fn without_arguments(readable: &str) -> String {
    let (mut path, mut depth) = (String::new(), 0_usize);
    for c in readable.strip_prefix('<').unwrap_or(readable).chars() {
        match c {
            '<' if !path.ends_with("operator") => depth += 1,
            '>' if !path.ends_with("operator") => depth = depth.saturating_sub(1),
            _ if depth == 0 => path.push(c),
            _ => {}
        }
    }
    let path = match (path.split_once(" as "), path.rsplit_once("::")) {
        (Some((owner, _)), Some((_, method))) => format!("{owner}::{method}"),
        _ => path,
    };
    path.split("::").filter(|part| !part.is_empty()).collect::<Vec<_>>().join("::")
}

/// Whether `name` is this path or its end, or the function is a closure in one of that name.
pub fn is_named(path: &str, name: &str) -> bool {
    let outside_closures = path.split("::{").next().unwrap_or(path);
    outside_closures.strip_suffix(name).is_some_and(|before| before.is_empty() || before.ends_with("::"))
}

/// Whether the user means the function with this symbol: by the symbol, or by its readable name or the end of that.
pub fn answers_to(symbol: &str, name: &str) -> bool {
    [name, name.trim_start_matches(['@', '%'])].contains(&symbol)
        || is_named(&plain_path(symbol), name)
        || readable(symbol) == name
}

/// `text` with a plain path for each mangled name in it.
pub fn readable_in(text: &str) -> String {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "_$.".contains(c);
    let pieces = text.split_inclusive(|c| !is_part(c)).map(|piece| {
        let word = piece.trim_end_matches(|c| !is_part(c));
        if word.starts_with('_') { plain_path(word) + &piece[word.len()..] } else { piece.to_owned() }
    });
    pieces.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_lose_their_hashes_traits_and_arguments() {
        for (symbol, path) in [
            ("i", "i"),
            ("_ZN4grid6totals17h0123456789abcdefE", "grid::totals"),
            ("_RINvCs1234_4grid6totalsdE", "grid::totals"),
            ("_ZN4grid6totalsIdEEvPT_", "grid::totals"),
            (
                "_ZN71_$LT$grid..Matrix$LT$T$GT$$u20$as$u20$core..ops..Index$LT$usize$GT$$GT$5index17h0123456789abcdefE",
                "grid::Matrix::index",
            ),
        ] {
            assert_eq!(plain_path(symbol), path);
        }
    }

    #[test]
    fn names_in_a_sentence_become_readable() {
        assert_eq!(readable_in("inlined _ZN4grid6totalsIdEEvPT_: é _x"), "inlined grid::totals: é _x");
    }

    #[test]
    fn a_name_matches_whole_parts_at_the_end() {
        assert!(is_named("grid::totals", "totals") && is_named("grid::totals::{{closure}}", "grid::totals"));
        assert!(!is_named("grid::subtotals", "totals") && !is_named("grid::totals", "grid"));
    }
}
