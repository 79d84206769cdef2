//! Warps against histograms whose drift is known.

use cytosift_core::context::Context;
use cytosift_core::warp::{BINS, Pair, Slopes, Warp, trust};

/// Clouds of some events, each with its place and width.
fn clouds(clouds: &[[f32; 3]]) -> Slopes {
    let count = |bin: usize| {
        let at = (bin as f32 + 0.5) / BINS as f32;
        let each = |&[events, place, width]: &[f32; 3]| {
            events * (-0.5 * ((at - place) / width).powi(2)).exp() / (2.5 * width * BINS as f32)
        };
        clouds.iter().map(each).sum()
    };
    Slopes::of(&std::array::from_fn(count))
}

#[test]
fn each_cloud_is_followed_whatever_its_share_at_every_width() {
    let old = &clouds(&[[9e3, 0.25, 0.03], [1e3, 0.6, 0.04]]);
    for context in Context::every_level() {
        for [low, high] in [[0.0, 0.0], [0.05, 0.15], [-0.08, 0.02], [0.1, -0.05]] {
            let new = &clouds(&[[3e3, 0.25 + low, 0.03], [7e3, 0.6 + high, 0.04]]);
            let warp = Warp::between(&context, &[Pair { old, new, weight: 1.0 }]);
            assert!((warp.shift(0.25) - f64::from(low)).abs() < 0.012, "{warp:?}");
            assert!((warp.shift(0.6) - f64::from(high)).abs() < 0.012, "{warp:?}");
            assert!(warp.moves.windows(2).all(|two| two[1] - two[0] >= -0.5 / 32.0));
        }
    }
}

#[test]
fn a_new_cloud_is_no_evidence_of_drift() {
    let old = &clouds(&[[1e4, 0.25, 0.03]]);
    let new = &clouds(&[[7e3, 0.25, 0.03], [3e3, 0.7, 0.04]]);
    let warp = Warp::between(&Context::default(), &[Pair { old, new, weight: 1.0 }]);
    assert_eq!(trust(&[warp.evidence]), [0.0]);
}
