//! Lays a boundary over one sample's events.

use fearless_simd::{dispatch, i32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{LANES, Lanes};

use super::edge::{Edge, Evaluation, require_valid};

/// Few enough that a chunk stays in the second-level cache from clause to clause.
const CHUNK_VALUES: usize = 1 << 15;
const PROFILE_CHUNK: usize = 1280;
pub const PROFILE_BINS: usize = 120;
pub const PROFILE_STEP: f32 = 0.05;

/// The events that miss no clause by more than its `reaches`, and their chances of being inside.
pub fn scores(
    context: &Context,
    events: Matrix,
    edges: &[Edge],
    thresholds: &[f32],
    reaches: &[f32],
) -> Result<(Vec<i64>, Vec<f32>)> {
    require_valid(edges, thresholds, events.columns())?;
    require(reaches.len() == edges.len(), "each edge needs a reach")?;
    let widened = edges
        .iter()
        .zip(thresholds)
        .zip(reaches)
        .map(|((&e, threshold), reach)| (e, threshold - reach));
    let widened: Vec<(Edge, f32)> = widened.collect();
    let size = CHUNK_VALUES.div_ceil(events.columns());
    let score = |(number, chunk): (usize, Matrix)| {
        context.check()?;
        let near = prefilter(chunk, &widened);
        let chances =
            dispatch!(context.level, simd => chances(simd, chunk, &near, edges, thresholds));
        Ok((near.iter().map(|&i| (number * size + i) as i64).collect(), chances))
    };
    let (rows, chances): (Vec<Vec<i64>>, Vec<Vec<f32>>) =
        events.par_chunks(size).enumerate().map(score).collect::<Result<_>>()?;
    Ok((joined(&rows), joined(&chances)))
}

/// `concat` on all threads: with an abundant population, fresh memory is much of the cost.
fn joined<T: Copy + Default + Send + Sync>(parts: &[Vec<T>]) -> Vec<T> {
    let mut whole = vec![T::default(); parts.iter().map(Vec::len).sum()];
    let mut rest = &mut whole[..];
    let places: Vec<_> = parts.iter().filter_map(|part| rest.split_off_mut(..part.len())).collect();
    places.into_par_iter().zip(parts).for_each(|(place, part)| place.copy_from_slice(part));
    whole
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
        [(a, threshold)] => {
            events.fold(0, |kept, (i, row)| keep(kept, i, a.along(row) > threshold))
        }
        [(a, first), (b, second), ..] => events.fold(0, |kept, (i, row)| {
            keep(kept, i, (a.along(row) > first) | (b.along(row) > second))
        }),
    }
}

#[simd]
fn chances<S: Simd>(
    simd: S,
    events: Matrix,
    rows: &[usize],
    edges: &[Edge],
    thresholds: &[f32],
) -> Vec<f32> {
    let (mut evaluation, mut block) = (Evaluation::new(simd), Gathered::new(events, edges));
    let mut chances = Vec::with_capacity(rows.len() + LANES);
    for some in rows.chunks(LANES) {
        evaluation.evaluate(
            edges.iter().zip(thresholds.iter().copied()),
            block.load(some.iter().copied()),
        );
        chances.extend(evaluation.inside.to_array());
    }
    chances.truncate(rows.len());
    chances
}

/// Up to sixteen events as a block, in which only the markers of some edges are filled.
struct Gathered<'a> {
    events: Matrix<'a>,
    markers: Vec<usize>,
    lanes: Vec<Lanes>,
}

impl<'a> Gathered<'a> {
    fn new(events: Matrix<'a>, edges: &[Edge]) -> Self {
        let used = |j: &usize| edges.iter().any(|edge| edge.markers.contains(j));
        let markers = (0..events.columns()).filter(used).collect();
        Self { events, markers, lanes: vec![Lanes([0.0; LANES]); events.columns()] }
    }

    #[inline(always)]
    fn load(&mut self, rows: impl Iterator<Item = usize> + Clone) -> &[Lanes] {
        let (values, width) = (self.events.values(), self.events.columns());
        for &j in &self.markers {
            for (lane, row) in self.lanes[j].0.iter_mut().zip(rows.clone()) {
                *lane = values[row * width + j];
            }
        }
        &self.lanes
    }
}

/// Per edge, a histogram along it of the events that meet the other clauses: the plot that a
/// scientist would see when placing that edge. Each is centred on the edge's entry in `middles`.
pub fn profiles(
    context: &Context,
    events: Matrix,
    weights: &[f32],
    edges: &[Edge],
    thresholds: &[f32],
    middles: &[f32],
) -> Result<Vec<f32>> {
    require_valid(edges, thresholds, events.columns())?;
    require(middles.len() == edges.len(), "each edge needs a middle")?;
    require(weights.len() == events.len(), "each event needs a weight")?;
    let chunks = events.par_chunks(PROFILE_CHUNK).zip(weights.par_chunks(PROFILE_CHUNK));
    let count = |(events, weights): (Matrix, &[f32])| {
        dispatch!(context.level, simd => {
            histograms(simd, events, weights, edges, thresholds, middles)
        })
    };
    let mut totals = vec![0.0; edges.len() * PROFILE_BINS];
    for counts in chunks.map(count).collect::<Vec<_>>() {
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    Ok(totals)
}

#[simd]
fn histograms<S: Simd>(
    simd: S,
    events: Matrix,
    weights: &[f32],
    edges: &[Edge],
    thresholds: &[f32],
    middles: &[f32],
) -> Vec<f32> {
    // The bin at each end collects what is out of range.
    let mut counts = vec![[0.0; PROFILE_BINS + 2]; edges.len()];
    let (mut evaluation, mut gathered) = (Evaluation::new(simd), Gathered::new(events, edges));
    for (start, weights) in (0..).step_by(LANES).zip(weights.chunks(LANES)) {
        let block = gathered.load(start..start + weights.len());
        evaluation.evaluate(edges.iter().zip(thresholds.iter().copied()), block);
        for (index, (edge, counts)) in edges.iter().zip(&mut counts).enumerate() {
            let offset = (edge.along_lanes(simd, block) - middles[index]) * PROFILE_STEP.recip();
            let place = offset + (PROFILE_BINS / 2 + 1) as f32;
            let places: i32x16<S> = place.max(0.0).min((PROFILE_BINS + 1) as f32).to_int();
            let masses = evaluation.others(index).to_array().into_iter().zip(weights);
            for (&place, (chance, weight)) in places.as_array().iter().zip(masses) {
                counts[(place as usize).min(PROFILE_BINS + 1)] += chance * weight;
            }
        }
    }
    counts.iter().flat_map(|counts| &counts[1..=PROFILE_BINS]).copied().collect()
}
