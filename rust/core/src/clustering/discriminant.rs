//! Labels the events that lie well inside a cluster, at the cost of k-means.
//!
//! An event x scores m·x - |m|²/2 for each cluster's mean m. It joins the best cluster if its lead
//! over the second exceeds their margin, below which the sample shows that the grid may disagree.

use fearless_simd::{dispatch, f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::scale::{LIMIT, Scale};
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{LANES, Lanes};

/// With more clusters, the grid is as quick.
const MOST_CLUSTERS: usize = 128;
/// Clusters scored at once, so that no sum waits for its last term.
const TOGETHER: usize = 4;
pub(super) const UNDECIDED: i32 = -1;

#[derive(Clone, Debug)]
pub struct Discriminant {
    /// A row per cluster, on the scale of the points. With none, every event is undecided.
    pub means: Vec<f32>,
    /// Row k, column j: the lead that cluster k needs over cluster j.
    pub margins: Vec<f32>,
    pub clusters: usize,
    /// For each few clusters: their offsets, and then their means marker by marker.
    terms: Vec<[f32; TOGETHER]>,
}

/// An event's best cluster, the place of its margin over the second best, and its lead.
#[derive(Clone, Copy)]
struct Ranking {
    best: usize,
    pair: usize,
    lead: f32,
}

impl Discriminant {
    /// Refuses parts that do not fit together, since they may come from a file.
    pub fn new(means: Matrix, margins: Vec<f32>) -> Result<Self> {
        let clusters = means.len();
        let fits = clusters <= MOST_CLUSTERS && margins.len() == clusters * clusters;
        require(fits && margins.iter().all(|&margin| margin >= 0.0), "the margins are invalid")?;
        require(means.values().iter().all(|value| value.abs() < 1e3), "a mean is off the scale")?;
        let mut terms = Vec::new();
        for some in means.chunks(TOGETHER) {
            let mean = |i: usize| some.rows().nth(i);
            let offset = |mean: &[f32]| -0.5 * mean.iter().map(|m| m * m).sum::<f32>();
            terms.push(std::array::from_fn(|i| mean(i).map_or(-1e30, offset)));
            let column = |j: usize| std::array::from_fn(|i| mean(i).map_or(0.0, |mean| mean[j]));
            terms.extend((0..means.columns()).map(column));
        }
        Ok(Self { means: means.values().to_vec(), margins, clusters, terms })
    }

    /// The one that agrees with the grid's `labels` of some points. Every cluster has a point.
    ///
    /// A cluster may gain or lose the share `tolerance` of its points.
    pub(super) fn fit(
        context: &Context,
        points: Matrix,
        labels: &[i32],
        tolerance: f32,
    ) -> Result<Self> {
        let columns = points.columns();
        let count = labels.iter().max().map_or(0, |&last| last as usize + 1);
        if count > MOST_CLUSTERS {
            return Self::new(Matrix::new(&[], columns)?, Vec::new());
        }
        let (mut means, mut sizes) = (vec![0.0; count * columns], vec![0.0; count]);
        for (point, &label) in points.rows().zip(labels) {
            let sums = &mut means[label as usize * columns..][..columns];
            sums.iter_mut().zip(point).for_each(|(sum, value)| *sum += value);
            sizes[label as usize] += 1.0;
        }
        means.iter_mut().enumerate().for_each(|(i, sum)| *sum /= sizes[i / columns]);
        let mut fitted = Self::new(Matrix::new(&means, columns)?, vec![0.0; count * count])?;

        let mut wrong = Vec::new();
        let unscaled = Scale { origin: vec![0.0; columns], factor: vec![1.0; columns] };
        let note = |row: usize, ranking: Ranking| {
            if ranking.best != labels[row] as usize {
                wrong.push((ranking, labels[row] as usize));
            }
        };
        dispatch!(context.level, simd => rank(simd, &fitted, points, &unscaled, note));
        wrong.sort_by(|a, b| b.0.lead.total_cmp(&a.0.lead));
        let mut allowed: Vec<usize> = sizes.iter().map(|n| (tolerance * n) as usize).collect();
        for (Ranking { best, pair, lead }, label) in wrong {
            if lead <= fitted.margins[pair] {
                continue;
            }
            if allowed[best].min(allowed[label]) > 0 {
                allowed[best] -= 1;
                allowed[label] -= 1;
            } else {
                // The slack covers processors that round otherwise.
                fitted.margins[pair] = lead + 1e-4;
            }
        }
        Ok(fitted)
    }

    /// The same, where cluster k is what `order[k]` was.
    pub(super) fn reordered(self, order: &[usize], columns: usize) -> Result<Self> {
        let (order, count) = (&order[..self.clusters], self.clusters);
        let means = order.iter().flat_map(|&k| &self.means[k * columns..][..columns]);
        let margins = order.iter().flat_map(|&k| order.iter().map(move |&j| k * count + j));
        let means: Vec<f32> = means.copied().collect();
        Self::new(Matrix::new(&means, columns)?, margins.map(|at| self.margins[at]).collect())
    }

    /// Writes each event's cluster, or `UNDECIDED`.
    pub(super) fn label(
        &self,
        context: &Context,
        events: Matrix,
        scale: &Scale,
        labels: &mut [i32],
    ) {
        if self.clusters == 0 {
            return labels.fill(UNDECIDED);
        }
        let decide = |row: usize, Ranking { best, pair, lead }| {
            let clear = lead > self.margins.get(pair).copied().unwrap_or(0.0);
            labels[row] = if clear { best as i32 } else { UNDECIDED };
        };
        dispatch!(context.level, simd => rank(simd, self, events, scale, decide));
    }
}

/// Puts the sixteen events from `first` on, or those that there are, in `block`.
#[inline(always)]
fn transpose(events: Matrix, first: usize, block: &mut [Lanes]) {
    let columns = block.len();
    let values = &events.values()[(first * columns).min(events.values().len())..];
    if values.len() < LANES * columns {
        for (i, &value) in values.iter().enumerate() {
            block[i % columns].0[i / columns] = value;
        }
        return;
    }
    // Four rows at a time make one store of four.
    for quarter in 0..LANES / 4 {
        let row = |i: usize| &values[(4 * quarter + i) * columns..][..columns];
        let (a, b, c, d) = (row(0), row(1), row(2), row(3));
        for j in 0..columns {
            let (lanes, at) = (&mut block[j].0, 4 * quarter);
            (lanes[at], lanes[at + 1], lanes[at + 2], lanes[at + 3]) = (a[j], b[j], c[j], d[j]);
        }
    }
}

/// Calls `found` with each event's row and ranking. Sixteen events are scored side by side.
#[simd]
fn rank<S: Simd>(
    simd: S,
    discriminant: &Discriminant,
    events: Matrix,
    scale: &Scale,
    mut found: impl FnMut(usize, Ranking),
) {
    let columns = events.columns();
    // A block is read long after it was written: a vector cannot be loaded from fresh scalars.
    let mut blocks = vec![Lanes([0.0; LANES]); 2 * columns];
    let (mut block, mut next) = blocks.split_at_mut(columns);
    transpose(events, 0, next);
    for first in (0..events.len()).step_by(LANES) {
        let count = LANES.min(events.len() - first);
        (block, next) = (next, block);
        transpose(events, first + LANES, next);
        let block = &mut block[..columns];
        for (j, values) in block.iter_mut().enumerate() {
            let scaled = (values.load(simd) - scale.origin[j]) * scale.factor[j];
            values.0 = scaled.max(-LIMIT).min(LIMIT).to_array();
        }
        let [mut best, mut second] = [f32x16::splat(simd, f32::MIN); 2];
        let [mut winners, mut seconds] = [u32x16::splat(simd, 0); 2];
        for (group, terms) in discriminant.terms.chunks_exact(columns + 1).enumerate() {
            let mut sums = [best; TOGETHER];
            for i in 0..TOGETHER {
                sums[i] = f32x16::splat(simd, terms[0][i]);
            }
            let means = &terms[1..][..columns];
            for j in 0..columns {
                let values = block[j].load(simd);
                for i in 0..TOGETHER {
                    sums[i] = values.mul_add(means[j][i], sums[i]);
                }
            }
            for (i, &score) in sums.iter().enumerate() {
                let cluster = u32x16::splat(simd, (group * TOGETHER + i) as u32);
                let (wins, places) = (score.simd_gt(best), score.simd_gt(second));
                seconds = wins.select(winners, places.select(cluster, seconds));
                winners = wins.select(cluster, winners);
                second = second.max(best.min(score));
                best = best.max(score);
            }
        }
        let pairs = (winners * discriminant.clusters as u32 + seconds).to_array();
        let (winners, leads) = (winners.to_array(), (best - second).to_array());
        for lane in 0..count {
            let (best, pair) = (winners[lane] as usize, pairs[lane] as usize);
            found(first + lane, Ranking { best, pair, lead: leads[lane] });
        }
    }
}
