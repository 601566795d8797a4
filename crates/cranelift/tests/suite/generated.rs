//! Generated loop programs: machine code against the interpreter. `SEEDS=100..2000` runs other ones, and
//! `PASSES=vectorize` gives them all those passes.

use loopwright_testgen::{Case, Property, Tally, bytes_from_seed};

#[test]
fn machine_code_does_what_the_interpreter_does() {
    let range = std::env::var("SEEDS").unwrap_or("0..16".to_owned());
    let (first, end) = range.split_once("..").expect("a range");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let mut tally = Tally::default();
    for seed in seeds {
        let bytes = bytes_from_seed(seed);
        let passes = std::env::var("PASSES").ok().or((seed % 2 == 1).then(|| "-O3".to_owned()));
        let case = passes
            .map_or_else(|| Case::generate(&bytes), |passes| Case::with_passes(&bytes, &passes).unwrap());
        Property::Native
            .check(&case, &mut tally)
            .unwrap_or_else(|failure| panic!("{case}\nseed {seed}: {failure}"));
    }
    assert!(tally.inconclusive_share() < 0.1, "{tally}");
}
