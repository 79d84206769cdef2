//! Downsampling and the published method's kernels, against plain loops in `f64`.

use cytosift_core::context::Context;
use cytosift_core::downsample::downsample;
use cytosift_core::error::Error;
use cytosift_core::matrix::Matrix;
use cytosift_core::paper::cells::Cells;
use cytosift_core::paper::divergence::{Summary, matrix, nearest, own_roots};
use cytosift_core::paper::kde::Kde;
use cytosift_core::paper::prefilter::densest;
use cytosift_core::paper::vote::{Member, vote};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// Three clouds with a few far outliers.
fn clouds(seed: u64, rows: usize, columns: usize) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut values = Vec::new();
    for row in 0..rows {
        let width = if row % 97 == 96 { 30.0 } else { 1.0 };
        for column in 0..columns {
            let noise: f32 = (0..3).map(|_| rng.random_range(-0.5..0.5)).sum();
            values.push(2.0 * ((row + column) % 3) as f32 + width * noise);
        }
    }
    values
}

/// Cells as for a large population. Their bounds are tight, so a wrong one shows.
fn small_cells<'a>(context: &Context, events: Matrix<'a>) -> Cells<'a> {
    let ones = vec![1.0; 20_000];
    let large = Kde::new(Matrix::new(&ones, 1).unwrap(), &ones, 1.0).unwrap();
    Cells::new(context, events, &[large]).unwrap()
}

fn squared(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum()
}

fn log_density(points: Matrix, sigma: f32, at: &[f32]) -> f64 {
    let exponent = |point| -squared(point, at) / (2.0 * f64::from(sigma).powi(2));
    let top = points.rows().map(exponent).fold(f64::MIN, f64::max);
    top + points.rows().map(|point| (exponent(point) - top).exp()).sum::<f64>().ln()
}

