//! Learns a boundary: add the edge that is most lacking, polish, prune, and repeat.

use fearless_simd::dispatch;

use crate::context::Context;
use crate::error::Result;
use crate::matrix::Matrix;

use super::candidate::{Candidate, Side, edge_price};
use super::edge::Edge;
use super::events::{Labelled, TrainingEvents};
use super::likelihood::{loss, losses_by_threshold, slope_scores, telling_events, worth};
use super::polish::Polisher;
use super::propose::Proposer;

const MOST_STEPS: usize = 50;
const SEARCH_EVENTS: f32 = 2500.0;
const FINAL_EVENTS: f32 = 6000.0;
/// Those numbers grow with every so many samples, or thresholds would be fitted to a few heavy events.
const SAMPLES_PER_POOL: f32 = 40.0;
const SEARCH_SHARPNESS: f32 = 40.0;
const FINAL_SHARPNESS: f32 = 100.0;
/// A score test must exceed this before an edge slopes.
const SLOPE_SCORE: f32 = 16.0;

/// One edge, with a value per training sample in each vector.
#[derive(Clone, Debug)]
pub struct Learned {
    pub edge: Edge,
    /// The best thresholds, drawn towards each other.
    pub thresholds: Vec<f32>,
    /// What each sample alone says of its threshold, as a normal measurement.
    pub measured: Vec<f32>,
    pub precisions: Vec<f32>,
}

pub fn learn(context: &Context, data: Labelled, seed: u64) -> Result<Vec<Learned>> {
    let search = Search { context, all: TrainingEvents::new(data, seed)?, shifts: data.shifts };
    let mut candidate =
        search.choose_edges(edge_price(data.members.iter().filter(|&&member| member).count()))?;
    let pool = &search.telling(&candidate, FINAL_EVENTS)?;
    let polisher = search.polisher(pool);
    prune_by_refitting(&mut candidate, &search, &polisher);
    let polisher = Polisher { sharpest: FINAL_SHARPNESS, ..polisher };
    polisher.polish(&mut candidate, 8);
    Ok((0..candidate.sides.len()).map(|index| measure(&candidate, index, &polisher)).collect())
}

struct Search<'a> {
    context: &'a Context,
    all: TrainingEvents,
    shifts: Matrix<'a>,
}

impl Search<'_> {
    fn choose_edges(&self, edge_price: f32) -> Result<Candidate> {
        let (level, spread) = (self.context.level, self.all.member_spread());
        let mut proposer = Proposer { level, shifts: self.shifts, spread, failed: Vec::new() };
        let mut candidate = Candidate { sides: Vec::new(), purity: 1.0, edge_price };
        let mut best = (candidate.clone(), f32::INFINITY);
        let (mut polished, mut sloped) = (true, false);
        for _ in 0..MOST_STEPS {
            let pool = &self.telling(&candidate, SEARCH_EVENTS)?;
            let polisher = self.polisher(pool);
            polisher.update_purity(&mut candidate);
            let mut proposal = proposer.propose(&candidate, pool, false);
            if proposal.as_ref().is_none_or(|p| p.side.edge.or_previous) && !polished {
                // An alternative would only make up for a threshold that polishing has yet to move.
                proposal = None;
            } else if proposal.is_none() && (sloped || !slope(&mut candidate, &polisher)) {
                proposal = proposer.propose(&candidate, pool, true);
                if proposal.is_none() {
                    break;
                }
            }
            // Edges slope last, or one edge would lean over to do the work of two.
            sloped = proposal.is_none() && polished;
            let newest = proposal.as_ref().map(|proposal| proposal.side.edge);
            polished = proposal.as_ref().is_none_or(|proposal| !proposal.obvious);
            if let Some(proposal) = proposal {
                candidate.sides.insert(proposal.index, proposal.side);
            }
            if polished && !self.settle(&mut candidate, &mut best)? {
                proposer.failed.extend(newest);
            }
        }
        Ok(if best.1.is_finite() { best.0 } else { candidate })
    }

    /// Polishes and prunes `candidate`. Unless that beats the `best`, it goes back to being the best.
    fn settle(&self, candidate: &mut Candidate, best: &mut (Candidate, f32)) -> Result<bool> {
        // Edges may move to where the first pool has few events, so a second is drawn there.
        for _ in 0..2 {
            let pool = &self.telling(candidate, SEARCH_EVENTS)?;
            self.polisher(pool).polish(candidate, 6);
            prune(candidate, &self.polisher(pool));
        }
        let cost = self.cost(candidate);
        let better = cost < best.1 - 0.2 * candidate.edge_price;
        if better {
            *best = (candidate.clone(), cost);
        }
        candidate.clone_from(&best.0);
        Ok(better)
    }

    /// Over all events, and so comparable between any two candidates.
    fn cost(&self, candidate: &Candidate) -> f32 {
        let prices: f32 =
            candidate.sides.iter().map(|side| side.price(self.shifts, candidate.edge_price)).sum();
        dispatch!(self.context.level, simd => loss(simd, candidate, &self.all)) + prices
    }

    fn telling(&self, candidate: &Candidate, events: f32) -> Result<TrainingEvents> {
        self.context.check()?;
        let size = events * (self.shifts.len() as f32 / SAMPLES_PER_POOL).max(1.0);
        Ok(dispatch!(self.context.level, simd => telling_events(simd, candidate, &self.all, size)))
    }

    fn polisher<'a>(&'a self, pool: &'a TrainingEvents) -> Polisher<'a> {
        Polisher {
            level: self.context.level,
            pool,
            shifts: self.shifts,
            sharpest: SEARCH_SHARPNESS,
        }
    }
}

