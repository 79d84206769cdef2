//! The default gating method's kernels give the planted answer at every vector width.

use cytosift_core::boundary::{
    Edge, Labelled, PROFILE_BINS, PROFILE_STEP, learn, profiles, scores,
};
use cytosift_core::context::Context;
use cytosift_core::matrix::Matrix;
use cytosift_core::mixture::Mixture;
use cytosift_core::{landmarks, laplacian};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const UNSCALED: landmarks::Scaling = landmarks::Scaling {
    low: &[f32::MIN; MARKERS],
    high: &[f32::MAX; MARKERS],
    mean: &[0.0; MARKERS],
    gain: &[1.0; MARKERS],
};
const MARKERS: usize = 4;

fn uniform(events: usize, seed: u64) -> Vec<f32> {
    let mut random = SmallRng::seed_from_u64(seed);
    (0..events * MARKERS).map(|_| random.random_range(-2.0..2.0)).collect()
}

#[test]
fn a_box_is_recovered_with_each_samples_own_threshold() {
    let (values, size, planted) = (uniform(6_000, 0), 3_000, [-0.6, -0.3]);
    let events = Matrix::new(&values, MARKERS).unwrap();
    let gated = |(i, row): (usize, &[f32])| row[0] > planted[i / size] && row[2] < 0.5;
    let members: Vec<bool> = events.rows().enumerate().map(gated).collect();
    let data = Labelled {
        events,
        members: &members,
        weights: &vec![1.0; events.len()],
        sizes: &[size; 2],
        shifts: Matrix::new(&[0.0; 2 * MARKERS], MARKERS).unwrap(),
    };
    for context in Context::every_level() {
        let mut learned = learn(&context, data, 0).unwrap();
        learned.sort_by_key(|side| side.edge.markers);
        let edges: Vec<_> = learned.iter().map(|side| side.edge).collect();
        let found: Vec<_> = edges.iter().map(|edge| (edge.markers, edge.weights)).collect();
        assert_eq!(found, [([0, 0], [1.0, 0.0]), ([2, 2], [-1.0, 0.0])]);
        for (measured, planted) in learned[0].measured.iter().zip(planted) {
            assert!((measured - planted).abs() < 0.02, "{measured} for {planted}");
        }
        let thresholds: Vec<f32> = learned.iter().map(|side| side.thresholds[0]).collect();
        let (rows, chances) = scores(&context, events, &edges, &thresholds, &[0.0; 2]).unwrap();
        let calls = rows.iter().zip(chances).filter(|(row, p)| **row < size as i64 && *p > 0.5);
        let hits = calls.filter(|(row, _)| members[**row as usize]).count();
        assert!(hits + 10 > members[..size].iter().filter(|&&member| member).count());
    }
}

#[test]
fn landmarks_and_kernel_sums_match_plain_loops() {
    let (values, points) = (uniform(77, 1), uniform(19, 2));
    let events = Matrix::new(&values, MARKERS).unwrap();
    let points = Matrix::new(&points, MARKERS).unwrap();
    let distance = |a: &[f32], b: &[f32], power: i32| -> f32 {
        a.iter().zip(b).map(|(a, b)| (a - b).abs().powi(power)).sum()
    };
    for context in Context::every_level() {
        let nearest = landmarks::nearest(&context, events, UNSCALED, points).unwrap();
        let sums = laplacian::decisions(&context, events, points, &[1.0; 19]).unwrap();
        for ((event, nearest), sum) in events.rows().zip(nearest).zip(sums) {
            let least = points.rows().map(|p| distance(event, p, 2)).fold(f32::MAX, f32::min);
            assert!(distance(event, points.row(nearest as usize), 2) < least + 1e-5);
            let expected: f32 = points.rows().map(|p| (-distance(event, p, 1)).exp()).sum();
            assert!((sum - expected).abs() < 1e-5);
        }
    }
}

#[test]
fn one_component_finds_the_shift_of_the_mean() {
    let values: Vec<f32> = uniform(2_000, 3).iter().map(|value| 0.3 * value + 0.7).collect();
    let events = Matrix::new(&values, MARKERS).unwrap();
    let mixture =
        Mixture { means: vec![0.0; MARKERS], variances: vec![0.12; MARKERS], shares: vec![1.0] };
    for context in Context::every_level() {
        let drift = mixture.drift(&context, events, UNSCALED).unwrap();
        assert!(drift.shift.iter().all(|shift| (shift - 0.7).abs() < 0.03), "{drift:?}");
    }
}

#[test]
fn the_profile_of_a_lone_edge_is_a_plain_histogram() {
    let bins: Vec<usize> = (0..3001).map(|i| i * i % PROFILE_BINS).collect();
    let centre = |bin: usize| (bin as f32 + 0.5 - (PROFILE_BINS / 2) as f32) * PROFILE_STEP;
    let values: Vec<f32> = bins.iter().map(|&bin| centre(bin)).collect();
    let (events, weights) = (Matrix::new(&values, 1).unwrap(), vec![2.0; bins.len()]);
    let edge = Edge { markers: [0, 0], weights: [1.0, 0.0], sharpness: 4.0, or_previous: false };
    let mut expected = vec![0.0; PROFILE_BINS];
    bins.iter().for_each(|&bin| expected[bin] += 2.0);
    for context in Context::every_level() {
        let found = profiles(&context, events, &weights, &[edge], &[0.0], &[0.0]).unwrap();
        assert_eq!(found, expected);
    }
}
