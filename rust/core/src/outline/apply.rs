//! Lays an outline over one sample's events.

use fearless_simd::{dispatch, i32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{Blocks, Lanes};

use super::edge::{Edge, Verdict, require_sound};

const CHUNK: usize = 8192;
pub const PROFILE_BINS: usize = 120;
pub const PROFILE_STEP: f32 = 0.05;

/// The events that miss no clause by more than its `reaches`, and their chances of being inside.
pub fn scores(
    context: &Context,
    events: Matrix,
    edges: &[Edge],
    cuts: &[f32],
    reaches: &[f32],
) -> Result<(Vec<i64>, Vec<f32>)> {
    require_sound(edges, cuts, events.columns())?;
    require(reaches.len() == edges.len(), "each edge needs a reach")?;
    let widened = edges.iter().zip(cuts).zip(reaches).map(|((&e, cut), reach)| (e, cut - reach));
    let widened: Vec<(Edge, f32)> = widened.collect();
    let score = |(number, chunk): (usize, Matrix)| {
        context.check()?;
        let near = prefilter(chunk, &widened);
        let blocks = Blocks::from_rows(near.iter().map(|&i| chunk.row(i)), chunk.columns(), 0.0);
        let mut chances = dispatch!(context.level, simd => chances(simd, &blocks, edges, cuts));
        chances.truncate(near.len());
        Ok((near.iter().map(|&i| (number * CHUNK + i) as i64).collect(), chances))
    };
    let (rows, chances): (Vec<Vec<i64>>, Vec<Vec<f32>>) =
        events.par_chunks(CHUNK).enumerate().map(score).collect::<Result<_>>()?;
    Ok((rows.concat(), chances.concat()))
}

/// Clauses come in the order that they were found, so the first leaves few rows for the others.
fn prefilter(events: Matrix, lines: &[(Edge, f32)]) -> Vec<usize> {
    let mut clauses = lines.chunk_by(|_, (next, _)| next.or_previous);
    let mut rows = vec![0; events.len()];
    let first = clauses.next().unwrap_or_default();
    let count = passing(first, events.rows().enumerate(), &mut rows);
    rows.truncate(count);
    let mut spare = rows.clone();
    for clause in clauses {
        let count = passing(clause, rows.iter().map(|&i| (i, events.row(i))), &mut spare);
        std::mem::swap(&mut rows, &mut spare);
        rows.truncate(count);
    }
    rows
}

/// Writes the numbers of the events that meet `clause` to `out`, and returns how many there are.
#[inline(always)]
fn passing<'a>(
    clause: &[(Edge, f32)],
    events: impl Iterator<Item = (usize, &'a [f32])>,
    out: &mut [usize],
) -> usize {
    // Every number is written, because a branch would often be mispredicted.
    let mut keep = |kept: usize, number: usize, passes: bool| {
        out[kept] = number;
        kept + usize::from(passes)
    };
    match *clause {
        [] => events.fold(0, |kept, (i, _)| keep(kept, i, true)),
        [(a, cut)] => events.fold(0, |kept, (i, row)| keep(kept, i, a.along(row) > cut)),
        [(a, first), (b, second), ..] => events.fold(0, |kept, (i, row)| {
            keep(kept, i, (a.along(row) > first) | (b.along(row) > second))
        }),
    }
}

#[simd]
fn chances<S: Simd>(simd: S, blocks: &Blocks, edges: &[Edge], cuts: &[f32]) -> Vec<f32> {
    let (mut verdict, mut chances) = (Verdict::new(simd), Vec::new());
    for block in blocks.iter() {
        verdict.judge(edges.iter().zip(cuts.iter().copied()), block);
        chances.extend(verdict.inside.to_array());
    }
    chances
}

/// Per edge, a histogram along it of the events that meet the other clauses: the plot that a
/// scientist would see when placing that edge. Each is centred on the edge's entry in `middles`.
pub fn profiles(
    context: &Context,
    events: Matrix,
    weights: &[f32],
    edges: &[Edge],
    cuts: &[f32],
    middles: &[f32],
) -> Result<Vec<f32>> {
    require_sound(edges, cuts, events.columns())?;
    require(middles.len() == edges.len(), "each edge needs a middle")?;
    require(weights.len() == events.len(), "each event needs a weight")?;
    let blocks = Blocks::from_rows(events.rows(), events.columns(), 0.0);
    let weights = Lanes::pack(weights.iter().copied(), 0.0);
    Ok(dispatch!(context.level, simd => histograms(simd, &blocks, &weights, edges, cuts, middles)))
}

#[simd]
fn histograms<S: Simd>(
    simd: S,
    blocks: &Blocks,
    weights: &[Lanes],
    edges: &[Edge],
    cuts: &[f32],
    middles: &[f32],
) -> Vec<f32> {
    // The bin at each end collects what is out of range.
    let mut counts = vec![[0.0; PROFILE_BINS + 2]; edges.len()];
    let mut verdict = Verdict::new(simd);
    for (block, weights) in blocks.iter().zip(weights) {
        verdict.judge(edges.iter().zip(cuts.iter().copied()), block);
        for (index, (edge, counts)) in edges.iter().zip(&mut counts).enumerate() {
            let offset = (edge.along_lanes(simd, block) - middles[index]) * PROFILE_STEP.recip();
            let place = offset + (PROFILE_BINS / 2 + 1) as f32;
            let places: i32x16<S> = place.max(0.0).min((PROFILE_BINS + 1) as f32).to_int();
            let masses = verdict.others(index) * weights.load(simd);
            for (&place, mass) in places.as_array().iter().zip(masses.to_array()) {
                counts[(place as usize).min(PROFILE_BINS + 1)] += mass;
            }
        }
    }
    counts.iter().flat_map(|counts| &counts[1..=PROFILE_BINS]).copied().collect()
}