/// Per event, whether the prefilter keeps it; `None` within rounding of the threshold.
fn kept(events: Matrix, rare: Matrix, sigma: f32, keep: usize) -> Vec<Option<bool>> {
    let logs: Vec<f64> = events.rows().map(|event| log_density(rare, sigma, event)).collect();
    let mut sorted = logs.clone();
    sorted.sort_by(|a, b| b.total_cmp(a));
    let threshold = sorted[keep - 1];
    let clear = |log: f64| (log - threshold).abs() > 1e-5 * (1.0 + threshold.abs());
    logs.iter().map(|&log| clear(log).then_some(log > threshold)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_event_joins_its_earliest_representative(
        seed: u64, rows in 1..3000usize, columns in 1..20usize, target in 1..120usize,
    ) {
        let values = clouds(seed, rows, columns);
        let events = Matrix::new(&values, columns).unwrap();
        for context in Context::every_level() {
            let found = downsample(&context, events, target, seed).unwrap();
            let radius = f64::from(found.sigma).powi(2);
            let mut counts = vec![0; found.rows.len()];
            for (event, &assigned) in events.rows().zip(&found.assignment) {
                let gap = |k: u32| squared(event, events.row(found.rows[k as usize] as usize));
                prop_assert!(gap(assigned) <= radius * 1.000_01);
                prop_assert!((0..assigned).all(|k| gap(k) > radius * 0.999_99));
                counts[assigned as usize] += 1;
            }
            prop_assert_eq!(&counts, &found.counts);
            let goal = target.min(rows);
            prop_assert!(counts.len().abs_diff(goal) <= goal / 20 + 1);
        }
    }

    #[test]
    fn the_prefilter_keeps_the_densest_events(
        seed: u64, columns in 1..12usize, rare in 1..40usize, keep in 1..3000usize,
        sigma in prop::sample::select(vec![0.02f32, 0.4, 1.0, 5.0]),
    ) {
        let (values, points) = (clouds(seed, 3000, columns), clouds(!seed, rare, columns));
        let events = Matrix::new(&values, columns).unwrap();
        let (points, weights) = (Matrix::new(&points, columns).unwrap(), vec![1.0; rare]);
        let expected = kept(events, points, sigma, keep);
        for context in Context::every_level() {
            let kde = Kde::new(points, &weights, sigma).unwrap();
            let cells = small_cells(&context, events);
            let rows = densest(&context, &cells, &kde, keep).unwrap();
            prop_assert!(rows.len() >= keep);
            for (row, expected) in (0..).zip(&expected) {
                prop_assert!(expected.is_none_or(|kept| kept == rows.binary_search(&row).is_ok()));
            }
        }
    }

    #[test]
    fn the_vote_is_the_majority_of_the_members_calls(
        seed: u64, columns in 1..8usize, voters in 1..8u64, keep in 300..2000usize,
    ) {
        let values = clouds(seed, 2000, columns);
        let events = Matrix::new(&values, columns).unwrap();
        let points: Vec<_> = (0..voters).map(|m| clouds(seed ^ m, 1 + 3 * m as usize, columns)).collect();
        let planes: Vec<Vec<f64>> = points.iter().map(|p| p[..columns].iter().map(|&v| v.into()).collect()).collect();
        let (weights, intercept) = ([1.0; 30], -2.5 * columns as f64 + 2.0);
        let (mut members, mut least, mut most) = (Vec::new(), vec![0; 2000], vec![0; 2000]);
        for (points, coefficients) in points.iter().zip(&planes) {
            let points = Matrix::new(points, columns).unwrap();
            let rare = Kde::new(points, &weights[..points.len()], 0.8).unwrap();
            members.push(Member { rare, coefficients, intercept });
            for (row, kept) in kept(events, points, 0.8, keep).into_iter().enumerate() {
                let terms = events.row(row).iter().zip(coefficients).map(|(&x, w)| f64::from(x) * w);
                let decision = terms.sum::<f64>() + intercept;
                least[row] += u64::from(decision > 1e-4 && kept == Some(true));
                most[row] += u64::from(decision > -1e-4 && kept != Some(false));
            }
        }
        for context in Context::every_level() {
            let cells = small_cells(&context, events);
            let calls = vote(&context, &cells, &members, keep).unwrap();
            for row in 0..2000 {
                let called = calls.binary_search_by_key(&(row as u32), |call| call.row).is_ok();
                let allowed = if called { 2 * most[row] > voters } else { 2 * least[row] <= voters };
                prop_assert!(allowed, "event {row}");
            }
        }
    }

    #[test]
    fn divergences_are_equation_5_and_pruning_keeps_the_nearest(
        seed: u64, columns in 1..40usize, count in 1..8usize,
    ) {
        let samples: Vec<_> = (0..6).map(|k| clouds(seed ^ k, 1 + 11 * k as usize, columns)).collect();
        let points: Vec<_> = samples.iter().map(|v| Matrix::new(v, columns).unwrap()).collect();
        let weights: Vec<_> = points.iter().map(|p| vec![1.0 / p.len() as f32; p.len()]).collect();
        let sigma = |k: usize| (1.0 + 0.02 * k as f32) * (columns as f32).sqrt();
        let root = |k: usize, at: &[f32]| {
            let normaliser = (std::f64::consts::TAU * f64::from(sigma(k)).powi(2)).powf(columns as f64 / 2.0);
            (log_density(points[k], sigma(k), at).exp() / points[k].len() as f64 / normaliser).sqrt()
        };
        let half = |i: usize, j: usize| {
            points[i].rows().map(|x| (root(i, x) - root(j, x)).powi(2)).sum::<f64>() / points[i].len() as f64
        };
        for context in Context::every_level() {
            let kdes: Vec<_> = (0..6).map(|k| Kde::new(points[k], &weights[k], sigma(k)).unwrap()).collect();
            let roots: Vec<_> = kdes.iter().map(|kde| own_roots(&context, kde).unwrap()).collect();
            let summaries: Vec<_> = (0..6).map(|k| Summary::new(kdes[k], &roots[k]).unwrap()).collect();
            let square = matrix(&context, &summaries, None).unwrap();
            for (index, value) in square.iter().enumerate() {
                let expected = half(index / 6, index % 6) + half(index % 6, index / 6);
                prop_assert!((value - expected).abs() <= 1e-4 * expected);
            }
            let row = matrix(&context, &summaries[4..5], Some(&summaries)).unwrap();
            let mut expected: Vec<_> = row.into_iter().enumerate().collect();
            expected.sort_by(|a, b| a.1.total_cmp(&b.1));
            expected.truncate(count);
            prop_assert_eq!(nearest(&context, &summaries[4], &summaries, count).unwrap(), expected);
        }
    }
}

#[test]
fn few_distinct_values_give_a_representative_each() {
    for distinct in [1, 7] {
        let values: Vec<f32> = (0..130_000).map(|k| (k % distinct) as f32).collect();
        let found = downsample(&Context::default(), Matrix::new(&values, 1).unwrap(), 1000, 0);
        assert_eq!(found.unwrap().rows.len(), distinct);
    }
}

#[test]
fn events_that_tie_at_the_threshold_are_all_kept() {
    let context = Context::default();
    let values: Vec<f32> = (0..3000).map(|k| (k % 3) as f32).collect();
    let cells = small_cells(&context, Matrix::new(&values, 1).unwrap());
    let kde = Kde::new(Matrix::new(&[0.0], 1).unwrap(), &[1.0], 1.0).unwrap();
    let expected: Vec<u32> = (0..3000).filter(|row| row % 3 < 2).collect();
    assert_eq!(densest(&context, &cells, &kde, 1001).unwrap(), expected);
}

#[test]
fn values_that_are_not_finite_are_refused() {
    let found = downsample(&Context::default(), Matrix::new(&[0.0, f32::NAN], 1).unwrap(), 1, 0);
    assert!(matches!(found, Err(Error::Invalid(_))));
}
