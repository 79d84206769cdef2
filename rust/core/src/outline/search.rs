//! Learns an outline: add the edge that is most lacking, polish, prune, and repeat.

use fearless_simd::dispatch;

use crate::context::Context;
use crate::error::Result;

use super::edge::Edge;
use super::likelihood::{losses_by_cut, telling_events, tilt_scores, worth};
use super::polish::Polisher;
use super::pool::{Labelled, Pool};
use super::propose::Proposer;
use super::sketch::{Side, Sketch};

const MOST_STEPS: usize = 50;
const SEARCH_EVENTS: f32 = 2500.0;
const FINAL_EVENTS: f32 = 6000.0;
const SEARCH_SHARPNESS: f32 = 40.0;
const FINAL_SHARPNESS: f32 = 100.0;
/// A score test must exceed this before an edge tilts.
const TILT_SCORE: f32 = 16.0;

/// One edge, with a value per training sample in each vector.
#[derive(Clone, Debug)]
pub struct Learned {
    pub edge: Edge,
    /// The best cuts, drawn towards each other.
    pub cuts: Vec<f32>,
    /// What each sample alone says of its cut, as a normal measurement.
    pub measured: Vec<f32>,
    pub precisions: Vec<f32>,
}

pub fn learn(context: &Context, data: Labelled, seed: u64) -> Result<Vec<Learned>> {
    let all = Pool::new(data, seed)?;
    let (level, shifts) = (context.level, data.shifts);
    let telling = |sketch: &Sketch, size: f32| {
        context.check()?;
        Ok(dispatch!(level, simd => telling_events(simd, sketch, &all, size)))
    };
    let mut proposer = Proposer { level, shifts, spread: all.member_spread(), failed: Vec::new() };
    let mut sketch = Sketch { sides: Vec::new(), purity: 1.0 };
    let (mut newest, mut untested) = (None, false);
    for _ in 0..MOST_STEPS {
        let pool = &telling(&sketch, SEARCH_EVENTS)?;
        let polisher = Polisher { level, pool, shifts, sharpest: SEARCH_SHARPNESS };
        if untested {
            polisher.polish(&mut sketch, 10);
            if prune(&mut sketch, &polisher) {
                proposer.failed.extend(newest);
            }
        }
        polisher.update_purity(&mut sketch);
        // Edges tilt last, or one edge would lean over to do the work of two.
        let mut proposal = proposer.propose(&sketch, pool, false);
        if proposal.is_none() {
            let unpolished = !untested && !sketch.sides.is_empty();
            (newest, untested) = (None, true);
            if unpolished || tilt(&mut sketch, &polisher) {
                continue;
            }
            proposal = proposer.propose(&sketch, pool, true);
        }
        let Some(proposal) = proposal else { break };
        (newest, untested) = (Some(proposal.side.edge), !proposal.obvious);
        sketch.sides.insert(proposal.index, proposal.side);
    }
    let pool = &telling(&sketch, FINAL_EVENTS)?;
    let polisher = Polisher { level, pool, shifts, sharpest: SEARCH_SHARPNESS };
    prune_by_refitting(&mut sketch, &polisher);
    let polisher = Polisher { sharpest: FINAL_SHARPNESS, ..polisher };
    polisher.polish(&mut sketch, 8);
    Ok((0..sketch.sides.len()).map(|index| measure(&sketch, index, &polisher)).collect())
}

/// Frees edges to tilt towards a marker that their errors line up with; says whether any did.
fn tilt(sketch: &mut Sketch, polisher: &Polisher) -> bool {
    let scores = dispatch!(polisher.level, simd => tilt_scores(simd, sketch, polisher.pool));
    let mut changed = false;
    for (Side { edge, .. }, scores) in sketch.sides.iter_mut().zip(scores) {
        let others = (0..scores.len()).filter(|&j| j != edge.markers[0] && scores[j] > TILT_SCORE);
        let partner = others.max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
        if let Some(partner) = partner.filter(|_| !edge.is_tilted()) {
            (edge.markers[1], changed) = (partner, true);
        }
    }
    changed
}

