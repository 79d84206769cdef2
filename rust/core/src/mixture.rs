//! A small Gaussian mixture of a cohort's cell types, and how far a sample has drifted from it.
//!
//! Values are standardised. Shares are free in every sample, so that a change of composition is
//! not taken for drift, and a broad extra component absorbs cells of a type that training lacked.

use std::borrow::Borrow;
use std::f32::consts::LOG2_E;

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::landmarks::Scaling;
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES, Lanes, exp2};

const CHUNK: usize = 1024;
/// Blocks that share the loads of a component's parameters and sums.
const TILE: usize = 4;
const TILE_EVENTS: usize = TILE * LANES;
/// Only the last step of a drift needs more events than these.
const FIRST_EVENTS: usize = 2 * CHUNK;
const VARIANCE_FLOOR: f32 = 0.01;
const UNKNOWN_TYPE_VARIANCE: f32 = 4.0;
const UNKNOWN_TYPE_SHARE: f32 = 1e-3;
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
///
/// A drift needs no `squares`, and leaves them empty.
struct Moments {
    counts: Vec<f32>,
    sums: Vec<f32>,
    squares: Vec<f32>,
}

impl Moments {
    fn sum(parts: Vec<Self>) -> Self {
        let total = |field: fn(&Self) -> &Vec<f32>| {
            let sum_at = |at: usize| parts.iter().map(|part| field(part)[at]).sum();
            (0..field(&parts[0]).len()).map(sum_at).collect()
        };
        Self {
            counts: total(|m| &m.counts),
            sums: total(|m| &m.sums),
            squares: total(|m| &m.squares),
        }
    }
}

