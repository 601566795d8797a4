//! Transforms of a power of two, a product of small primes and a prime, without the hand-written vector code.

use rustfft::FftPlannerScalar;
use rustfft::num_complex::Complex;

fn main() {
    let signal: Vec<Complex<f32>> =
        ecosystem::noise(1 << 18).into_iter().map(|byte| f32::from(byte).into()).collect();
    let mut planner = FftPlannerScalar::new();
    let plans = [4096, 3000, 1009].map(|length| planner.plan_fft_forward(length));
    ecosystem::time(|| {
        plans.each_ref().map(|plan| {
            let mut buffer = signal[..signal.len() / plan.len() * plan.len()].to_vec();
            plan.process(&mut buffer);
            buffer.iter().fold(0, |hash, number| hash ^ number.re.to_bits() ^ number.im.to_bits())
        })
    });
}
