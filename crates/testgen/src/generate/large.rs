//! Dense nests that are large enough to fill several of the tiles that the scheduler chooses by itself.

use crate::dice::Dice;
use std::fmt::Write;

/// The most instructions that one call runs.
pub(crate) const STEPS: u64 = 10_000_000;
/// The trips of the loops, in any order. The product of two of them is at most the length of an array.
const SIZES: [&[i128]; 5] = [&[250, 250], &[1100, 55], &[53, 53, 53], &[530, 17, 19], &[140, 130, 9]];
const LENGTH: usize = 62_500;

/// The text of a module, and the arguments of its only call.
pub(super) fn program(dice: &mut Dice<'_>) -> (String, Vec<Vec<String>>) {
    let mut sizes: Vec<i128> = dice.pick(&SIZES).iter().map(|size| size - dice.between(0..=2)).collect();
    let depth = sizes.len();
    sizes.rotate_left(dice.below(depth));
    let (element, bytes, real) =
        dice.pick(&[("f64", 8, "f"), ("i32", 4, ""), ("f32", 4, "f"), ("i64", 8, "")]);
    let promise = if dice.flip() { " [noalias]" } else { "" };
    let mut params = ["c", "a", "b"].map(|array| format!("%{array}: ptr{promise}")).to_vec();
    params.extend((0..depth).map(|at| format!("%n{at}: i64")));

    let mut text = format!("fn @main({}) {{\n", params.join(", "));
    let mut line = |line: String| _ = writeln!(text, "{line}");
    for at in 0..depth {
        line(format!("%any{at} = icmp sgt %n{at}, 0\nbr %any{at}, enter{at}, done\nenter{at}:"));
    }
    (0..depth).for_each(|at| line(format!("jump head{at}(0)\nhead{at}(%i{at}: i64):")));
    for array in ["c", "a", "b"] {
        let row = dice.below(depth);
        let column = (row + 1 + dice.below(depth - 1)) % depth;
        line(format!(
            "%{array}.row = mul nsw %i{row}, %n{column}\n%{array}.index = add nsw %{array}.row, %i{column}"
        ));
        line(format!(
            "%{array}.bytes = mul nsw %{array}.index, {bytes}\n%{array}.at = ptradd inbounds %{array}, %{array}.bytes"
        ));
        line(format!("%{array}.old: {element} = load %{array}.at"));
    }
    // A difference does not commute, so an update that is out of order shows.
    let operands = dice.pick(&["%product, %c.old", "%c.old, %product"]);
    line(format!("%product = {real}mul %a.old, %b.old\n%new = {real}sub {operands}\nstore %c.at, %new"));
    for at in (0..depth).rev() {
        line(format!("%next{at} = add nsw %i{at}, 1\n%more{at} = icmp slt %next{at}, %n{at}"));
        line(format!("br %more{at}, head{at}(%next{at}), after{at}\nafter{at}:"));
    }
    line("jump done\ndone:\nret\n}".to_owned());
    let arrays = std::iter::repeat_n(format!("[{element} x {LENGTH}]"), 3);
    (text, vec![arrays.chain(sizes.iter().map(i128::to_string)).collect()])
}
