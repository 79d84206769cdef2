//! Faithful downsampling: representatives such that every event lies within sigma of one.
//!
//! Events are visited in a random order. Each joins the earliest representative within sigma, or
//! else becomes one.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{SeedableRng, seq::SliceRandom};
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::prepare::all_measurable;
use crate::simd::{Blocks, LANES, squared_distances, squared_distances_from};

/// The search ends when the count is within this share of the target.
const TOLERANCE: f64 = 0.05;
const PILOT_EVENTS: usize = 10_000;
const MAX_TRIALS: usize = 40;
const CHUNK: usize = 1024;
const UNCOVERED: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq)]
pub struct Downsample {
    /// The row of each representative, in the order of their choice.
    pub rows: Vec<u32>,
    /// Per event, the number of its representative.
    pub assignment: Vec<u32>,
    /// Per representative, the events assigned to it.
    pub counts: Vec<u32>,
    pub sigma: f32,
}

/// About `target` representatives; fewer if the events have fewer distinct values.
pub fn downsample(
    context: &Context,
    events: Matrix,
    target: usize,
    seed: u64,
) -> Result<Downsample> {
    require(!events.is_empty(), "there are no events")?;
    require(events.len() < UNCOVERED as usize, "there are more than 4 billion events")?;
    require(target > 0, "at least one representative is needed")?;
    require(
        all_measurable(context, events.values())?,
        "some values are NaN, infinite or absurdly large",
    )?;
    let mut order: Vec<u32> = (0..events.len() as u32).collect();
    order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
    let shuffled = Shuffled { events, order: &order };

    let mut search = Search::new(shuffled, target.min(events.len()));
    for pilot in [PILOT_EVENTS, events.len() / 5] {
        if (PILOT_EVENTS..events.len() / 2).contains(&pilot) {
            search.run(context, pilot, 3.0 * TOLERANCE)?;
        }
    }
    let cover = search.run(context, events.len(), TOLERANCE)?;

    let mut assignment = vec![0; events.len()];
    let mut counts = vec![0; cover.positions.len()];
    for (&row, &representative) in order.iter().zip(&cover.assignment) {
        assignment[row as usize] = representative;
        counts[representative as usize] += 1;
    }
    let rows = cover.positions.iter().map(|&position| order[position]).collect();
    Ok(Downsample { rows, assignment, counts, sigma: cover.sigma })
}

/// Events in the order of their visit. A sample may be too large to copy.
#[derive(Clone, Copy)]
struct Shuffled<'a> {
    events: Matrix<'a>,
    order: &'a [u32],
}

impl<'a> Shuffled<'a> {
    fn row(&self, position: usize) -> &'a [f32] {
        self.events.row(self.order[position] as usize)
    }

    fn rows(self) -> impl Iterator<Item = &'a [f32]> {
        self.order.iter().map(move |&row| self.events.row(row as usize))
    }
}

/// A secant search for sigma, in which the log of the count is nearly linear in the log of sigma.
struct Search<'a> {
    events: Shuffled<'a>,
    target: usize,
    log_sigma: f64,
    slope: f64,
}

impl<'a> Search<'a> {
    fn new(events: Shuffled<'a>, target: usize) -> Self {
        let pairs = events.rows().zip(events.rows().skip(1)).take(200);
        let mut gaps: Vec<f64> = pairs.map(|(a, b)| distance(a, b)).filter(|&d| d > 0.0).collect();
        gaps.sort_by(f64::total_cmp);
        let sigma = gaps.get(gaps.len() / 2).map_or(1.0, |median| 0.2 * median);
        let slope = -(events.row(0).len() as f64).min(6.0) * 0.7;
        Self { events, target, log_sigma: sigma.ln(), slope }
    }

