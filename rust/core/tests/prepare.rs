//! The preparation kernel against double-precision arithmetic, at every vector width.

use cytosift_core::context::Context;
use cytosift_core::matrix::Matrix;
use cytosift_core::prepare::{Recipe, all_measurable, prepare};

#[test]
fn arcsinh_matches_the_standard_library() {
    let values: Vec<f32> = (-30_000..30_001).map(|step| (step as f32 * 1e-3).sinh()).collect();
    let recipe = Recipe { sources: &[0], mixing: None, gains: &[1.0], curved: &[true] };
    for context in Context::every_level() {
        let mut out = vec![0.0; values.len()];
        assert!(prepare(&context, Matrix::new(&values, 1).unwrap(), recipe, &mut out).unwrap());
        for (&x, &ours) in values.iter().zip(&out) {
            let exact = f64::from(x).asinh();
            assert!((f64::from(ours) - exact).abs() < 1e-6 * exact.abs().max(1.0), "{x}: {ours}");
        }
    }
}

#[test]
fn features_are_mixed_from_their_sources_alone() {
    let (sources, features) = ([3, 0, 2], 19);
    let value = |i: usize| if i % 4 == 1 { f32::NAN } else { (i % 97) as f32 };
    let events: Vec<f32> = (0..4 * 301).map(value).collect();
    let weights: Vec<f32> = (0..3 * features).map(|i| (i % 7) as f32 - 3.0).collect();
    let mixing = Some(Matrix::new(&weights, features).unwrap());
    let recipe = Recipe { sources: &sources, mixing, gains: &[0.5; 19], curved: &[false; 19] };
    for context in Context::every_level() {
        let mut out = vec![0.0; 301 * features];
        assert!(prepare(&context, Matrix::new(&events, 4).unwrap(), recipe, &mut out).unwrap());
        for (i, &ours) in out.iter().enumerate() {
            let term = |s: usize| {
                events[i / features * 4 + sources[s]] * weights[s * features + i % features]
            };
            assert_eq!(ours, 0.5 * (0..3).map(term).sum::<f32>());
        }
    }
}

#[test]
fn unusable_values_are_noticed_wherever_they_are() {
    let recipe = Recipe { sources: &[0], mixing: None, gains: &[1.0], curved: &[true] };
    for context in Context::every_level() {
        for (place, bad) in [(0, f32::NAN), (8_191, f32::NEG_INFINITY), (9_000, -1e20)] {
            let mut values = vec![1.0; 9_001];
            assert!(all_measurable(&context, &values).unwrap());
            values[place] = bad;
            assert!(!all_measurable(&context, &values).unwrap());
            let events = Matrix::new(&values, 1).unwrap();
            assert!(!prepare(&context, events, recipe, &mut [0.0; 9_001]).unwrap());
        }
    }
}
