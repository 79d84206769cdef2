//! The valley test: whether the events thin out between two clusters.
//!
//! One population has a concave log density along any direction. So the test projects both
//! clusters on a line and measures how far the log counts sag below their concave hull, which
//! finds a small population on the shoulder of a large one as well as a dip between two peaks.

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::moments::{ClusterPoints, dot};
use super::points::Standardizer;
use crate::context::Context;
use crate::simd::LANES;

/// Histogram slots from one cluster's mean to the other's.
const BETWEEN: usize = 24;
/// Slots beyond each mean.
const BEYOND: usize = 12;
const SLOTS: usize = BETWEEN + 2 * BEYOND;
/// A cluster with fewer points is no evidence of anything. It needs one more for every three
/// markers, since among many markers a few outliers lie together by chance.
const FEWEST: usize = 5;
/// Standard deviations by which every count is moved against there being a valley.
const NOISE: f32 = 2.0;
/// The sag, in log counts, that separates two clusters.
const DEPTH: f32 = 0.25;
/// The further sag needed beside a pile, whose shape is our own making.
const PILE_DEPTH: f32 = 1.5;
/// The most that the hull counts above its lower end. A heavy tail sags too, but keeps falling.
const SHOULDER: f32 = 1.4;
/// The further sag needed where the files of a pool explain which side an event is on, and its
/// limit: what drift leaves after aligning makes shallow valleys, and a response a deep one.
const SOURCE_DEPTH: f32 = 4.5;
const MOST_SOURCE_DEPTH: f32 = 1.25;
/// Donors differ in their populations' sizes, which alone explains this much.
const USUALLY_EXPLAINED: f32 = 0.1;

/// A plane through the bottom of a valley.
pub(super) struct Valley {
    direction: Vec<f32>,
    offset: f32,
    /// The sag, less what piles and files could account for.
    pub depth: f32,
}

impl Valley {
    /// The valley that separates two clusters, if there is one.
    pub fn between(
        context: &Context,
        a: &ClusterPoints,
        b: &ClusterPoints,
        standardizer: &Standardizer,
    ) -> Option<Self> {
        Self::deepest(context, a, b, standardizer).filter(|valley| valley.depth > DEPTH)
    }

    /// The deepest sag between them, however shallow.
    pub fn deepest(
        context: &Context,
        a: &ClusterPoints,
        b: &ClusterPoints,
        standardizer: &Standardizer,
    ) -> Option<Self> {
        if a.points.min(b.points) < FEWEST + (standardizer.ties.len() / 3).min(20) {
            return None;
        }
        let (direction, from, to) = (a.direction(b)?, a.mean(), b.mean());
        let offset = (BEYOND as f64 - BETWEEN as f64 * dot(&direction, &from)) as f32;
        let steps = direction.iter().map(|step| (step * BETWEEN as f64) as f32).collect();
        let mut line = Self { direction: steps, offset, depth: 0.0 };
        let mut slots = dispatch!(context.level, simd => histogram(simd, [a, b], &line));
        let explained = a.explained_by_source(b) - USUALLY_EXPLAINED;
        let mut needed = (SOURCE_DEPTH * explained).clamp(0.0, MOST_SOURCE_DEPTH);
        for (j, step) in direction.iter().enumerate() {
            // How much of the way from one mean to the other is this marker's doing.
            let share = (step * (to[j] - from[j])).clamp(0.0, 1.0) as f32;
            let means = [from[j] as f32, to[j] as f32];
            // Noise is symmetric and signal positive, so the hump below zero is no larger.
            let (below, above) = if from[j] < to[j] { (a, b) } else { (b, a) };
            if standardizer.curved[j] && below.mass < 4.0 * above.mass {
                unstretch(&mut slots, means.map(|mean| standardizer.scale.undo(j, mean)), share);
            }
            if means.iter().any(|&mean| standardizer.ties[j].is_piled(mean)) {
                needed += share * PILE_DEPTH;
            }
        }
        let sags = [2, 4, 8].map(|width| sag(&slots, width));
        let (depth, bottom) = sags.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        line.offset -= bottom;
        line.depth = depth - needed;
        Some(line)
    }

