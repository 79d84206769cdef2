//! Bounds on the log density of the rare events, at a cost that does not multiply events by them.
//!
//! In units of sigma, take a cell's centre `c`, an event `c + x`, and the rare events `r` weighted
//! by their kernels at `c`, with mean `m`. Then the log density is exactly
//!
//! `f(c + x) = f(c) + x·(m - c) - |x|²/2 + ln E[exp(u)]`, where `u = x·(r - m)`.
//!
//! `u` has mean zero and some variance `v`, and is at most `b = |x| max|r - m|`. So the last term
//! is at least zero, by Jensen's inequality, and at most both `b` and `v (exp(b) - 1 - b) / b²`, by
//! Bennett's.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::cells::Cells;
use super::kde::Kde;
use crate::simd::{Blocks, LANES, Lanes, exp2, ln, squared_distances, squared_gaps};

/// Bounds are widened by this share of the terms in them, which is far above their rounding error.
const SLACK: f32 = 1e-5;

/// For sixteen cells, a log density that no event in each one's box exceeds.
#[simd]
pub(super) fn box_ceilings<S: Simd>(
    simd: S,
    kde: &Kde,
    cells: &Cells,
    block: usize,
) -> [f32; LANES] {
    let (lows, highs) = (cells.lows.block(block), cells.highs.block(block));
    let mut sum = f32x16::splat(simd, 0.0);
    for (point, &weight) in kde.points.rows().zip(kde.weights) {
        let squares = squared_gaps(simd, lows, highs, point);
        sum = exp2(squares * kde.decay()).mul_add(weight, sum);
    }
    (ln(sum) + 100.0 * SLACK).to_array()
}

/// The expansion above, about one cell's centre at a time.
pub(super) struct Expansion<'a> {
    kde: &'a Kde<'a>,
    rare: Blocks,
    weights: Vec<Lanes>,
    /// Per block of rare events, their share of the density at the centre.
    shares: Vec<Lanes>,
    /// Per column and block, `r - m` times the root of that share.
    deviations: Vec<Lanes>,
    value: f32,
    gradient: Vec<f32>,
    precision: f32,
    /// `b` is `reach` times the length of `x`, and `v / b²` is at most `spread`.
    reach: f32,
    spread: f32,
}

impl<'a> Expansion<'a> {
    pub fn new(kde: &'a Kde<'a>) -> Self {
        let (first, columns) = (kde.points.row(0), kde.points.columns());
        let weights = Lanes::pack(kde.weights.iter().copied(), 0.0);
        // Unused lanes repeat a point with no weight, which changes neither nearest nor farthest.
        let padded = kde.points.rows().chain(std::iter::repeat(first)).take(weights.len() * LANES);
        Self {
            kde,
            rare: Blocks::from_rows(padded, columns, 0.0),
            shares: weights.clone(),
            deviations: vec![weights[0]; weights.len() * columns],
            weights,
            value: 0.0,
            gradient: vec![0.0; columns],
            precision: kde.sigma.powi(-2),
            reach: 0.0,
            spread: 0.0,
        }
    }

    #[inline(always)]
    pub fn move_to<S: Simd>(&mut self, simd: S, centre: &[f32]) {
        let (zero, precision) = (f32x16::splat(simd, 0.0), self.precision);
        let mut nearest = f32x16::splat(simd, f32::MAX);
        for (block, share) in self.rare.iter().zip(&mut self.shares) {
            let squares = squared_distances(simd, block, centre);
            nearest = nearest.min(squares);
            share.0 = squares.to_array();
        }
        let (nearest, mut total) = (nearest.reduce_min(), zero);
        for (share, weight) in self.shares.iter_mut().zip(&self.weights) {
            let kernel = exp2((share.load(simd) - nearest) * self.kde.decay()) * weight.load(simd);
            total += kernel;
            share.0 = kernel.to_array();
        }
        let total = total.reduce_sum();
        self.value = total.ln() - 0.5 * nearest * precision;

        for (column, gradient) in self.gradient.iter_mut().enumerate() {
            let mut sum = zero;
            for (block, share) in self.rare.iter().zip(&self.shares) {
                sum = (block[column].load(simd) - centre[column]).mul_add(share.load(simd), sum);
            }
            *gradient = sum.reduce_sum() / total * precision;
        }
        let (blocks, mut farthest) = (self.shares.len(), zero);
        for (index, (block, share)) in self.rare.iter().zip(&self.shares).enumerate() {
            let (root, mut squares) = ((share.load(simd) * total.recip()).sqrt(), zero);
            for (column, (lanes, &gradient)) in block.iter().zip(&self.gradient).enumerate() {
                let deviation = (lanes.load(simd) - centre[column]).mul_sub(precision, gradient);
                squares = deviation.mul_add(deviation, squares);
                self.deviations[column * blocks + index].0 = (deviation * root).to_array();
            }
            farthest = farthest.max(squares);
        }
        self.reach = farthest.reduce_max().sqrt().max(SLACK / self.kde.sigma);

        // The Frobenius norm of the covariance matrix is at least its largest eigenvalue.
        let mut squares = 0.0;
        for (i, row) in self.deviations.chunks_exact(blocks).enumerate() {
            for (j, column) in self.deviations.chunks_exact(blocks).take(i + 1).enumerate() {
                let mut sum = zero;
                for (a, b) in row.iter().zip(column) {
                    sum = a.load(simd).mul_add(b.load(simd), sum);
                }
                let entry = sum.reduce_sum() / self.reach / self.reach;
                squares += entry * entry * if i == j { 1.0 } else { 2.0 };
            }
        }
        self.spread = squares.sqrt() + SLACK;
    }

    /// Lower and upper bounds for a block of the cell that this was last moved to.
    #[inline(always)]
    pub fn bounds<S: Simd>(&self, offsets: &[Lanes], radius: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
        let fall = radius * radius * (0.5 * self.precision);
        let mut tangent = -fall + self.value;
        for (offset, &gradient) in offsets.iter().zip(&self.gradient) {
            tangent = offset.load(radius.simd).mul_add(gradient, tangent);
        }
        let limit = radius * self.reach;
        // This is exp(b) - 1 - b or a little more, for b up to 3: the series, with its tail raised.
        let series = limit.mul_add(0.027, 0.025).mul_add(limit, 0.172).mul_add(limit, 0.5);
        let bennett = (limit * limit * self.spread * series).min(limit);
        let slack = (fall + (10.0 + self.value.abs())) * limit.mul_add(SLACK, SLACK);
        (tangent - slack, tangent + slack + limit.simd_le(3.0).select(bennett, limit))
    }
}
