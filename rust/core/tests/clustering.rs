//! The clustering kernels, against plain loops and at every vector width.

use cytosift_core::clustering::adaptive::fit;
use cytosift_core::clustering::optics::optics;
use cytosift_core::clustering::subsample::Events;
use cytosift_core::clustering::tree::{Neighbor, Tree};
use cytosift_core::context::Context;
use cytosift_core::error::Error;
use cytosift_core::matrix::Matrix;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// Whole numbers, so that distances are exact and tie constantly.
fn lattice(seed: u64, rows: usize, columns: usize) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let value = |i: usize| (rng.random_range(0..12) + 40 * (i / columns % 3)) as f32;
    (0..rows * columns).map(value).collect()
}

/// Three clouds, of the rows 0, 1 and 2 modulo 3.
fn clouds(rows: usize, columns: usize) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let value = |i: usize| {
        let noise: f32 = (0..3).map(|_| rng.random_range(-0.5..0.5)).sum();
        5.0 * ((i / columns + i % columns) % 3) as f32 + noise
    };
    (0..rows * columns).map(value).collect()
}

fn by_distance(points: Matrix, query: &[f32]) -> Vec<Neighbor> {
    let squared = |row: &[f32]| row.iter().zip(query).map(|(a, b)| (a - b) * (a - b)).sum();
    let mut all: Vec<_> =
        points.rows().enumerate().map(|(i, row)| Neighbor::new(squared(row), i)).collect();
    all.sort();
    all
}

/// The order and the reachabilities, by scanning every point at every step.
fn plain_optics(points: Matrix, weights: &[i64], min_pts: i64) -> (Vec<usize>, Vec<f32>) {
    let mut reach = vec![f32::INFINITY; points.len()];
    let (mut order, mut done) = (Vec::new(), vec![false; points.len()]);
    while let Some(next) =
        (0..done.len()).filter(|&i| !done[i]).min_by(|&a, &b| reach[a].total_cmp(&reach[b]))
    {
        order.push(next);
        done[next] = true;
        let near = by_distance(points, points.row(next));
        let mut held = 0;
        let enough = near.iter().find(|other| {
            held += weights[other.index()];
            held >= min_pts
        });
        let core = enough.map_or(f32::INFINITY, |other| other.squared());
        for other in near.iter().filter(|other| !done[other.index()]) {
            reach[other.index()] = reach[other.index()].min(other.squared().max(core).sqrt());
        }
    }
    (order, reach)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn the_tree_finds_the_nearest_points(seed: u64, rows in 1..600_usize, columns in 1..7_usize) {
        let (values, queries) = (lattice(seed, rows, columns), lattice(!seed, 20, columns));
        let (points, queries) = (Matrix::new(&values, columns)?, Matrix::new(&queries, columns)?);
        let count = rows.min(9);
        let expected: Vec<_> = queries.rows().flat_map(|q| by_distance(points, q).into_iter().take(count)).collect();
        for context in Context::every_level() {
            prop_assert_eq!(&Tree::new(points).nearest(&context, queries, count)?, &expected);
        }
    }

    #[test]
    fn the_ordering_is_that_of_a_plain_scan(
        seed: u64, rows in prop_oneof![1..40_usize, 1000..1200_usize], columns in 1..5_usize,
        min_pts in 1..30_usize, heaviest in 1..4_i64,
    ) {
        let values = lattice(seed, rows, columns);
        let points = Matrix::new(&values, columns)?;
        let weights: Vec<i64> = (0..rows as i64).map(|row| 1 + row % heaviest).collect();
        let expected = plain_optics(points, &weights, min_pts as i64);
        for context in Context::every_level() {
            let found = optics(&context, points, &weights, min_pts)?;
            prop_assert_eq!(&(found.order, found.reachability), &expected);
        }
    }
}

#[test]
fn every_width_finds_three_clouds_and_places_them_again() -> Result<(), Error> {
    for (rows, columns) in [(900, 2), (3001, 27), (35_000, 3)] {
        let values = clouds(rows, columns);
        let events = Matrix::new(&values, columns)?;
        for context in Context::every_level() {
            let found = fit(&context, Events::new(events, None)?, None, None, 0)?;
            let first = &found.labels[..3];
            assert!(first.contains(&0) && first.contains(&1) && first.contains(&2));
            assert!(found.labels.iter().eq(first.iter().cycle().take(rows)));
            let mut again = vec![0; rows];
            found.model.label(&context, events, &mut again)?;
            assert_eq!(again, found.labels);
        }
    }
    Ok(())
}

#[test]
fn cancelled_kernels_stop() -> Result<(), Error> {
    let (values, context) = (clouds(100, 2), Context::default());
    let events = Matrix::new(&values, 2)?;
    context.cancel();
    assert_eq!(
        fit(&context, Events::new(events, None)?, None, None, 0).err(),
        Some(Error::Cancelled)
    );
    assert_eq!(optics(&context, events, &[1; 100], 5), Err(Error::Cancelled));
    Ok(())
}
