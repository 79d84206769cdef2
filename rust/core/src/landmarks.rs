//! Standardised events and the nearest landmark of each, from which a sample's signature is counted.

use fearless_simd::{dispatch, f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES};

const CHUNK: usize = 512;

/// Each value, held within its column's `low` and `high`, less the `mean`, times the `gain`.
pub fn standardise(events: Matrix, [low, high, mean, gain]: [&[f32]; 4]) -> Result<Vec<f32>> {
    let columns = events.columns();
    require([low, high, mean, gain].map(<[f32]>::len) == [columns; 4], "the markers differ")?;
    // Several rows at a time fill the vectors, however few the markers.
    let [low, high, mean, gain] = [low, high, mean, gain].map(|row| row.repeat(LANES));
    let mut standard = Vec::with_capacity(events.values().len());
    for values in events.values().chunks(LANES * columns) {
        let held =
            values.iter().zip(&low).zip(&high).map(|((v, &low), &high)| v.max(low).min(high));
        standard.extend(held.zip(&mean).zip(&gain).map(|((v, mean), gain)| (v - mean) * gain));
    }
    Ok(standard)
}

/// For each event, the index of the nearest landmark; the lowest wins a tie.
///
/// Distances come from dot products, so values should be centred and of a few units.
pub fn nearest(context: &Context, events: Matrix, landmarks: Matrix) -> Result<Vec<u32>> {
    require(!landmarks.is_empty(), "there must be a landmark")?;
    require(events.columns() == landmarks.columns(), "events and landmarks differ in markers")?;
    let halves: Vec<f32> =
        landmarks.rows().map(|row| row.iter().map(|v| 0.5 * v * v).sum()).collect();
    let mut found = vec![0; events.len()];
    events.par_chunks(CHUNK).zip(found.par_chunks_mut(CHUNK)).try_for_each(|(chunk, found)| {
        let blocks = Blocks::from_rows(chunk.rows(), chunk.columns(), 0.0);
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
