//! A product of integer matrices, a stencil, and sums along both axes.

use ndarray::{Array2, Axis, s};

fn main() {
    let numbers = ecosystem::noise(300 * 300).into_iter().map(i64::from).collect();
    let matrix = Array2::from_shape_vec((300, 300), numbers).expect("the sizes agree");
    ecosystem::time(|| {
        let square = matrix.dot(&matrix);
        let slopes =
            &square.slice(s![1.., 1..]) - &square.slice(s![..-1, ..-1]) + matrix.t().slice(s![1.., 1..]);
        slopes.sum_axis(Axis(0)) + slopes.sum_axis(Axis(1))
    });
}
