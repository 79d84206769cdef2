//! Gaussian kernel density estimates, without their normaliser, which `f32` cannot hold.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{
    Blocks, LANES, Lanes, exp2, exp2_each, ln, squared_distances, squared_distances_from,
};

/// Sums below this may be mostly the floor of `exp2`.
const TRUSTED_SUM: f32 = 1e-15;

/// A weighted sum of Gaussians of one width.
#[derive(Clone, Copy, Debug)]
pub struct Kde<'a> {
    pub(super) points: Matrix<'a>,
    pub(super) weights: &'a [f32],
    pub(super) sigma: f32,
}

impl<'a> Kde<'a> {
    pub fn new(points: Matrix<'a>, weights: &'a [f32], sigma: f32) -> Result<Self> {
        require(!points.is_empty(), "a density needs at least one point")?;
        require(weights.len() == points.len(), "a density needs one weight per point")?;
        require((1e-18..1e18).contains(&sigma), "the values are too close together or too large")?;
        Ok(Self { points, weights, sigma })
    }

    /// What turns a squared distance into the base-2 log of a kernel's value.
    pub(super) fn decay(&self) -> f32 {
        -0.5 * std::f32::consts::LOG2_E / (self.sigma * self.sigma)
    }

    /// The sum at sixteen points, with `shift` taken from every squared distance.
    #[inline(always)]
    pub(super) fn sum<S: Simd>(&self, block: &[Lanes], shift: f32x16<S>) -> f32x16<S> {
        let (simd, decay, columns) = (shift.simd, self.decay(), self.points.columns());
        let offset = shift * -decay;
        let mut sum = f32x16::splat(simd, 0.0);
        let (fours, rest) = self.weights.as_chunks::<4>();
        for (four, weights) in self.points.values().chunks_exact(4 * columns).zip(fours) {
            let points = std::array::from_fn::<_, 4, _>(|k| &four[k * columns..][..columns]);
            let mut exponents = squared_distances_from(simd, block, points);
            for exponent in &mut exponents {
                *exponent = exponent.mul_add(decay, offset);
            }
            let [a, b, c, d] = exp2_each(exponents);
            sum += a.mul_add(weights[0], b * weights[1]) + c.mul_add(weights[2], d * weights[3]);
        }
        for (point, &weight) in self.points.rows().skip(4 * fours.len()).zip(rest) {
            let distances = squared_distances(simd, block, point);
            sum = exp2(distances.mul_add(decay, offset)).mul_add(weight, sum);
        }
        sum
    }

    /// The natural log of the sum at each of `rows`. Far events do not tie.
    pub fn log_sums(&self, context: &Context, events: Matrix, rows: &[u32]) -> Result<Vec<f32>> {
        require(events.columns() == self.points.columns(), "the numbers of markers differ")?;
        let mut logs = vec![0.0; rows.len()];
        let chunks = rows.par_chunks(8 * LANES).zip(logs.par_chunks_mut(8 * LANES));
        chunks.try_for_each(|(rows, logs)| {
            events.prefetch(rows);
            let points = rows.iter().map(|&row| events.row(row as usize));
            let blocks = Blocks::from_rows(points, events.columns(), self.points.values()[0]);
            for (block, logs) in blocks.iter().zip(logs.chunks_mut(LANES)) {
                context.check()?;
                dispatch!(context.level, simd => log_sum(simd, self, block, logs));
            }
            Ok(())
        })?;
        Ok(logs)
    }
}

#[simd]
fn log_sum<S: Simd>(simd: S, kde: &Kde, block: &[Lanes], logs: &mut [f32]) {
    let mut shift = f32x16::splat(simd, 0.0);
    let mut sum = kde.sum(block, shift);
    let far = sum.simd_lt(TRUSTED_SUM);
    if far.any_true() {
        let mut nearest = f32x16::splat(simd, f32::MAX);
        for point in kde.points.rows() {
            nearest = nearest.min(squared_distances(simd, block, point));
        }
        shift = far.select(nearest, shift);
        sum = kde.sum(block, shift);
    }
    let all = ln(sum) - shift * (0.5 / (kde.sigma * kde.sigma));
    logs.copy_from_slice(&all.as_slice()[..logs.len()]);
}
