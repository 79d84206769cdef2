//! A small Gaussian mixture of a cohort's cell types, and how far a sample has drifted from it.
//!
//! Values are standardised. Shares are free in every sample, so that a change of composition is
//! not taken for drift, and a broad extra component absorbs cells of a type that training lacked.

use std::f32::consts::LOG2_E;

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{Blocks, Lanes, exp2};

const CHUNK: usize = 1024;
const VARIANCE_FLOOR: f32 = 0.01;
const STRANGER_VARIANCE: f32 = 4.0;
const STRANGER_SHARE: f32 = 1e-3;
/// The components first move as one, blurred at the start so that they find a distant batch.
const SHIFT_STEPS: usize = 8;
const BLUR: f32 = 0.5;
const BLUR_STEPS: f32 = 6.0;
/// Then each moves this share of the way to its own cells.
const ROAM_STEPS: usize = 4;
const ROAM: f32 = 0.8;
/// The weight of the usual shares. Without it, neighbours would trade shares in place of moving.
const SHARE_MEMORY: f32 = 0.3;
/// A component that holds more than this many times its usual share may have been taken over.
const SWOLLEN: f32 = 2.5;

/// Components with diagonal covariance. `means` and `variances` have a row per component.
#[derive(Clone, Debug)]
pub struct Mixture {
    pub means: Vec<f32>,
    pub variances: Vec<f32>,
    pub shares: Vec<f32>,
}

/// Where one sample's cells lie.
#[derive(Clone, Debug)]
pub struct Drift {
    /// Per marker, how far the sample as a whole lies above the mixture.
    pub shift: Vec<f32>,
    /// A row per component: the mean of its events in this sample.
    pub means: Vec<f32>,
    /// Per component, from 0 to 1: how well that mean shows the drift.
    pub trust: Vec<f32>,
}

/// Per component: the summed responsibilities, and their first and second moments.
struct Moments {
    counts: Vec<f32>,
    sums: Vec<f32>,
    squares: Vec<f32>,
}

impl Mixture {
    /// Improves the components by `steps` rounds of expectation-maximisation.
    pub fn refit(mut self, context: &Context, events: Matrix, steps: usize) -> Result<Self> {
        let (chunks, width) = (self.chunks(events)?, events.columns());
        for _ in 0..steps {
            let moments = self.moments(context, &chunks, &vec![0.0; width])?;
            for (k, &count) in moments.counts.iter().enumerate() {
                self.shares[k] = (count + 1e-3) / events.len() as f32;
                for at in (k * width..(k + 1) * width).filter(|_| count > 1e-2) {
                    let mean = moments.sums[at] / count;
                    self.means[at] = mean;
                    self.variances[at] =
                        (moments.squares[at] / count - mean * mean).max(0.0) + VARIANCE_FLOOR;
                }
            }
        }
        Ok(self)
    }

    /// The drift of a sample, from events in random order.
    pub fn drift(&self, context: &Context, events: Matrix) -> Result<Drift> {
        let (chunks, width) = (self.chunks(events)?, events.columns());
        let mut local = self.clone();
        local.means.extend(vec![0.0; width]);
        local.variances.extend(vec![STRANGER_VARIANCE; width]);
        local.shares.push(STRANGER_SHARE);
        let usual = local.shares.clone();
        let mut drift = Drift {
            shift: vec![0.0; width],
            means: self.means.clone(),
            trust: vec![0.0; self.shares.len()],
        };
        for step in 0..SHIFT_STEPS + ROAM_STEPS {
            let blur = BLUR * (1.0 - step as f32 / BLUR_STEPS).max(0.0).powi(2);
            for (at, variance) in self.variances.iter().enumerate() {
                local.variances[at] = variance + blur;
                if step >= SHIFT_STEPS {
                    let apart = drift.means[at] - drift.shift[at % width] - self.means[at];
                    local.means[at] = self.means[at] + ROAM * drift.trust[at / width] * apart;
                }
            }
            // Only the last step needs more than the first two thousand events.
            let last = step + 1 == SHIFT_STEPS + ROAM_STEPS;
            let some = &chunks[..if last { chunks.len() } else { chunks.len().min(2) }];
            let moments = local.moments(context, some, &drift.shift)?;
            let total: f32 = moments.counts.iter().sum();
            for (k, share) in local.shares.iter_mut().enumerate() {
                *share = (1.0 - SHARE_MEMORY) * moments.counts[k] / total + SHARE_MEMORY * usual[k];
            }
            self.update(&mut drift, &moments, total);
        }
        Ok(drift)
    }

