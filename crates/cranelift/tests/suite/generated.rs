//! Generated loop programs: machine code against the interpreter. `SEEDS=100..2000` runs other ones.

use loopwright_testgen::{Case, bytes_from_seed, check_native};

#[test]
fn machine_code_does_what_the_interpreter_does() {
    let range = std::env::var("SEEDS").unwrap_or("0..16".to_owned());
    let (first, end) = range.split_once("..").expect("a range");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let mut compared = 0;
    for seed in seeds.clone() {
        let bytes = bytes_from_seed(seed);
        let case =
            if seed % 2 == 0 { Case::generate(&bytes) } else { Case::with_passes(&bytes, "-O3").unwrap() };
        compared += check_native(&case).unwrap_or_else(|failure| panic!("{case}\nseed {seed}: {failure}"));
    }
    println!("{compared} runs were compared");
    assert!(compared > 2 * seeds.count(), "only {compared} runs were compared");
}
