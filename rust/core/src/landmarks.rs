//! What a sample is compared by: its markers' histograms, and each event's nearest landmark.

use fearless_simd::{dispatch, f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES};

const CHUNK: usize = 512;

/// Per marker: a value is held within `low` and `high`, less the `mean`, times the `gain`.
#[derive(Clone, Copy, Debug)]
pub struct Scaling<'a> {
    pub low: &'a [f32],
    pub high: &'a [f32],
    pub mean: &'a [f32],
    pub gain: &'a [f32],
}

impl Scaling<'_> {
    pub(crate) fn require_fits(&self, events: Matrix) -> Result<()> {
        let lengths = [self.low, self.high, self.mean, self.gain].map(<[f32]>::len);
        require(lengths == [events.columns(); 4], "the scaling and the events differ in markers")
    }

    pub fn standardise(&self, events: Matrix) -> Result<Vec<f32>> {
        self.require_fits(events)?;
        // Several rows at a time fill the vectors, however few the markers.
        let [low, high, mean, gain] =
            [self.low, self.high, self.mean, self.gain].map(|row| row.repeat(LANES));
        let mut all = events.values().to_vec();
        for values in all.chunks_mut(low.len()) {
            for j in 0..values.len() {
                values[j] = standard(values[j], low[j], high[j], mean[j], gain[j]);
            }
        }
        Ok(all)
    }

    /// Kernels standardise a few events at a time, which spares them a copy of all.
    pub(crate) fn blocks(&self, events: Matrix) -> Blocks {
        let mut blocks = Blocks::of(events);
        for block in blocks.iter_mut() {
            for (j, lanes) in block.iter_mut().enumerate() {
                let [low, high, mean, gain] =
                    [self.low[j], self.high[j], self.mean[j], self.gain[j]];
                lanes.0 = lanes.0.map(|value| standard(value, low, high, mean, gain));
            }
        }
        blocks
    }
}

#[inline(always)]
fn standard(value: f32, low: f32, high: f32, mean: f32, gain: f32) -> f32 {
    (value.max(low).min(high) - mean) * gain
}

/// Per marker, the events in each of `bins` steps from `low` to `high`. The ends take all beyond.
pub fn histograms(events: Matrix, low: &[f32], high: &[f32], bins: usize) -> Result<Vec<f32>> {
    let markers = events.columns();
    require(low.len() == markers && high.len() == markers, "each marker needs an axis")?;
    require(bins > 0, "a histogram needs a bin")?;
    let gains: Vec<f32> = low.iter().zip(high).map(|(l, h)| bins as f32 / (h - l)).collect();
    let mut counts = vec![0_u32; markers * bins];
    for row in events.rows() {
        let places = row.iter().zip(low).zip(&gains).map(|((v, low), gain)| (v - low) * gain);
        for (counts, place) in counts.chunks_exact_mut(bins).zip(places) {
            counts[(place as u32 as usize).min(bins - 1)] += 1;
        }
    }
    Ok(counts.into_iter().map(|count| count as f32).collect())
}

/// For each event, the index of the nearest landmark; the lowest wins a tie.
///
/// Distances come from dot products, so the landmarks are standardised, as the events will be.
pub fn nearest(
    context: &Context,
    events: Matrix,
    scaling: Scaling,
    landmarks: Matrix,
) -> Result<Vec<u32>> {
    require(!landmarks.is_empty(), "there must be a landmark")?;
    require(events.columns() == landmarks.columns(), "events and landmarks differ in markers")?;
    scaling.require_fits(events)?;
    let halves: Vec<f32> =
        landmarks.rows().map(|row| row.iter().map(|v| 0.5 * v * v).sum()).collect();
    let mut found = vec![0; events.len()];
    events.par_chunks(CHUNK).zip(found.par_chunks_mut(CHUNK)).try_for_each(|(chunk, found)| {
        let blocks = scaling.blocks(chunk);
        dispatch!(context.level, simd => search(simd, &blocks, landmarks, &halves, found));
        context.check()
    })?;
    Ok(found)
}

#[simd]
fn search<S: Simd>(simd: S, blocks: &Blocks, landmarks: Matrix, halves: &[f32], found: &mut [u32]) {
    // Two blocks at a time share each landmark's loads and keep both multipliers busy.
    for (pair, found) in found.chunks_mut(2 * LANES).enumerate() {
        let first = blocks.block(2 * pair);
        let second = blocks.block(2 * pair + usize::from(found.len() > LANES));
        let mut best = [f32x16::splat(simd, f32::NEG_INFINITY); 2];
        let mut owner = [u32x16::splat(simd, 0); 2];
        for (index, (landmark, half)) in (0..).zip(landmarks.rows().zip(halves)) {
            let mut closeness = [f32x16::splat(simd, -half); 2];
            for ((a, b), &value) in first.iter().zip(second).zip(landmark) {
                closeness[0] = a.load(simd).mul_add(value, closeness[0]);
                closeness[1] = b.load(simd).mul_add(value, closeness[1]);
            }
            for i in 0..2 {
                let closer = closeness[i].simd_gt(best[i]);
                owner[i] = closer.select(u32x16::splat(simd, index), owner[i]);
                best[i] = best[i].max(closeness[i]);
            }
        }
        for (found, owner) in found.chunks_mut(LANES).zip(owner) {
            found.copy_from_slice(&owner.as_slice()[..found.len()]);
        }
    }
}