    fn update(&self, drift: &mut Drift, moments: &Moments, total: f32) {
        let width = drift.shift.len();
        let (mut pull, mut mass) = (vec![0.0; width], vec![1.0; width]);
        for (k, &share) in self.shares.iter().enumerate() {
            let count = moments.counts[k].max(1e-3);
            let familiar = (SWOLLEN * share * total / count).min(1.0).powi(4);
            drift.trust[k] = familiar * count / (count + 20.0);
            for (j, at) in (k * width..(k + 1) * width).enumerate() {
                drift.means[at] = moments.sums[at] / count;
                let weight = familiar * count / self.variances[at];
                pull[j] += weight * (drift.means[at] - self.means[at]);
                mass[j] += weight;
            }
        }
        drift.shift = pull.iter().zip(mass).map(|(pull, mass)| pull / mass).collect();
    }

    /// Events in blocks, with a last column that is 1 for events and 0 for padding.
    fn chunks(&self, events: Matrix) -> Result<Vec<(Blocks, Vec<Lanes>)>> {
        let size = self.shares.len() * events.columns();
        require(size > 0 && !events.is_empty(), "a mixture needs a component and an event")?;
        require(
            self.means.len() == size && self.variances.len() == size,
            "the mixture and the events differ in markers",
        )?;
        let pack = |chunk: Matrix| {
            let present = Lanes::pack(chunk.rows().map(|_| 1.0), 0.0);
            (Blocks::from_rows(chunk.rows(), chunk.columns(), 0.0), present)
        };
        Ok(events.par_chunks(CHUNK).map(pack).collect())
    }

    fn moments(
        &self,
        context: &Context,
        chunks: &[(Blocks, Vec<Lanes>)],
        shift: &[f32],
    ) -> Result<Moments> {
        context.check()?;
        let width = shift.len();
        let scales: Vec<f32> = self.variances.iter().map(|v| (0.5 * LOG2_E / v).sqrt()).collect();
        let centres = self.means.iter().zip(shift.iter().cycle()).map(|(mean, shift)| mean + shift);
        let axes: Vec<[f32; 2]> = centres.zip(&scales).map(|(c, &s)| [s, -c * s]).collect();
        let heights: Vec<f32> = (self.shares.iter().zip(scales.chunks(width)))
            .map(|(share, scales)| share.log2() + scales.iter().map(|s| s.log2()).sum::<f32>())
            .collect();
        let parts: Vec<Vec<f32>> = (chunks.par_iter())
            .map(|(blocks, present)| {
                dispatch!(context.level, simd => accumulate(simd, blocks, present, &axes, &heights))
            })
            .collect();
        let mut counts: Vec<f32> =
            (0..parts[0].len()).map(|at| parts.iter().map(|part| part[at]).sum()).collect();
        let squares = counts.split_off(heights.len() + axes.len());
        let sums = counts.split_off(heights.len());
        Ok(Moments { counts, sums, squares })
    }
}

/// The fields of `Moments`, end to end. Component k has log2 density
/// `heights[k]` - Σ (x * scale + offset)² over its `axes`.
#[simd]
fn accumulate<S: Simd>(
    simd: S,
    blocks: &Blocks,
    present: &[Lanes],
    axes: &[[f32; 2]],
    heights: &[f32],
) -> Vec<f32> {
    let (zero, width) = (f32x16::splat(simd, 0.0), axes.len() / heights.len());
    let mut totals = vec![zero; heights.len() + 2 * axes.len()];
    let (counts, rest) = totals.split_at_mut(heights.len());
    let (sums, squares) = rest.split_at_mut(axes.len());
    let mut densities = vec![zero; heights.len()];
    for (block, present) in blocks.iter().zip(present) {
        let mut least = f32x16::splat(simd, f32::MAX);
        for ((density, axes), &height) in densities.iter_mut().zip(axes.chunks(width)).zip(heights)
        {
            let mut depth = f32x16::splat(simd, -height);
            for (lanes, &[scale, offset]) in block.iter().zip(axes) {
                let distance = lanes.load(simd).mul_add(scale, offset);
                depth = distance.mul_add(distance, depth);
            }
            (*density, least) = (depth, least.min(depth));
        }
        let mut total = zero;
        for density in &mut densities {
            *density = exp2((least - *density).max(-40.0));
            total += *density;
        }
        let unit = present.load(simd) / total;
        let rows = sums.chunks_mut(width).zip(squares.chunks_mut(width));
        for ((&density, count), (sums, squares)) in densities.iter().zip(&mut *counts).zip(rows) {
            let share = density * unit;
            *count += share;
            for ((lanes, sum), square) in block.iter().zip(sums).zip(squares) {
                let weighted = share * lanes.load(simd);
                *sum += weighted;
                *square = weighted.mul_add(lanes.load(simd), *square);
            }
        }
    }
    let mut reduced = Vec::with_capacity(totals.len());
    for total in totals {
        reduced.push(total.reduce_sum());
    }
    reduced
}
