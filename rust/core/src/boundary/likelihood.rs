//! Passes over the training events that measure how well a candidate fits them.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::simd::Lanes;

use super::candidate::Candidate;
use super::edge::{Evaluation, chance};
use super::events::TrainingEvents;

/// The events that shape the candidate: about `size` non-members, and fewer members, chosen by how
/// near its edges they lie.
#[simd]
pub fn telling_events<S: Simd>(
    simd: S,
    candidate: &Candidate,
    pool: &TrainingEvents,
    size: f32,
) -> TrainingEvents {
    let (mut evaluation, mut interest) = (Evaluation::new(simd), Vec::new());
    for block in pool.blocks() {
        candidate.evaluate(&block, &mut evaluation);
        let inside = (evaluation.inside / candidate.purity).min(1.0);
        let near = block.by_label((-inside + 1.0).sqrt() + 0.15, inside.sqrt());
        interest.push(Lanes((near * block.weights.load(simd)).to_array()));
    }
    let (zero, mut rates) = (f32x16::splat(simd, 0.0), [30.0; 2]);
    let mut chances = interest.clone();
    for _ in 0..6 {
        let (member_rate, other_rate) = (zero + rates[0], zero + rates[1]);
        let mut kept = [zero; 2];
        for ((block, interest), out) in pool.blocks().zip(&interest).zip(&mut chances) {
            let chance = (interest.load(simd) * block.by_label(member_rate, other_rate)).min(1.0);
            kept[0] += block.by_label(chance, zero);
            kept[1] += block.by_label(zero, chance);
            chance.store_array(&mut out.0);
        }
        let excess = [kept[0].reduce_sum() / (0.7 * size), kept[1].reduce_sum() / size];
        if excess[0].max(excess[1]) < 1.1 {
            break;
        }
        rates = [rates[0] / excess[0].max(1.0), rates[1] / excess[1].max(1.0)];
    }
    pool.thinned(&chances)
}

/// The candidate's purity, taken as 1 once it is near that, so that the last edges are still sought.
#[simd]
pub fn purity<S: Simd>(simd: S, candidate: &Candidate, pool: &TrainingEvents) -> f32 {
    let (zero, mut evaluation) = (f32x16::splat(simd, 0.0), Evaluation::new(simd));
    let (mut members, mut inside) = (zero, zero);
    for block in pool.blocks() {
        candidate.evaluate(&block, &mut evaluation);
        // Members far outside would make it seem purer, and the edges would close to match.
        let near = (evaluation.inside * (20.0 / candidate.purity)).min(1.0);
        members += near * block.members.load(simd) * block.weights.load(simd);
        inside += evaluation.inside * block.weights.load(simd);
    }
    let purity = candidate.purity * members.reduce_sum() / inside.reduce_sum();
    if purity < 0.8 { purity.max(1e-6) } else { 1.0 }
}

#[simd]
pub fn loss<S: Simd>(simd: S, candidate: &Candidate, pool: &TrainingEvents) -> f32 {
    let (mut evaluation, mut total) = (Evaluation::new(simd), f32x16::splat(simd, 0.0));
    for block in pool.blocks() {
        candidate.evaluate(&block, &mut evaluation);
        total += block.loss(evaluation.inside);
    }
    total.reduce_sum()
}

/// Per side, how much the loss rises when that side alone is taken away.
#[simd]
pub fn worth<S: Simd>(simd: S, candidate: &Candidate, pool: &TrainingEvents) -> Vec<f32> {
    let (mut evaluation, mut rises) = (Evaluation::new(simd), vec![0.0; candidate.sides.len()]);
    for block in pool.blocks() {
        candidate.evaluate(&block, &mut evaluation);
        let now = block.loss(evaluation.inside);
        for (index, rise) in rises.iter_mut().enumerate() {
            let mut inside = evaluation.others(index);
            if !candidate.stands_alone(index) {
                inside *= chance(evaluation.edges[index].partner);
            }
            *rise += (block.loss(inside) - now).reduce_sum();
        }
    }
    rises
}

/// The log-likelihood of one sample near a side's parameters: ln sharpness, second weight and threshold.
#[derive(Clone, Copy, Default)]
pub struct Quadratic {
    pub gradient: [f32; 3],
    pub curvature: [[f32; 3]; 3],
}

