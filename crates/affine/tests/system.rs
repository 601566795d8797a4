//! Emptiness, projection and bounds against the enumeration of all points.

use loopwright_affine::{OutOfBudget, System};
use quickcheck::Gen;
use std::collections::BTreeSet;

/// Each variable lies from `-REACH` to `REACH`.
const REACH: i128 = 4;

struct Constraint {
    terms: Vec<(usize, i128)>,
    constant: i128,
    is_equality: bool,
}

/// A random system, and all its solutions.
fn random_system(seed: u64, steepest: i128) -> (System, usize, Vec<Vec<i128>>) {
    let mut random = Gen::from_size_and_seed(1, seed);
    let mut pick = |low: i128, high: i128| *random.choose(&Vec::from_iter(low..=high)).unwrap();
    let variables = pick(2, 4) as usize;
    let mut constraints = Vec::new();
    for _ in 0..pick(1, 5) {
        let terms = (0..variables).map(|variable| (variable, pick(-steepest, steepest))).collect();
        constraints.push(Constraint { terms, constant: pick(-9, 12), is_equality: pick(0, 4) == 0 });
    }
    for (variable, sign) in (0..variables).flat_map(|variable| [(variable, 1), (variable, -1)]) {
        constraints.push(Constraint { terms: vec![(variable, sign)], constant: REACH, is_equality: false });
    }

    let mut system = System::default();
    for Constraint { terms, constant, is_equality } in &constraints {
        if *is_equality {
            system.add_equality(terms, *constant)
        } else {
            system.add_inequality(terms, *constant)
        }
    }
    let side = 2 * REACH + 1;
    let point = |code: i128| (0..variables as u32).map(|at| code / side.pow(at) % side - REACH).collect();
    let is_solution = |point: &Vec<i128>| {
        constraints.iter().all(|Constraint { terms, constant, is_equality }| {
            let sum =
                constant + terms.iter().map(|&(variable, factor)| factor * point[variable]).sum::<i128>();
            sum == 0 || sum > 0 && !is_equality
        })
    };
    (system, variables, (0..side.pow(variables as u32)).map(point).filter(is_solution).collect())
}

/// Runs `check` on many systems. Few may run out of budget, and both empty and other ones must be common.
fn for_random_systems(
    count: u64,
    check: impl Fn(&System, usize, &[Vec<i128>], u64) -> Result<(), OutOfBudget>,
) {
    let (mut empty, mut unanswered) = (0, 0);
    for seed in 0..count {
        let (system, variables, solutions) = random_system(seed, [1, 3, 7][seed as usize % 3]);
        empty += u64::from(solutions.is_empty());
        unanswered += u64::from(check(&system, variables, &solutions, seed).is_err());
    }
    assert!((count / 10..count * 9 / 10).contains(&empty), "{empty} are empty");
    assert!(unanswered < count / 50, "{unanswered} ran out of budget");
}

#[test]
fn emptiness_agrees_with_enumeration() {
    for_random_systems(3000, |system, _, solutions, seed| {
        assert_eq!(system.is_empty()?, solutions.is_empty(), "seed {seed}");
        Ok(())
    });
}

#[test]
fn bounds_agree_with_enumeration() {
    for_random_systems(1500, |system, variables, solutions, seed| {
        let variable = seed as usize % variables;
        let values = || solutions.iter().map(|point| point[variable]);
        let expected = (!solutions.is_empty()).then(|| (values().min(), values().max()));
        assert_eq!(system.bounds(variable)?, expected, "seed {seed}");
        Ok(())
    });
}

#[test]
fn projection_agrees_with_enumeration() {
    for_random_systems(300, |system, _, solutions, seed| {
        let expected: BTreeSet<_> = solutions.iter().map(|point| (point[0], point[1])).collect();
        let projection = system.project(&[0, 1])?;
        let around = || -REACH - 1..=REACH + 1;
        for (x, y) in around().flat_map(|x| around().map(move |y| (x, y))) {
            let mut point = projection.clone();
            point.add_equality(&[(0, 1)], -x);
            point.add_equality(&[(1, 1)], -y);
            assert_eq!(!point.is_empty()?, expected.contains(&(x, y)), "seed {seed} at {x}, {y}");
        }
        Ok(())
    });
}

#[test]
fn a_triangle_projects_to_plain_inequalities() {
    // 0 <= j < i < n
    let (n, i, j) = (0, 1, 2);
    let mut triangle = System::default();
    triangle.add_inequality(&[(j, 1)], 0);
    triangle.add_inequality(&[(i, 1), (j, -1)], -1);
    triangle.add_inequality(&[(n, 1), (i, -1)], -1);
    let sizes = triangle.project(&[n]).unwrap();
    assert!(sizes.mentions(n) && !sizes.mentions(i) && !sizes.mentions(j));
    assert_eq!(sizes.bounds(n), Ok(Some((Some(2), None))));
}

#[test]
fn a_region_with_rational_points_only_is_empty() {
    // 27 <= 11x + 13y <= 45 and -10 <= 7x - 9y <= 4
    let mut system = System::default();
    for (x, y, constant) in [(11, 13, -27), (-11, -13, 45), (7, -9, 10), (-7, 9, 4)] {
        system.add_inequality(&[(0, x), (1, y)], constant);
    }
    assert_eq!(system.is_empty(), Ok(true));
}

#[test]
fn huge_numbers_run_out_of_budget() {
    let mut system = System::default();
    system.add_inequality(&[(0, i128::MIN), (1, i128::MAX)], i128::MIN);
    assert_eq!(system.is_empty(), Err(OutOfBudget));
}
