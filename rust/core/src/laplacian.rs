//! The kernel exp(-|a - b|₁): its matrix for fitting an SVM, and a fitted SVM's decisions.

use std::f32::consts::LOG2_E;

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES, Lanes, exp2};

const CHUNK: usize = 64;

/// The kernel between every two points, row by row.
pub fn gram(context: &Context, points: Matrix) -> Result<Vec<f32>> {
    require(!points.is_empty(), "a kernel matrix needs a point")?;
    let blocks = Blocks::from_rows(points.rows(), points.columns(), 0.0);
    let mut values = vec![0.0; points.len() * points.len()];
    values.par_chunks_mut(points.len()).enumerate().try_for_each(|(index, row)| {
        dispatch!(context.level, simd => fill_row(simd, &blocks, points.row(index), row));
        context.check()
    })?;
    Ok(values)
}

/// For each event, the sum over `support` of its coefficient times the kernel.
pub fn decisions(
    context: &Context,
    events: Matrix,
    support: Matrix,
    coefficients: &[f32],
) -> Result<Vec<f32>> {
    require(events.columns() == support.columns(), "events and support differ in features")?;
    require(coefficients.len() == support.len(), "each support vector needs a coefficient")?;
    let blocks = Blocks::from_rows(support.rows(), support.columns(), 0.0);
    let coefficients = Lanes::pack(coefficients.iter().copied(), 0.0);
    let mut sums = vec![0.0; events.len()];
    events.par_chunks(CHUNK).zip(sums.par_chunks_mut(CHUNK)).try_for_each(|(chunk, sums)| {
        dispatch!(context.level, simd => sum_rows(simd, &blocks, &coefficients, chunk, sums));
        context.check()
    })?;
    Ok(sums)
}

#[simd]
fn fill_row<S: Simd>(simd: S, blocks: &Blocks, point: &[f32], row: &mut [f32]) {
    for (block, out) in blocks.iter().zip(row.chunks_mut(LANES)) {
        out.copy_from_slice(&kernel(simd, block, point).as_slice()[..out.len()]);
    }
}

#[simd]
fn sum_rows<S: Simd>(simd: S, blocks: &Blocks, weights: &[Lanes], events: Matrix, out: &mut [f32]) {
    for (event, out) in events.rows().zip(out) {
        let mut sum = f32x16::splat(simd, 0.0);
        for (block, weight) in blocks.iter().zip(weights) {
            sum = kernel(simd, block, event).mul_add(weight.load(simd), sum);
        }
        *out = sum.reduce_sum();
    }
}

#[inline(always)]
fn kernel<S: Simd>(simd: S, block: &[Lanes], point: &[f32]) -> f32x16<S> {
    let mut distance = f32x16::splat(simd, 0.0);
    for (lanes, &value) in block.iter().zip(point) {
        distance += (lanes.load(simd) - value).abs();
    }
    exp2(distance * -LOG2_E)
}