/// A `Quadratic` per side and sample.
#[simd]
pub fn quadratics<S: Simd>(
    simd: S,
    candidate: &Candidate,
    pool: &TrainingEvents,
) -> Vec<Vec<Quadratic>> {
    let zero = f32x16::splat(simd, 0.0);
    let mut found: Vec<_> = candidate
        .sides
        .iter()
        .map(|side| vec![Quadratic::default(); side.thresholds.len()])
        .collect();
    let mut sums = vec![([zero; 3], [[zero; 3]; 3]); candidate.sides.len()];
    let (mut evaluation, mut blocks) = (Evaluation::new(simd), pool.blocks().peekable());
    while let Some(block) = blocks.next() {
        candidate.evaluate(&block, &mut evaluation);
        let (gradient, stiffness) = block.gradient(evaluation.inside);
        for (index, (side, (sum, curvature))) in candidate.sides.iter().zip(&mut sums).enumerate() {
            let (edge, standing) = (side.edge, evaluation.edges[index]);
            let leverage = evaluation.leverage(index).max(1e-10);
            let push = gradient * leverage;
            let bend = push.max(0.0) * chance(standing.odds + standing.partner) * 0.5;
            let weight = (leverage * leverage).mul_add(stiffness, bend);
            let steepness = if edge.is_sloped() { edge.sharpness } else { 0.0 };
            let second = block.values[edge.markers[1]].load(simd) * steepness;
            let partials = [standing.logit, second, zero - edge.sharpness];
            for i in 0..3 {
                sum[i] = push.mul_add(partials[i], sum[i]);
                for j in i..3 {
                    curvature[i][j] = (weight * partials[i]).mul_add(partials[j], curvature[i][j]);
                }
            }
        }
        if blocks.peek().is_none_or(|next| next.sample != block.sample) {
            for (found, sums) in found.iter_mut().zip(&mut sums) {
                let quadratic = &mut found[block.sample];
                for i in 0..3 {
                    quadratic.gradient[i] = sums.0[i].reduce_sum();
                    for j in i..3 {
                        let value = sums.1[i][j].reduce_sum();
                        (quadratic.curvature[i][j], quadratic.curvature[j][i]) = (value, value);
                    }
                }
                *sums = ([zero; 3], [[zero; 3]; 3]);
            }
        }
    }
    found
}

/// Per side and marker, the score test (chi-squared, one degree) for tilting towards that marker.
#[simd]
pub fn slope_scores<S: Simd>(
    simd: S,
    candidate: &Candidate,
    pool: &TrainingEvents,
) -> Vec<Vec<f32>> {
    let (zero, mut evaluation) = (f32x16::splat(simd, 0.0), Evaluation::new(simd));
    // Sums of push x, push² x and push² x², for each marker and then for x = 1.
    let mut sums = vec![vec![[zero; 3]; pool.markers + 1]; candidate.sides.len()];
    let ones = Lanes([1.0; _]);
    for block in pool.blocks() {
        candidate.evaluate(&block, &mut evaluation);
        let gradient = block.gradient(evaluation.inside).0;
        for (index, sums) in sums.iter_mut().enumerate() {
            let push = gradient * evaluation.leverage(index);
            let push = push.abs().simd_gt(1e-9).select(push, zero);
            for (values, sums) in block.values.iter().chain([&ones]).zip(sums) {
                let term = push * values.load(simd);
                *sums = [sums[0] + term, term.mul_add(push, sums[1]), term.mul_add(term, sums[2])];
            }
        }
    }
    let score = |sums: &Vec<[f32x16<S>; 3]>| {
        let [push, mass, _] = sums[pool.markers].map(SimdBase::reduce_sum);
        let test = |sums: &[f32x16<S>; 3]| {
            let [moment, first, second] = sums.map(SimdBase::reduce_sum);
            let mean = first / (mass + 1e-9);
            (moment - push * mean).powi(2) / ((second - first * mean).max(0.0) + 1.0)
        };
        sums[..pool.markers].iter().map(test).collect()
    };
    sums.iter().map(score).collect()
}

/// Per sample, its loss with the threshold of side `index` moved by each of `moves`.
#[simd]
pub fn losses_by_threshold<S: Simd>(
    simd: S,
    candidate: &Candidate,
    pool: &TrainingEvents,
    index: usize,
    moves: &[f32],
) -> Vec<Vec<f32>> {
    let (side, mut evaluation) = (&candidate.sides[index], Evaluation::new(simd));
    let mut losses = vec![vec![0.0; moves.len()]; side.thresholds.len()];
    for block in pool.blocks() {
        candidate.evaluate(&block, &mut evaluation);
        let (others, partner) = (evaluation.others(index), evaluation.edges[index].partner);
        let position = side.edge.along_lanes(simd, block.values);
        for (loss, step) in losses[block.sample].iter_mut().zip(moves) {
            let odds = side.edge.odds(position, side.thresholds[block.sample] + step).0;
            *loss += block.loss(others * chance(odds + partner)).reduce_sum();
        }
    }
    losses
}
