//! One pass over the events at one sigma.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use rand::{Rng, seq::SliceRandom};
use rayon::prelude::*;

use crate::context::Context;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES, squared_distances, squared_distances_from};

const CHUNK: usize = 1024;
pub(super) const UNCOVERED: u32 = u32::MAX;

/// The representatives of the events seen so far.
pub(super) struct Cover<'a> {
    events: Matrix<'a>,
    pub sigma: f32,
    pub rows: Vec<u32>,
    pub seen: usize,
    /// Per representative, how many events had been seen when it was chosen.
    births: Vec<usize>,
    centres: Blocks,
    /// Past this many representatives, the pass gives up.
    most: usize,
}

impl<'a> Cover<'a> {
    pub fn new(events: Matrix<'a>, sigma: f32, most: usize) -> Self {
        let centres = Blocks::new(events.columns(), f32::INFINITY);
        Self { events, sigma, rows: Vec::new(), seen: 0, births: Vec::new(), centres, most }
    }

    /// The representative of each of `rows` in turn, which stand for the next `span` events.
    pub fn visit(&mut self, context: &Context, rows: &[u32], span: usize) -> Result<Vec<u32>> {
        let before = self.seen;
        let seen =
            |visited: usize| before + (visited * span).checked_div(rows.len()).unwrap_or(span);
        let mut assignment = Vec::with_capacity(rows.len());
        while assignment.len() < rows.len() && self.rows.len() <= self.most {
            // A wave meets the known representatives in parallel. The few events that are left
            // then meet each other in order, which gives the result of a plain sequential pass.
            let start = assignment.len();
            let end = rows.len().min(start + (start / 2).max(64));
            assignment.resize(end, UNCOVERED);
            let wave = rows[start..end].par_chunks(CHUNK);
            wave.zip(assignment[start..].par_chunks_mut(CHUNK)).try_for_each(
                |(rows, assigned)| {
                    dispatch!(context.level, simd => assign(simd, self, rows, assigned));
                    context.check()
                },
            )?;
            let known = self.centres.len() / LANES;
            for position in start..end {
                if assignment[position] == UNCOVERED {
                    context.check()?;
                    let event = self.events.row(rows[position] as usize);
                    let hit = dispatch!(context.level, simd => first_hit(simd, self, known, event));
                    assignment[position] = hit.unwrap_or_else(|| {
                        self.centres.push(event);
                        self.births.push(seen(position));
                        self.rows.push(rows[position]);
                        self.rows.len() as u32 - 1
                    });
                }
            }
        }
        self.seen = seen(assignment.len());
        Ok(assignment)
    }

    /// The representative of every event, by row, with the `drawn` ones visited first.
    ///
    /// Order matters only to events that no representative covers yet. So the rest are swept as
    /// they lie in memory, and only those left over are shuffled.
    pub fn visit_all(
        &mut self,
        context: &Context,
        drawn: &[u32],
        mut random: impl Rng,
    ) -> Result<Vec<u32>> {
        let first = self.visit(context, drawn, drawn.len())?;
        if first.len() < drawn.len() {
            return Ok(Vec::new());
        }
        let mut assignment: Vec<u32> =
            rayon::iter::repeat_n(UNCOVERED, self.events.len()).collect();
        scatter(&mut assignment, drawn, &first);
        let swept = assignment.par_chunks_mut(CHUNK).enumerate().map(|(index, assignment)| {
            let start = index * CHUNK;
            let open = (start as u32..).zip(&*assignment).filter(|&(_, &k)| k == UNCOVERED);
            let mut rows: Vec<u32> = open.map(|(row, _)| row).collect();
            let mut found = vec![UNCOVERED; rows.len()];
            dispatch!(context.level, simd => assign(simd, self, &rows, &mut found));
            rows.iter().zip(found).for_each(|(&row, k)| assignment[row as usize - start] = k);
            rows.retain(|&row| assignment[row as usize - start] == UNCOVERED);
            context.check().map(|()| rows)
        });
        let mut left = swept.collect::<Result<Vec<_>>>()?.concat();
        left.shuffle(&mut random);
        let last = self.visit(context, &left, self.events.len() - drawn.len())?;
        scatter(&mut assignment, &left, &last);
        Ok(assignment)
    }

    /// The count that this sigma would reach on all events. It grows as a slowly falling power.
    pub fn projected_count(&self) -> f64 {
        let count = self.rows.len() as f64;
        let earlier = self.births.partition_point(|&birth| birth <= self.seen / 8) as f64;
        let power = 0.8 * (count / earlier).log(8.0);
        count * (self.events.len() as f64 / self.seen as f64).powf(power)
    }
}

fn scatter(assignment: &mut [u32], rows: &[u32], found: &[u32]) {
    rows.iter().zip(found).for_each(|(&row, &k)| assignment[row as usize] = k);
}

/// Gives each event its first centre within sigma. Block by block, so that no branch is a guess.
#[simd]
fn assign<S: Simd>(simd: S, cover: &Cover, rows: &[u32], assigned: &mut [u32]) {
    let Cover { events, centres, sigma, .. } = cover;
    events.prefetch(rows);
    let rows: Vec<&[f32]> = rows.iter().map(|&row| events.row(row as usize)).collect();
    let mut pending: Vec<usize> = (0..rows.len()).collect();
    for (first, block) in (0..).step_by(LANES).zip(centres.iter()) {
        let Some(&last) = pending.last() else { return };
        let (waiting, mut left) = (pending.len(), 0);
        pending.resize(waiting.next_multiple_of(4), last);
        for start in (0..waiting).step_by(4) {
            let four: [usize; 4] = std::array::from_fn(|k| pending[start + k]);
            let distances = squared_distances_from(simd, block, four.map(|k| rows[k]));
            for k in 0..4 {
                let hits = distances[k].simd_le(sigma * sigma).to_bitmask();
                assigned[four[k]] = first + hits.trailing_zeros();
                pending[left] = four[k];
                left += usize::from((hits == 0) & (start + k < waiting));
            }
        }
        pending.truncate(left);
    }
    pending.into_iter().for_each(|row| assigned[row] = UNCOVERED);
}

#[simd]
fn first_hit<S: Simd>(simd: S, cover: &Cover, first_block: usize, event: &[f32]) -> Option<u32> {
    let radius = cover.sigma * cover.sigma;
    for (index, block) in cover.centres.iter().enumerate().skip(first_block) {
        let hits = squared_distances(simd, block, event).simd_le(radius).to_bitmask();
        if hits != 0 {
            return Some((index * LANES) as u32 + hits.trailing_zeros());
        }
    }
    None
}