/// Frees edges to slope towards a marker that their errors line up with; says whether any did.
fn slope(candidate: &mut Candidate, polisher: &Polisher) -> bool {
    let scores = dispatch!(polisher.level, simd => slope_scores(simd, candidate, polisher.pool));
    let mut changed = false;
    for (Side { edge, .. }, scores) in candidate.sides.iter_mut().zip(scores) {
        let others = (0..scores.len()).filter(|&j| j != edge.markers[0] && scores[j] > SLOPE_SCORE);
        let partner = others.max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
        if let Some(partner) = partner.filter(|_| !edge.is_sloped()) {
            (edge.markers[1], changed) = (partner, true);
        }
    }
    changed
}

/// Per side, its worth over its price.
fn merits(candidate: &Candidate, polisher: &Polisher) -> Vec<f32> {
    let worths = dispatch!(polisher.level, simd => worth(simd, candidate, polisher.pool));
    worths
        .iter()
        .zip(&candidate.sides)
        .map(|(w, side)| w / side.price(polisher.shifts, candidate.edge_price))
        .collect()
}

/// Removes sides that do not pay, the worst first.
fn prune(candidate: &mut Candidate, polisher: &Polisher) {
    while candidate.sides.len() > 1 {
        let merits = merits(candidate, polisher).into_iter().enumerate();
        let worst = merits.filter(|(_, merit)| *merit < 0.8).min_by(|a, b| a.1.total_cmp(&b.1));
        let Some((index, _)) = worst else { break };
        *candidate = candidate.without(index);
        polisher.polish(candidate, 4);
    }
}

/// Removes sides whose work the others can take over, once they are allowed to move.
fn prune_by_refitting(candidate: &mut Candidate, search: &Search, polisher: &Polisher) {
    let cost = |candidate: &mut Candidate, rounds: usize| {
        polisher.polish(candidate, rounds);
        search.cost(candidate)
    };
    let mut least = cost(candidate, 8);
    let mut merits = merits(candidate, polisher);
    while let Some(index) = (0..merits.len()).min_by(|&a, &b| merits[a].total_cmp(&merits[b]))
        && merits[index] < 8.0
        && merits.len() > 1
    {
        let mut trial = candidate.without(index);
        let trial_cost = cost(&mut trial, 6);
        merits[index] = f32::INFINITY;
        if trial_cost < least {
            (*candidate, least) = (trial, trial_cost);
            merits.remove(index);
        }
    }
}

/// A sample with few events bounds its threshold on one side only, which no curvature describes. So the
/// posterior is summed on a grid, and the prior divided out of its mean and variance.
fn measure(candidate: &Candidate, index: usize, polisher: &Polisher) -> Learned {
    let side = &candidate.sides[index];
    let deviation = 1.5 * side.spread;
    let knots: Vec<f32> = (-20..=20).map(|step| step as f32 * 0.2).collect();
    let moves: Vec<f32> = knots.iter().map(|k| 3.5 * deviation * k.sinh() / 4_f32.sinh()).collect();
    let pool = polisher.pool;
    let losses = dispatch!(polisher.level, simd => losses_by_threshold(simd, candidate, pool, index, &moves));
    let site = |((losses, threshold), shift): ((Vec<f32>, &f32), &[f32])| {
        let expected = side.expected_threshold(shift);
        let places: Vec<f32> =
            moves.iter().map(|m| (threshold + m - expected) / deviation).collect();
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
        losses.into_iter().zip(&side.thresholds).zip(polisher.shifts.rows()).map(site).unzip();
    Learned { edge: side.edge, thresholds: side.thresholds.clone(), measured, precisions }
}
