//! Scans the markers, and pairs of them, for the edge that a candidate most lacks.

use fearless_simd::{Level, dispatch, f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::matrix::Matrix;
use crate::simd::Lanes;

use super::candidate::{Candidate, Side};
use super::edge::{Edge, Evaluation};
use super::events::TrainingEvents;

const BINS: usize = 256;
/// The most that cutting off one member costs; polishing will win some of them back.
const MEMBER_COST: f32 = 3.5;
const FIRST_SHARPNESS: f32 = 7.4;
/// There are many more pairs than markers, and so many more chances of a fluke.
const DIAGONAL_PRICE: f32 = 12.0;
const ALTERNATIVE_PRICE: f32 = 8.0;
/// Pairs grow with the square of the markers. In a wider panel, one of the two must have an edge.
const MOST_PAIRED: usize = 64;

pub struct Proposal {
    pub side: Side,
    /// The place in the candidate at which it goes.
    pub index: usize,
    /// The candidate still holds mostly other cells, and this edge removes many: it needs no test.
    pub obvious: bool,
    gain: f32,
}

pub struct Proposer<'a> {
    pub level: Level,
    pub shifts: Matrix<'a>,
    /// Of the members, per marker.
    pub spread: Vec<f32>,
    /// Edges that were tried and pruned again.
    pub failed: Vec<Edge>,
}

/// Per event, how much the loss would fall.
struct Gains {
    if_excluded: Vec<Lanes>,
    /// Per side: if its clause let the event through.
    if_admitted: Vec<Vec<Lanes>>,
    loss: f32,
}

impl Proposer<'_> {
    /// The best new clause or alternative on one marker, or the best `diagonal` clause.
    pub fn propose(
        &self,
        candidate: &Candidate,
        pool: &TrainingEvents,
        diagonal: bool,
    ) -> Option<Proposal> {
        let gains = dispatch!(self.level, simd => gains(simd, candidate, pool));
        let end = candidate.sides.len();
        let mut best: Option<Proposal> = None;
        let consider = |best: &mut Option<Proposal>, line: Edge, follows: f32, index: usize| {
            let (values, price) = match (line.or_previous, line.is_sloped()) {
                (true, _) => (&gains.if_admitted[index - 1], ALTERNATIVE_PRICE),
                (_, true) => (&gains.if_excluded, DIAGONAL_PRICE),
                // Even a weak first edge beats calling every event.
                _ => (&gains.if_excluded, if end == 0 { 0.0 } else { candidate.edge_price }),
            };
            for (edge, threshold, gain) in self.best_thresholds(line, follows, pool, values) {
                let leads = gain - price > best.as_ref().map_or(0.0, |best| best.gain);
                if leads && self.is_new(&edge, candidate) {
                    let side = Side::new(edge, threshold, follows, self.shifts);
                    let obvious = gain > 0.15 * gains.loss && candidate.purity < 0.5;
                    *best = Some(Proposal { side, index, obvious, gain: gain - price });
                }
            }
        };
        for j in (0..pool.markers).filter(|_| !diagonal) {
            consider(&mut best, line([j, j], 0.0, false), 0.0, end);
            consider(&mut best, line([j, j], 0.0, false), 1.0, end);
            for (index, side) in candidate.sides.iter().enumerate() {
                if !gains.if_admitted[index].is_empty() && side.edge.markers[0] != j {
                    consider(&mut best, line([j, j], 0.0, true), 0.0, index + 1);
                }
            }
        }
        if diagonal {
            let pairs = (0..pool.markers).flat_map(|a| (0..a).map(move |b| (a, b)));
            let wide = pool.markers > MOST_PAIRED;
            for (a, b) in pairs.filter(|&(a, b)| !wide || candidate.uses(a) || candidate.uses(b)) {
                let (a, b) = if self.spread[a] < self.spread[b] { (a, b) } else { (b, a) };
                let slope = (self.spread[a] + 0.05) / (self.spread[b] + 0.05);
                consider(&mut best, line([a, b], slope, false), 0.0, end);
                consider(&mut best, line([a, b], -slope, false), 0.0, end);
            }
        }
        best
    }

    /// A second edge nearly parallel to a clause would only patch that clause's thresholds.
    fn is_new(&self, edge: &Edge, candidate: &Candidate) -> bool {
        let repeats = |(index, side): (usize, &Side)| {
            candidate.stands_alone(index) && cosine(edge, &side.edge) > 0.9
        };
        !self.failed.contains(edge)
            && (edge.or_previous || !candidate.sides.iter().enumerate().any(repeats))
    }

    /// The best threshold across `line` facing each way, and what it gains.
    fn best_thresholds(
        &self,
        line: Edge,
        follows: f32,
        pool: &TrainingEvents,
        gains: &[Lanes],
    ) -> [(Edge, f32, f32); 2] {
        let reach = |i: usize| line.weights[i].abs() * (3.0 * self.spread[line.markers[i]] + 2.0);
        let half = reach(0) + reach(1);
        let starts: Vec<f32> = self.shifts.rows().map(|s| follows * line.along(s) - half).collect();
        let width = 2.0 * half / BINS as f32;
        let bins =
            dispatch!(self.level, simd => histogram(simd, &line, pool, gains, &starts, width));
        let (low, below) = best_prefix(bins.iter());
        let (high, above) = best_prefix(bins.iter().rev());
        let opposite = Edge { weights: line.weights.map(|weight| 0.0 - weight), ..line };
        // A new clause cuts events off; an alternative lets them in.
        if line.or_previous {
            [(opposite, half - low * width, below), (line, half - high * width, above)]
        } else {
            [(line, low * width - half, below), (opposite, high * width - half, above)]
        }
    }
}

