//! Three distances between each two of 60 strings.

fn main() {
    let text = String::from_utf8(ecosystem::text(60 * 40)).expect("it is ASCII");
    let lines: Vec<&str> = (0..60).map(|line| &text[40 * line..][..40]).collect();
    let distances =
        |a, b| (strsim::levenshtein(a, b), strsim::osa_distance(a, b), strsim::jaro(a, b).to_bits());
    ecosystem::time(|| lines.iter().flat_map(|a| lines.iter().map(|b| distances(a, b))).collect::<Vec<_>>());
}
