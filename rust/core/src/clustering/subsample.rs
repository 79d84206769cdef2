//! Random samples that depend on the events' values alone, and so not on the order of the rows.

use rayon::prelude::*;

use super::CHUNK;
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;

/// Finite events, each standing for its weight of events if it was itself drawn from more.
#[derive(Clone, Copy)]
pub struct Events<'a> {
    pub(super) values: Matrix<'a>,
    weights: Option<&'a [f32]>,
}

impl<'a> Events<'a> {
    pub fn new(values: Matrix<'a>, weights: Option<&'a [f32]>) -> Result<Self> {
        require(!values.is_empty(), "there are no events")?;
        let valid =
            |weights: &[f32]| weights.len() == values.len() && weights.iter().all(|&w| w >= 1.0);
        require(weights.is_none_or(valid), "each event needs a weight of one or more")?;
        Ok(Self { values, weights })
    }

    #[inline(always)]
    pub(super) fn weight(&self, row: usize) -> f32 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub(super) fn mass(&self) -> f64 {
        self.weights
            .map_or(self.values.len() as f64, |all| all.iter().copied().map(f64::from).sum())
    }
}

/// One drawn event, which stands for `weight` events.
#[derive(Clone, Copy, Debug)]
pub(super) struct Draw {
    pub row: usize,
    pub hash: u64,
    pub weight: f32,
}

#[inline(always)]
pub(super) fn mix(state: u64, value: u64) -> u64 {
    let product = u128::from(state ^ value ^ 0x2d35_8dcc_aa6c_78a5) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// A hash as a number in [0, 1).
#[inline(always)]
pub(super) fn uniform(hash: u64) -> f32 {
    (hash >> 40) as i32 as f32 / (1 << 24) as f32
}

#[inline(always)]
fn hash(row: &[f32], seed: u64) -> u64 {
    let (pairs, odd) = row.as_chunks::<2>();
    let bits = |value: &f32| u64::from(value.to_bits());
    let state = pairs.iter().fold(seed, |state, [a, b]| mix(state, bits(a) | bits(b) << 32));
    mix(state, odd.first().map_or(0, bits))
}

/// The rows that each have this `chance`. Their values decide, so any split into blocks agrees.
pub fn uniform_rows(context: &Context, events: Matrix, chance: f32) -> Result<Vec<usize>> {
    let pieces = events.par_chunks(CHUNK).enumerate().flat_map_iter(|(index, values)| {
        let rows = values.rows().zip(index * CHUNK..);
        rows.filter(|(values, _)| uniform(hash(values, 0)) < chance).map(|(_, row)| row)
    });
    let rows = pieces.collect();
    context.check().map(|()| rows)
}

/// Draws about `size` events, in random order, each with a chance that `chances` writes.
///
/// Identical events share a hash, so they are drawn all or none. Where that leaves too few
/// distinct ones, every chance is raised and the draw repeated.
pub(super) fn draw(
    context: &Context,
    events: Events,
    size: usize,
    seed: u64,
    chances: impl Fn(Matrix, &mut [f32]) + Sync,
) -> Result<Vec<Draw>> {
    let seed = mix(0, seed);
    let mut boost = 1.0;
    loop {
        let found = events
            .values
            .par_chunks(CHUNK)
            .enumerate()
            .try_fold(Tally::default, |mut found, (index, values)| {
                let mut buffer = [0.0; CHUNK];
                chances(values, &mut buffer[..values.len()]);
                for ((values, chance), row) in values.rows().zip(&buffer).zip(index * CHUNK..) {
                    let weight = events.weight(row);
                    let hash = hash(values, seed ^ u64::from(weight.to_bits()));
                    let chance = chance * boost * weight;
                    if uniform(hash) < chance {
                        // A low hash got it drawn, so a fresh one gives its place in the order.
                        let (hash, weight) = (mix(hash, 0), weight / chance.min(1.0));
                        found.events.push((Draw { row, hash, weight }, 1));
                    }
                }
                context.check().map(|()| found.deduplicate(2 * size))
            })
            .try_reduce(Tally::default, |mut found, more| {
                found.events.extend(more.events);
                Ok(found.deduplicate(2 * size))
            })?
            .deduplicate(1);
        let distinct = found.events.len();
        if 2 * distinct >= size || found.copies() == events.values.len() || boost.is_infinite() {
            return Ok(found.draws(size));
        }
        boost *= size as f32 / (distinct as f32).max(0.5);
    }
}

/// Drawn events and how often each occurs. The first `sorted` are distinct, and in order of hash.
#[derive(Default)]
struct Tally {
    events: Vec<(Draw, usize)>,
    sorted: usize,
}

impl Tally {
    /// Counts repeated events as one, once `pending` or more have come since the last time.
    fn deduplicate(mut self, pending: usize) -> Self {
        if self.events.len() >= self.sorted + pending {
            self.events = by_hash(&self.events);
            self.events.dedup_by(|(drawn, copies), (kept, total)| {
                *total += if drawn.hash == kept.hash { *copies } else { 0 };
                drawn.hash == kept.hash
            });
            self.sorted = self.events.len();
        }
        self
    }

    fn copies(&self) -> usize {
        self.events.iter().map(|(_, copies)| copies).sum()
    }

    /// Repeated events are thinned to fit `size`, keeping their weight and at least one copy.
    fn draws(self, size: usize) -> Vec<Draw> {
        let share = (size as f64 / self.copies() as f64).min(1.0);
        let mut draws = Vec::with_capacity(self.events.len());
        for (drawn, copies) in self.events {
            let kept = 1 + ((copies - 1) as f64 * share) as usize;
            let first = Draw { weight: drawn.weight * copies as f32 / kept as f32, ..drawn };
            let next = |last: &Draw| Some(Draw { hash: mix(last.hash, 1), ..first });
            draws.extend(std::iter::successors(Some(first), next).take(kept));
        }
        draws.sort_unstable_by_key(|drawn| drawn.hash);
        draws
    }
}

/// Hashes are uniform, so their top bits all but sort them.
fn by_hash(events: &[(Draw, usize)]) -> Vec<(Draw, usize)> {
    let buckets = events.len() / 2 + 1;
    let bucket = |drawn: &Draw| (((drawn.hash >> 32) * buckets as u64) >> 32) as usize;
    let mut ends = vec![0; buckets + 1];
    events.iter().for_each(|(drawn, _)| ends[bucket(drawn) + 1] += 1);
    (1..buckets).for_each(|next| ends[next] += ends[next - 1]);
    let mut sorted = events.to_vec();
    for event in events {
        let end = &mut ends[bucket(&event.0)];
        sorted[*end] = *event;
        *end += 1;
    }
    let mut start = 0;
    for &end in &ends[..buckets] {
        sorted[start..end].sort_unstable_by_key(|(drawn, _)| drawn.hash);
        start = end;
    }
    sorted
}