fn line(markers: [usize; 2], slope: f32, or_previous: bool) -> Edge {
    Edge { markers, weights: [1.0, slope], sharpness: FIRST_SHARPNESS, or_previous }
}

fn cosine(a: &Edge, b: &Edge) -> f32 {
    let shared = [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter();
    let products = shared.filter(|&(i, j)| a.markers[i] == b.markers[j]);
    let length = |edge: &Edge| edge.weights[0].hypot(edge.weights[1]);
    products.map(|(i, j)| a.weights[i] * b.weights[j]).sum::<f32>() / (length(a) * length(b))
}

/// How many bins have the largest sum, and that sum. In an empty gap, the middle is taken.
fn best_prefix<'a>(bins: impl Iterator<Item = &'a f32>) -> (f32, f32) {
    let (mut sum, mut best, mut first, mut last) = (0.0, 0.0, 0, 0);
    for (length, bin) in (1..BINS).zip(bins) {
        sum += bin;
        if sum > best {
            (best, first, last) = (sum, length, length);
        } else if sum == best && last == length - 1 {
            last = length;
        }
    }
    (0.5 * (first + last) as f32, best)
}

#[simd]
fn histogram<S: Simd>(
    simd: S,
    line: &Edge,
    pool: &TrainingEvents,
    gains: &[Lanes],
    starts: &[f32],
    width: f32,
) -> [f32; BINS] {
    let mut bins = [0.0; BINS];
    for (block, gains) in pool.blocks().zip(gains) {
        let place = (line.along_lanes(simd, block.values) - starts[block.sample]) * width.recip();
        let places: i32x16<S> = place.max(0.0).min((BINS - 1) as f32).to_int();
        for (&place, gain) in places.as_array().iter().zip(gains.0) {
            bins[place as usize % BINS] += gain;
        }
    }
    bins
}

#[simd]
fn gains<S: Simd>(simd: S, candidate: &Candidate, pool: &TrainingEvents) -> Gains {
    let (zero, mut evaluation) = (f32x16::splat(simd, 0.0), Evaluation::new(simd));
    let sides = candidate.sides.len();
    let (mut if_excluded, mut if_admitted) = (Vec::new(), vec![Vec::new(); sides]);
    let (mut loss, mut at_stake) = (zero, vec![zero; sides]);
    for block in pool.blocks() {
        candidate.evaluate(&block, &mut evaluation);
        let now = block.loss(evaluation.inside);
        loss += now;
        let gain = (now - block.loss(zero)).max(block.weights.load(simd) * -MEMBER_COST);
        if_excluded.push(Lanes(gain.to_array()));
        for index in (0..sides).filter(|&index| candidate.stands_alone(index)) {
            let gain = now - block.loss(evaluation.others(index));
            at_stake[index] += gain.max(0.0);
            if_admitted[index].push(Lanes(gain.to_array()));
        }
    }
    for (gains, at_stake) in if_admitted.iter_mut().zip(at_stake) {
        if at_stake.reduce_sum() < 2.0 * ALTERNATIVE_PRICE {
            gains.clear();
        }
    }
    Gains { if_excluded, if_admitted, loss: loss.reduce_sum() }
}
