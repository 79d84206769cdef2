//! Bounds on the log density of the rare events, at a cost that does not multiply events by them.
//!
//! In units of sigma, take a cell's centre `c`, an event `c + x`, and the rare events `r` weighted
//! by their kernels at `c`, with mean `m`. Then the log density is exactly
//!
//! `f(c + x) = f(c) + x·(m - c) - |x|²/2 + ln E[exp(u)]`, where `u = x·(r - m)`.
//!
//! `u` has mean zero, its variance `v` is a quadratic form in `x`, and `|u|` is at most
//! `b = |x| max|r - m|`. So the last term is at least `v / (2 + b + v)`, and at most both `b` and
//! `v (exp(b) - 1 - b) / b²`, which is Bennett's inequality.

use std::f32::consts::LOG2_E;

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::cells::{Cell, Cells};
use super::kde::Kde;
use crate::simd::{Blocks, LANES, Lanes, exp2, squared_distances};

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
        let mut squares = f32x16::splat(simd, 0.0);
        for ((low, high), &value) in lows.iter().zip(highs).zip(point) {
            let gap = low.load(simd).max(value).min(high.load(simd)) - value;
            squares = gap.mul_add(gap, squares);
        }
        sum = exp2(squares * kde.decay()).mul_add(weight, sum);
    }
    sum.to_array().map(|sum| sum.ln() + 100.0 * SLACK)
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
    /// The lower triangle, row by row, of the quadratic form for `v`.
    form: Vec<f32>,
    reach: f32,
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
            form: Vec::new(),
            reach: 0.0,
        }
    }

    #[inline(always)]
    pub fn move_to<S: Simd>(&mut self, simd: S, centre: &[f32]) {
        let zero = f32x16::splat(simd, 0.0);
        let precision = self.kde.sigma.powi(-2);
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
        self.reach = farthest.reduce_max().sqrt();

        self.form.clear();
        for (i, row) in self.deviations.chunks_exact(blocks).enumerate() {
            for (j, column) in self.deviations.chunks_exact(blocks).take(i + 1).enumerate() {
                let mut sum = zero;
                for (a, b) in row.iter().zip(column) {
                    sum = a.load(simd).mul_add(b.load(simd), sum);
                }
                self.form.push(sum.reduce_sum() * if i == j { 1.0 } else { 2.0 });
            }
        }
    }

    /// Lower and upper bounds for one block of the cell that this was last moved to.
    #[inline(always)]
    pub fn bounds<S: Simd>(&self, simd: S, cell: &Cell, block: usize) -> (f32x16<S>, f32x16<S>) {
        let columns = self.gradient.len();
        let offsets = &cell.offsets[block * columns..][..columns];
        let radius = cell.radii[block].load(simd);
        let fall = radius * radius * (0.5 * self.kde.sigma.powi(-2));
        let (mut tangent, mut variance) = (-fall + self.value, f32x16::splat(simd, 0.0));
        let mut form = &self.form[..];
        for (i, (offset, &gradient)) in offsets.iter().zip(&self.gradient).enumerate() {
            let row;
            (row, form) = form.split_at(i + 1);
            let mut sum = f32x16::splat(simd, 0.0);
            for (other, &entry) in offsets.iter().zip(row) {
                sum = other.load(simd).mul_add(entry, sum);
            }
            variance = offset.load(simd).mul_add(sum, variance);
            tangent = offset.load(simd).mul_add(gradient, tangent);
        }
        // Any larger limit is valid too, and this one keeps the subtraction below accurate.
        let limit = (radius * self.reach).max(0.25);
        let variance = variance.max(0.0);
        let slack = (fall + (10.0 + self.value.abs())) * limit.mul_add(SLACK, SLACK);
        let growth = exp2((limit * LOG2_E).min(100.0)) - limit - 1.0;
        let bennett = (variance / (limit * limit) + SLACK) * growth;
        let low = tangent + variance / (limit + variance + 2.0) - slack;
        (low, tangent + bennett.min(limit) + slack)
    }
}
