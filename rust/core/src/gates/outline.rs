//! Whether events lie within an outline, several at a time.

use fearless_simd::{f64x8, prelude::*};

/// A curly quadrant's arm rises by CURL d^1.5 over a distance d. FlowJo stores no curvature; this
/// is 0.012 on 256 channels, as the GateLab project fitted it to FlowJo's counts.
const CURL: f64 = 0.192;
/// The events that [`Outline::holds`] tests at once.
pub const DOUBLES: usize = 8;

/// In positions, or in channels on a grid.
pub enum Outline {
    Ranges,
    Polygon(Vec<[f64; 2]>),
    /// On a grid of the usual size, where single precision is exact and twice as fast.
    SmallPolygon(Vec<[f32; 2]>),
    Ellipse {
        centre: Vec<f64>,
        precision: Vec<f64>,
    },
    CurlyQuadrant {
        centre: [f64; 2],
        above: [bool; 2],
    },
}

impl Outline {
    /// A bit for each of eight events, from `start` on.
    #[inline(always)]
    pub fn holds<S: Simd>(&self, simd: S, positions: &[Vec<f64>], start: usize) -> u64 {
        let load = |k: usize| f64x8::from_slice(simd, &positions[k][start..][..DOUBLES]);
        match self {
            Outline::Ranges | Outline::SmallPolygon(_) => u64::MAX,
            Outline::Polygon(corners) => polygon_holds(simd, corners, load(0), load(1)),
            Outline::Ellipse { centre, precision } => {
                let mut squared = f64x8::splat(simd, 0.0);
                for (i, row) in precision.chunks_exact(centre.len()).enumerate() {
                    for (j, &weight) in row.iter().enumerate() {
                        squared += (load(i) - centre[i]) * (load(j) - centre[j]) * weight;
                    }
                }
                squared.simd_le(1.0).to_bitmask()
            }
            Outline::CurlyQuadrant { centre, above } => {
                let offsets = [load(0) - centre[0], load(1) - centre[1]];
                let mut held = u64::MAX;
                for k in 0..2 {
                    let along = offsets[1 - k].max(0.0);
                    let beyond = offsets[k].simd_ge(along * along.sqrt() * CURL).to_bitmask();
                    held &= if above[k] { beyond } else { !beyond };
                }
                held
            }
        }
    }
}

/// The even-odd rule, with the outline inside. Exact where all numbers are whole.
#[inline(always)]
pub fn polygon_holds<S: Simd, V: SimdFloat<S>>(
    simd: S,
    corners: &[[V::Element; 2]],
    x: V,
    y: V,
) -> u64 {
    let (mut odd, mut on_edge) = (0, 0);
    let [last_x, last_y] = corners[corners.len() - 1];
    let (mut from_x, mut from_y) = (x - last_x, y - last_y);
    let zero = V::splat(simd, V::Element::default());
    let mut was_below = from_y.simd_lt(zero).to_bitmask();
    for &[corner_x, corner_y] in corners {
        let (to_x, to_y) = (x - corner_x, y - corner_y);
        let is_below = to_y.simd_lt(zero).to_bitmask();
        // The two products are compared unfused, so that every processor rounds them alike.
        let (first, second) = (from_x * to_y, from_y * to_x);
        odd ^= (was_below ^ is_below) & (first.simd_gt(second).to_bitmask() ^ was_below);
        let between = (from_x * to_x + from_y * to_y).simd_le(zero);
        on_edge |= (first.simd_eq(second) & between).to_bitmask();
        (from_x, from_y, was_below) = (to_x, to_y, is_below);
    }
    odd | on_edge
}
