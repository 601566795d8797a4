//! Prints one generated program, and checks the unroller on two hundred.

use loopwright_testgen::{Case, Property, Tally, bytes_from_seed};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("{}", Case::with_passes(&bytes_from_seed(0), "unroll")?);
    let mut tally = Tally::default();
    for seed in 0..200 {
        let case = Case::with_passes(&bytes_from_seed(seed), "unroll")?;
        if Property::Passes.check(&case, &mut tally).is_err() {
            return Err(Property::Passes.shrink(&case).unwrap_or_default().into());
        }
    }
    println!("{tally:#}");
    Ok(())
}