/// Per side, its worth over its price.
fn merits(sketch: &Sketch, polisher: &Polisher) -> Vec<f32> {
    let worths = dispatch!(polisher.level, simd => worth(simd, sketch, polisher.pool));
    worths.iter().zip(&sketch.sides).map(|(w, side)| w / side.price(polisher.shifts)).collect()
}

/// Removes sides that do not pay, the worst first, and says whether there were any.
fn prune(sketch: &mut Sketch, polisher: &Polisher) -> bool {
    let before = sketch.sides.len();
    while sketch.sides.len() > 1 {
        let merits = merits(sketch, polisher).into_iter().enumerate();
        let worst = merits.filter(|(_, merit)| *merit < 0.8).min_by(|a, b| a.1.total_cmp(&b.1));
        let Some((index, _)) = worst else { break };
        *sketch = sketch.without(index);
        polisher.polish(sketch, 4);
    }
    sketch.sides.len() < before
}

/// Removes sides whose work the others can take over, once they are allowed to move.
fn prune_by_refitting(sketch: &mut Sketch, polisher: &Polisher) {
    let cost = |sketch: &mut Sketch, rounds: usize| {
        let loss = polisher.polish(sketch, rounds);
        loss + sketch.sides.iter().map(|side| side.price(polisher.shifts)).sum::<f32>()
    };
    let mut least = cost(sketch, 8);
    let mut merits = merits(sketch, polisher);
    while let Some(index) = (0..merits.len()).min_by(|&a, &b| merits[a].total_cmp(&merits[b]))
        && merits[index] < 8.0
        && merits.len() > 1
    {
        let mut trial = sketch.without(index);
        let trial_cost = cost(&mut trial, 6);
        merits[index] = f32::INFINITY;
        if trial_cost < least {
            (*sketch, least) = (trial, trial_cost);
            merits.remove(index);
        }
    }
}

/// A sample with few events bounds its cut on one side only, which no curvature describes. So the
/// posterior is summed on a grid, and the prior divided out of its mean and variance.
fn measure(sketch: &Sketch, index: usize, polisher: &Polisher) -> Learned {
    let side = &sketch.sides[index];
    let deviation = 1.5 * side.spread;
    let knots: Vec<f32> = (-20..=20).map(|step| step as f32 * 0.2).collect();
    let moves: Vec<f32> = knots.iter().map(|k| 3.5 * deviation * k.sinh() / 4_f32.sinh()).collect();
    let pool = polisher.pool;
    let losses =
        dispatch!(polisher.level, simd => losses_by_cut(simd, sketch, pool, index, &moves));
    let site = |((losses, cut), shift): ((Vec<f32>, &f32), &[f32])| {
        let expected = side.expected_cut(shift);
        let places: Vec<f32> = moves.iter().map(|m| (cut + m - expected) / deviation).collect();
        let depths: Vec<f32> = losses.iter().zip(&places).map(|(l, z)| l + 0.5 * z * z).collect();
        let least = depths.iter().copied().fold(f32::INFINITY, f32::min);
        let mut sums = [0.0; 3];
        for ((depth, &place), knot) in depths.iter().zip(&places).zip(&knots) {
            let (mass, place) = (f64::from((least - depth).exp() * knot.cosh()), f64::from(place));
            sums = [sums[0] + mass, sums[1] + mass * place, sums[2] + mass * place * place];
        }
        let mean = sums[1] / sums[0];
        let precision = ((sums[2] / sums[0] - mean * mean + 1e-4).recip() - 1.0).max(0.05);
        let measured = expected + deviation * (mean * (precision + 1.0) / precision) as f32;
        (measured, precision as f32 / deviation.powi(2))
    };
    let (measured, precisions) =
        losses.into_iter().zip(&side.cuts).zip(polisher.shifts.rows()).map(site).unzip();
    Learned { edge: side.edge, cuts: side.cuts.clone(), measured, precisions }
}