    /// 0 on the first cluster's side, and 1 on the second's.
    pub fn side(&self, point: &[f32]) -> usize {
        let along: f32 = point.iter().zip(&self.direction).map(|(value, step)| value * step).sum();
        usize::from(along + self.offset > 0.0)
    }
}

/// The weight in a slot, and its variance.
type Slot = [f32; 2];

#[simd]
fn histogram<S: Simd>(simd: S, groups: [&ClusterPoints; 2], line: &Valley) -> Vec<Slot> {
    // A slot more at each end takes what falls outside.
    let mut slots = [[0.0; 2]; SLOTS + 2];
    for (points, weights) in groups.iter().flat_map(|group| &group.parts) {
        for (block, weights) in points.iter().zip(weights) {
            let mut position = f32x16::splat(simd, line.offset + 1.0);
            for (values, &step) in block.iter().zip(&line.direction) {
                position = values.load(simd).mul_add(step, position);
            }
            let position: i32x16<S> = position.max(0.0).min((SLOTS + 1) as f32).to_int();
            for lane in 0..LANES {
                let slot = &mut slots[(position[lane] as usize).min(SLOTS + 1)];
                let weight = weights.0[lane];
                *slot = [slot[0] + weight, slot[1] + weight * weight];
            }
        }
    }
    slots[1..=SLOTS].to_vec()
}

/// Fills in the dip that arcsinh digs at zero, in a population whose noise exceeds the cofactor.
///
/// It has two humps, on either side of zero and near it. Their slots are weighted to show the
/// density before arcsinh, as far as this marker's `share` goes.
fn unstretch(slots: &mut [Slot], [start, end]: [f32; 2], share: f32) {
    const DIMMEST: f32 = -3.0;
    if start * end >= 0.0 || start.min(end) < DIMMEST {
        return;
    }
    let noise = start.abs().min(end.abs());
    for (index, [weight, variance]) in slots.iter_mut().enumerate() {
        let along = (index as f32 + 0.5 - BEYOND as f32) / BETWEEN as f32;
        let value = start + along * (end - start);
        if value.abs() < noise {
            let factor = (noise.cosh() / value.cosh()).powf(share);
            (*weight, *variance) = (*weight * factor, *variance * factor * factor);
        }
    }
}

/// The deepest sag between the means that noise does not explain, in windows of `width` slots,
/// and where it is.
fn sag(slots: &[Slot], width: usize) -> (f32, f32) {
    let add = |sum: Slot, slot: &Slot| [sum[0] + slot[0], sum[1] + slot[1]];
    let windows: Vec<Slot> =
        slots.windows(width).map(|slots| slots.iter().fold([0.0; 2], add)).collect();
    let least: Vec<f32> = windows
        .iter()
        .map(|[sum, variance]| (sum - NOISE * variance.sqrt()).max(1e-3).ln())
        .collect();
    let slope = |from: usize, to: usize| (least[to] - least[from]) / (to - from) as f32;
    let mut hull: Vec<usize> = Vec::new();
    for next in 0..windows.len() {
        while let [.., before, last] = hull[..]
            && slope(before, last) <= slope(before, next)
        {
            hull.pop();
        }
        hull.push(next);
    }
    let between = BEYOND - width / 2..=BEYOND + BETWEEN - width / 2;
    let mut deepest = (f32::NEG_INFINITY, 0.0);
    for edge in hull.windows(2) {
        // An empty window may have missed a point, which would weigh as those at the ends do.
        let weight = |end: usize| (windows[end][1] / windows[end][0]).max(1.0);
        let unseen = weight(edge[0]) * weight(edge[1]);
        for at in (edge[0]..edge[1]).filter(|at| between.contains(at)) {
            let chord = least[edge[0]] + slope(edge[0], edge[1]) * (at - edge[0]) as f32;
            let chord = chord.min(least[edge[0]].min(least[edge[1]]) + SHOULDER);
            let [sum, variance] = windows[at];
            let depth = chord - (sum + NOISE * (variance + unseen).sqrt()).ln();
            if depth > deepest.0 {
                deepest = (depth, (at + width / 2) as f32);
            }
        }
    }
    deepest
}
