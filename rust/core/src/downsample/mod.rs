//! Faithful downsampling: representatives such that every event lies within sigma of one.
//!
//! Events are visited in a random order. Each joins the earliest representative within sigma, or
//! else becomes one.

mod cover;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng, seq::SliceRandom};
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::prepare::all_measurable;
use cover::{Cover, UNCOVERED};

/// The search ends when the count is within this share of the target.
const TOLERANCE: f64 = 0.05;
const PILOT_EVENTS: usize = 10_000;
/// This many events, or an eighth if that is more, are drawn before the rest are swept.
const LEAST_DRAWN: usize = 50_000;
const MAX_TRIALS: usize = 40;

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
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (drawn, measurable) = rayon::join(
        || draw(events.len(), &mut random),
        || all_measurable(context, events.values()),
    );
    require(measurable?, "some values are NaN, infinite or absurdly large")?;

    let mut search = Search::new(events, &drawn, target.min(events.len()));
    for pilot in [PILOT_EVENTS, drawn.len()].into_iter().filter(|&size| size < events.len() / 2) {
        let visit = |cover: &mut Cover| cover.visit(context, &drawn[..pilot], pilot);
        search.run(3.0 * TOLERANCE, pilot, |position| drawn[position] as usize, visit)?;
    }
    let visit = |cover: &mut Cover| cover.visit_all(context, &drawn, random.clone());
    let (cover, assignment) = search.run(TOLERANCE, events.len(), |row| row, visit)?;
    let counts = count(&assignment, cover.rows.len());
    Ok(Downsample { rows: cover.rows, assignment, counts, sigma: cover.sigma })
}

/// Rows in random order: one from each of equal stretches, which is far quicker than any of all.
fn draw(rows: usize, random: &mut impl Rng) -> Vec<u32> {
    let size = LEAST_DRAWN.max(rows / 8).min(rows) as u64;
    let mut drawn: Vec<u32> = (0..size as u32).collect();
    drawn.shuffle(random);
    for stretch in &mut drawn {
        let [start, end] = [0, 1].map(|k| (u64::from(*stretch + k) * rows as u64 / size) as u32);
        *stretch = random.random_range(start..end);
    }
    drawn
}

fn count(assignment: &[u32], representatives: usize) -> Vec<u32> {
    let pieces = assignment.par_chunks(1 << 18).map(|piece| {
        let mut counts = vec![0; representatives];
        piece.iter().for_each(|&representative| counts[representative as usize] += 1);
        counts
    });
    pieces.reduce_with(|a, b| a.iter().zip(b).map(|(a, b)| a + b).collect()).unwrap_or_default()
}

/// A secant search for sigma, in which the log of the count is nearly linear in the log of sigma.
struct Search<'a> {
    events: Matrix<'a>,
    target: usize,
    log_sigma: f64,
    slope: f64,
}

impl<'a> Search<'a> {
    fn new(events: Matrix<'a>, drawn: &[u32], target: usize) -> Self {
        let gap =
            |pair: &[u32]| distance(events.row(pair[0] as usize), events.row(pair[1] as usize));
        let mut gaps: Vec<f64> = drawn.windows(2).take(200).map(gap).filter(|&d| d > 0.0).collect();
        gaps.sort_by(f64::total_cmp);
        let sigma = gaps.get(gaps.len() / 2).map_or(1.0, |median| 0.2 * median);
        let slope = -(events.columns() as f64).min(6.0) * 0.7;
        Self { events, target, log_sigma: sigma.ln(), slope }
    }

    /// The best cover found of `length` events. Leaves a better sigma for the next run.
    ///
    /// `visit` assigns those events, and `row` tells which event each of its entries is for.
    fn run(
        &mut self,
        tolerance: f64,
        length: usize,
        row: impl Fn(usize) -> usize,
        visit: impl Fn(&mut Cover) -> Result<Vec<u32>>,
    ) -> Result<(Cover<'a>, Vec<u32>)> {
        let (mut too_small, mut too_large) = (f64::NEG_INFINITY, f64::INFINITY);
        let mut best: Option<(f64, (Cover, Vec<u32>))> = None;
        let mut last: Option<(f64, f64)> = None;
        let mut trials = 0;
        loop {
            trials += 1;
            let tried = self.log_sigma;
            let mut cover = Cover::new(self.events, tried.exp() as f32, 3 * self.target);
            let assignment = visit(&mut cover)?;
            let miss = (cover.projected_count() / self.target as f64).ln();
            let error = miss.exp_m1().abs();
            let whole = cover.seen == length;
            // Where every event equals its representative, no smaller sigma would find more.
            let equal = |(i, &k): (usize, &u32)| {
                self.events.row(row(i)) == self.events.row(cover.rows[k as usize] as usize)
            };
            let lossless = || whole && assignment.iter().enumerate().all(equal);
            let at_best = error <= tolerance || (miss < 0.0 && lossless());
            if whole && best.as_ref().is_none_or(|(least, _)| error < *least) {
                best = Some((error, (cover, assignment)));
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
            if let Some((_, found)) = best.take_if(|_| at_best || exhausted) {
                return Ok(found);
            }
        }
    }
}

fn distance(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
}