impl Mixture {
    /// Improves the components by `steps` rounds of expectation-maximisation.
    pub fn refit(mut self, context: &Context, events: Matrix, steps: usize) -> Result<Self> {
        let width = self.width(events)?;
        let pack = |chunk: Matrix| chunk.chunks(TILE_EVENTS).map(Blocks::of).collect();
        let chunks: Vec<Vec<Blocks>> = events.par_chunks(CHUNK).map(pack).collect();
        for _ in 0..steps {
            let densities = self.densities(&vec![0.0; width]);
            let parts =
                chunks.par_iter().map(|chunk| densities.moments::<true>(context, chunk.iter()));
            let moments = Moments::sum(parts.collect::<Result<_>>()?);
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
    pub fn drift(&self, context: &Context, events: Matrix, scaling: Scaling) -> Result<Drift> {
        let width = self.width(events)?;
        scaling.require_fits(events)?;
        let first = events.par_chunks(CHUNK).take(FIRST_EVENTS / CHUNK);
        let first: Vec<Vec<Blocks>> = first.map(|chunk| tiles(chunk, scaling).collect()).collect();
        let mut local = self.clone();
        local.means.extend(vec![0.0; width]);
        local.variances.extend(vec![UNKNOWN_TYPE_VARIANCE; width]);
        local.shares.push(UNKNOWN_TYPE_SHARE);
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
            let densities = local.densities(&drift.shift);
            let last = step + 1 == SHIFT_STEPS + ROAM_STEPS;
            let parts =
                events.par_chunks(CHUNK).take(if last { events.len() } else { first.len() });
            let parts = parts.enumerate().map(|(number, chunk)| match first.get(number) {
                Some(tiles) => densities.moments::<false>(context, tiles.iter()),
                None => densities.moments::<false>(context, tiles(chunk, scaling)),
            });
            let moments = Moments::sum(parts.collect::<Result<_>>()?);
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
        let (mut gradient, mut mass) = (vec![0.0; width], vec![1.0; width]);
        for (k, &share) in self.shares.iter().enumerate() {
            let count = moments.counts[k].max(1e-3);
            let familiar = (SWOLLEN * share * total / count).min(1.0).powi(4);
            drift.trust[k] = familiar * count / (count + 20.0);
            for (j, at) in (k * width..(k + 1) * width).enumerate() {
                drift.means[at] = moments.sums[at] / count;
                let weight = familiar * count / self.variances[at];
                gradient[j] += weight * (drift.means[at] - self.means[at]);
                mass[j] += weight;
            }
        }
        drift.shift = gradient.iter().zip(mass).map(|(gradient, mass)| gradient / mass).collect();
    }

    /// The number of markers, which the events must share.
    fn width(&self, events: Matrix) -> Result<usize> {
        let size = self.shares.len() * events.columns();
        require(size > 0 && !events.is_empty(), "a mixture needs a component and an event")?;
        require(
            self.means.len() == size && self.variances.len() == size,
            "the mixture and the events differ in markers",
        )?;
        Ok(events.columns())
    }

    fn densities(&self, shift: &[f32]) -> Densities {
        let scales: Vec<f32> = self.variances.iter().map(|v| (0.5 * LOG2_E / v).sqrt()).collect();
        let centres = self.means.iter().zip(shift.iter().cycle()).map(|(mean, shift)| mean + shift);
        let axes = centres.zip(&scales).map(|(c, &s)| [s, -c * s]).collect();
        let heights = (self.shares.iter().zip(scales.chunks(shift.len())))
            .map(|(share, scales)| share.log2() + scales.iter().map(|s| s.log2()).sum::<f32>())
            .collect();
        Densities { axes, heights }
    }
}

fn tiles(chunk: Matrix, scaling: Scaling) -> impl Iterator<Item = Blocks> {
    chunk.chunks(TILE_EVENTS).map(move |events| scaling.blocks(events))
}

/// Component k has log2 density `heights[k]` - Σ (x * scale + offset)² over its `axes`.
struct Densities {
    axes: Vec<[f32; 2]>,
    heights: Vec<f32>,
}

impl Densities {
    fn moments<const SQUARES: bool>(
        &self,
        context: &Context,
        tiles: impl Iterator<Item: Borrow<Blocks>>,
    ) -> Result<Moments> {
        context.check()?;
        Ok(dispatch!(context.level, simd => accumulate::<_, _, SQUARES>(simd, self, tiles)))
    }

    /// Per component, its density at each event over that of the event's likeliest component.
    #[inline(always)]
    fn relative<S: Simd>(&self, simd: S, tile: [&[Lanes]; TILE], out: &mut [[f32x16<S>; TILE]]) {
        let width = tile[0].len();
        let mut least = [f32x16::splat(simd, f32::MAX); TILE];
        for ((out, axes), &height) in out.iter_mut().zip(self.axes.chunks(width)).zip(&self.heights)
        {
            // Two blocks at a time, since four would not stay in the registers.
            for i in (0..TILE).step_by(2) {
                let mut depths = [f32x16::splat(simd, -height); 2];
                for ((first, second), &[scale, offset]) in tile[i].iter().zip(tile[i + 1]).zip(axes)
                {
                    for (depth, lanes) in depths.iter_mut().zip([first, second]) {
                        let distance = lanes.load(simd).mul_add(scale, offset);
                        *depth = distance.mul_add(distance, *depth);
                    }
                }
                out[i..i + 2].copy_from_slice(&depths);
            }
            for i in 0..TILE {
                least[i] = least[i].min(out[i]);
            }
        }
        for depths in out {
            for i in 0..TILE {
                depths[i] = exp2((least[i] - depths[i]).max(-40.0));
            }
        }
    }
}

#[simd]
fn accumulate<S: Simd, T: Iterator<Item: Borrow<Blocks>>, const SQUARES: bool>(
    simd: S,
    mixture: &Densities,
    tiles: T,
) -> Moments {
    let (zero, components) = (f32x16::splat(simd, 0.0), mixture.heights.len());
    let width = mixture.axes.len() / components;
    let (mut counts, mut sums) = (vec![zero; components], vec![zero; components * width]);
    let mut squares = vec![zero; if SQUARES { sums.len() } else { 0 }];
    let mut densities = vec![[zero; TILE]; components];
    let lanes = Lanes(std::array::from_fn(|lane| lane as f32)).load(simd);
    for blocks in tiles {
        let blocks: &Blocks = blocks.borrow();
        let last = (blocks.len() - 1) / LANES;
        let tile = std::array::from_fn(|i| &blocks.block(i.min(last))[..width]);
        mixture.relative(simd, tile, &mut densities);
        let mut units = [zero; TILE];
        for (i, unit) in units.iter_mut().enumerate() {
            for densities in &densities {
                *unit += densities[i];
            }
            // The lanes past the last event weigh nothing.
            let left = blocks.len().saturating_sub(i * LANES);
            *unit = lanes.simd_lt(left as f32).select((zero + 1.0) / *unit, zero);
        }
        for (k, sums) in sums.chunks_exact_mut(width).enumerate() {
            let mut shares = densities[k];
            for i in 0..TILE {
                shares[i] *= units[i];
                counts[k] += shares[i];
            }
            for (j, total) in (0..width).zip(sums) {
                let (mut sum, mut square) =
                    (*total, if SQUARES { squares[k * width + j] } else { zero });
                for i in 0..TILE {
                    let weighted = shares[i] * tile[i][j].load(simd);
                    sum += weighted;
                    square = weighted.mul_add(tile[i][j].load(simd), square);
                }
                *total = sum;
                if SQUARES {
                    squares[k * width + j] = square;
                }
            }
        }
    }
    Moments { counts: reduced(counts), sums: reduced(sums), squares: reduced(squares) }
}

#[inline(always)]
fn reduced<S: Simd>(vectors: Vec<f32x16<S>>) -> Vec<f32> {
    let mut totals = Vec::with_capacity(vectors.len());
    for vector in vectors {
        totals.push(vector.reduce_sum());
    }
    totals
}