    /// The best cover found of the first `length` events. Leaves a better sigma for the next run.
    fn run(&mut self, context: &Context, length: usize, tolerance: f64) -> Result<Cover> {
        let (mut too_small, mut too_large) = (f64::NEG_INFINITY, f64::INFINITY);
        let mut best: Option<(f64, Cover)> = None;
        let mut last: Option<(f64, f64)> = None;
        let mut trials = 0;
        loop {
            trials += 1;
            let tried = self.log_sigma;
            let cover = Cover::of(context, self.events, length, tried.exp() as f32, self.target)?;
            let miss = (cover.projected_count(self.events.order.len()) / self.target as f64).ln();
            let error = miss.exp_m1().abs();
            let whole = cover.assignment.len() == length;
            let at_best = error <= tolerance || (miss < 0.0 && cover.is_lossless(self.events));
            if whole && best.as_ref().is_none_or(|(least, _)| error < *least) {
                best = Some((error, cover));
            }
            *(if miss > 0.0 { &mut too_small } else { &mut too_large }) = tried;
            if let Some((before, missed)) = last.replace((tried, miss)) {
                // Counts are noisy, so one pair of trials may only change the slope so far.
                let secant = (miss - missed) / (tried - before);
                self.slope = secant.max(2.0 * self.slope).min(0.5 * self.slope);
            }
            let step = (-miss / self.slope).clamp(-1.0, 1.0);
            let inside = too_small < tried + step && tried + step < too_large;
            self.log_sigma = match () {
                () if inside => tried + step,
                () if at_best => tried,
                () => too_small.midpoint(too_large),
            };
            let exhausted = trials >= MAX_TRIALS || too_large - too_small < 1e-4;
            if let Some((_, cover)) = best.take_if(|_| at_best || exhausted) {
                return Ok(cover);
            }
        }
    }
}

fn distance(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
}

/// The outcome of one pass at one sigma, by position in the shuffled events.
struct Cover {
    positions: Vec<usize>,
    assignment: Vec<u32>,
    sigma: f32,
}

impl Cover {
    /// Covers the first `length` events, but stops early once it is far above `target`.
    fn of(
        context: &Context,
        events: Shuffled,
        length: usize,
        sigma: f32,
        target: usize,
    ) -> Result<Self> {
        let mut centres = Blocks::new(events.row(0).len(), f32::INFINITY);
        let (mut positions, mut assignment) = (Vec::new(), Vec::with_capacity(length));
        while assignment.len() < length && positions.len() <= 3 * target {
            // A wave meets the known representatives in parallel. The few events that are left
            // then meet each other in order, which gives the result of a plain sequential pass.
            let start = assignment.len();
            let end = length.min(start + (start / 2).max(64));
            assignment.resize(end, UNCOVERED);
            let wave = events.order[start..end].par_chunks(CHUNK);
            wave.zip(assignment[start..].par_chunks_mut(CHUNK)).try_for_each(|(order, assigned)| {
                let chunk = Shuffled { order, ..events };
                dispatch!(context.level, simd => assign(simd, &centres, sigma, chunk, assigned));
                context.check()
            })?;
            let known = centres.len() / LANES;
            for (position, assigned) in assignment.iter_mut().enumerate().skip(start) {
                if *assigned == UNCOVERED {
                    context.check()?;
                    let event = events.row(position);
                    let hit = dispatch!(context.level, simd => first_hit(simd, &centres, known, sigma, event));
                    *assigned = hit.unwrap_or_else(|| {
                        centres.push(event);
                        positions.push(position);
                        positions.len() as u32 - 1
                    });
                }
            }
        }
        Ok(Self { positions, assignment, sigma })
    }

    /// The count that this sigma would reach on `total` events. It grows as a slowly falling power.
    fn projected_count(&self, total: usize) -> f64 {
        let seen = self.assignment.len();
        let count = self.positions.len() as f64;
        let earlier = self.positions.partition_point(|&position| position <= seen / 8) as f64;
        let power = 0.8 * (count / earlier).log(8.0);
        count * (total as f64 / seen as f64).powf(power)
    }

    /// Whether every event equals its representative, so that no smaller sigma would find more.
    fn is_lossless(&self, events: Shuffled) -> bool {
        let centres = self.assignment.iter().map(|&k| events.row(self.positions[k as usize]));
        centres.zip(events.rows()).all(|(centre, event)| centre == event)
    }
}

/// Gives each event its first centre within sigma. Block by block, so that no branch is a guess.
#[simd]
fn assign<S: Simd>(simd: S, centres: &Blocks, sigma: f32, events: Shuffled, assigned: &mut [u32]) {
    let rows: Vec<&[f32]> = events.rows().collect();
    events.events.prefetch(events.order);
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
fn first_hit<S: Simd>(
    simd: S,
    centres: &Blocks,
    first_block: usize,
    sigma: f32,
    event: &[f32],
) -> Option<u32> {
    for (index, block) in centres.iter().enumerate().skip(first_block) {
        let hits = squared_distances(simd, block, event).simd_le(sigma * sigma).to_bitmask();
        if hits != 0 {
            return Some((index * LANES) as u32 + hits.trailing_zeros());
        }
    }
    None
}
