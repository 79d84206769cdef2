//! Passes over the training events that measure how well a sketch fits them.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::simd::Lanes;

use super::edge::{Verdict, chance};
use super::pool::Pool;
use super::sketch::Sketch;

/// The events that shape the sketch: about `size` non-members, and fewer members, chosen by how
/// near its edges they lie.
#[simd]
pub fn telling_events<S: Simd>(simd: S, sketch: &Sketch, pool: &Pool, size: f32) -> Pool {
    let (mut verdict, mut interest) = (Verdict::new(simd), Vec::new());
    for block in pool.blocks() {
        sketch.judge(&block, &mut verdict);
        let inside = (verdict.inside / sketch.purity).min(1.0);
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

/// The sketch's purity, taken as 1 once it is near that, so that the last edges are still sought.
#[simd]
pub fn purity<S: Simd>(simd: S, sketch: &Sketch, pool: &Pool) -> f32 {
    let (zero, mut verdict) = (f32x16::splat(simd, 0.0), Verdict::new(simd));
    let (mut members, mut inside) = (zero, zero);
    for block in pool.blocks() {
        sketch.judge(&block, &mut verdict);
        // Members far outside would make it seem purer, and the edges would close to match.
        let near = (verdict.inside * (20.0 / sketch.purity)).min(1.0);
        members += near * block.members.load(simd) * block.weights.load(simd);
        inside += verdict.inside * block.weights.load(simd);
    }
    let purity = sketch.purity * members.reduce_sum() / inside.reduce_sum();
    if purity < 0.8 { purity.max(1e-6) } else { 1.0 }
}

#[simd]
pub fn loss<S: Simd>(simd: S, sketch: &Sketch, pool: &Pool) -> f32 {
    let (mut verdict, mut total) = (Verdict::new(simd), f32x16::splat(simd, 0.0));
    for block in pool.blocks() {
        sketch.judge(&block, &mut verdict);
        total += block.loss(verdict.inside);
    }
    total.reduce_sum()
}

/// Per side, how much the loss rises when that side alone is taken away.
#[simd]
pub fn worth<S: Simd>(simd: S, sketch: &Sketch, pool: &Pool) -> Vec<f32> {
    let (mut verdict, mut rises) = (Verdict::new(simd), vec![0.0; sketch.sides.len()]);
    for block in pool.blocks() {
        sketch.judge(&block, &mut verdict);
        let now = block.loss(verdict.inside);
        for (index, rise) in rises.iter_mut().enumerate() {
            let mut inside = verdict.others(index);
            if !sketch.stands_alone(index) {
                inside *= chance(verdict.edges[index].partner);
            }
            *rise += (block.loss(inside) - now).reduce_sum();
        }
    }
    rises
}

/// The log-likelihood of one sample near a side's parameters: ln sharpness, second weight and cut.
#[derive(Clone, Copy, Default)]
pub struct Quadratic {
    pub slope: [f32; 3],
    pub curvature: [[f32; 3]; 3],
}

/// A `Quadratic` per side and sample.
#[simd]
pub fn quadratics<S: Simd>(simd: S, sketch: &Sketch, pool: &Pool) -> Vec<Vec<Quadratic>> {
    let zero = f32x16::splat(simd, 0.0);
    let mut found: Vec<_> =
        sketch.sides.iter().map(|side| vec![Quadratic::default(); side.cuts.len()]).collect();
    let mut sums = vec![([zero; 3], [[zero; 3]; 3]); sketch.sides.len()];
    let (mut verdict, mut blocks) = (Verdict::new(simd), pool.blocks().peekable());
    while let Some(block) = blocks.next() {
        sketch.judge(&block, &mut verdict);
        let (pull, stiffness) = block.pull(verdict.inside);
        for (index, (side, (slope, curvature))) in sketch.sides.iter().zip(&mut sums).enumerate() {
            let (edge, standing) = (side.edge, verdict.edges[index]);
            let leverage = verdict.leverage(index).max(1e-10);
            let push = pull * leverage;
            let bend = push.max(0.0) * chance(standing.odds + standing.partner) * 0.5;
            let weight = (leverage * leverage).mul_add(stiffness, bend);
            let tilt = if edge.is_tilted() { edge.sharpness } else { 0.0 };
            let second = block.values[edge.markers[1]].load(simd) * tilt;
            let partials = [standing.logit, second, zero - edge.sharpness];
            for i in 0..3 {
                slope[i] = push.mul_add(partials[i], slope[i]);
                for j in i..3 {
                    curvature[i][j] = (weight * partials[i]).mul_add(partials[j], curvature[i][j]);
                }
            }
        }
        if blocks.peek().is_none_or(|next| next.sample != block.sample) {
            for (found, sums) in found.iter_mut().zip(&mut sums) {
                let quadratic = &mut found[block.sample];
                for i in 0..3 {
                    quadratic.slope[i] = sums.0[i].reduce_sum();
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
pub fn tilt_scores<S: Simd>(simd: S, sketch: &Sketch, pool: &Pool) -> Vec<Vec<f32>> {
    let (zero, mut verdict) = (f32x16::splat(simd, 0.0), Verdict::new(simd));
    // Sums of push x, push² x and push² x², for each marker and then for x = 1.
    let mut sums = vec![vec![[zero; 3]; pool.markers + 1]; sketch.sides.len()];
    let ones = Lanes([1.0; _]);
    for block in pool.blocks() {
        sketch.judge(&block, &mut verdict);
        let pull = block.pull(verdict.inside).0;
        for (index, sums) in sums.iter_mut().enumerate() {
            let push = pull * verdict.leverage(index);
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

/// Per sample, its loss with the cut of side `index` moved by each of `moves`.
#[simd]
pub fn losses_by_cut<S: Simd>(
    simd: S,
    sketch: &Sketch,
    pool: &Pool,
    index: usize,
    moves: &[f32],
) -> Vec<Vec<f32>> {
    let (side, mut verdict) = (&sketch.sides[index], Verdict::new(simd));
    let mut losses = vec![vec![0.0; moves.len()]; side.cuts.len()];
    for block in pool.blocks() {
        sketch.judge(&block, &mut verdict);
        let (others, partner) = (verdict.others(index), verdict.edges[index].partner);
        let position = side.edge.along_lanes(simd, block.values);
        for (loss, step) in losses[block.sample].iter_mut().zip(moves) {
            let odds = side.edge.odds(position, side.cuts[block.sample] + step).0;
            *loss += block.loss(others * chance(odds + partner)).reduce_sum();
        }
    }
    losses
}
