//! Labels the events that lie well inside a cluster, at the cost of k-means.
//!
//! An event x scores m·x - |m|²/2 for each cluster's mean m. It joins the best cluster if it leads
//! each other by more than any sampled event of that other ever did. The rest go to the grid.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES, Lanes};

/// With more clusters, the grid is as quick.
const MOST_BLOCKS: usize = 6;
/// Events scored at once, so that no sum waits for its last term.
const TOGETHER: usize = 4;
pub(super) const UNDECIDED: i32 = -1;

#[derive(Clone, Debug)]
pub struct Discriminant {
    /// A row per cluster, on the scale of the points. With none, every event is undecided.
    pub means: Vec<f32>,
    /// Row k, column j: the lead that cluster k needs over cluster j.
    pub margins: Vec<f32>,
    mean_blocks: Blocks,
    offsets: Vec<Lanes>,
    margin_blocks: Vec<Lanes>,
}

impl Discriminant {
    /// Refuses parts that do not fit together, since they may come from a file.
    pub fn new(means: Matrix, margins: Vec<f32>) -> Result<Self> {
        let count = means.len();
        let fits = count <= MOST_BLOCKS * LANES && margins.len() == count * count;
        require(fits && margins.iter().all(|&margin| margin >= 0.0), "the margins are invalid")?;
        require(means.values().iter().all(|value| value.abs() < 1e3), "a mean is off the scale")?;
        let offsets = means.rows().map(|mean| -0.5 * mean.iter().map(|m| m * m).sum::<f32>());
        let margin_blocks = margins.chunks(count.max(1)).enumerate().flat_map(|(k, row)| {
            // A cluster need not lead itself.
            Lanes::pack(row.iter().enumerate().map(|(j, &m)| if j == k { -1.0 } else { m }), -1.0)
        });
        Ok(Self {
            mean_blocks: Blocks::from_rows(means.rows(), means.columns(), 0.0),
            offsets: Lanes::pack(offsets, -Blocks::FAR),
            margin_blocks: margin_blocks.collect(),
            means: means.values().to_vec(),
            margins,
        })
    }

    /// The one that gives no point another cluster than its label. Every cluster has a point.
    pub(super) fn fit(context: &Context, points: Matrix, labels: &[i32]) -> Result<Self> {
        let columns = points.columns();
        let count = labels.iter().max().map_or(0, |&last| last as usize + 1);
        if count > MOST_BLOCKS * LANES {
            return Self::new(Matrix::new(&[], columns)?, Vec::new());
        }
        let (mut means, mut sizes) = (vec![0.0; count * columns], vec![0.0; count]);
        for (point, &label) in points.rows().zip(labels) {
            let sums = &mut means[label as usize * columns..][..columns];
            sums.iter_mut().zip(point).for_each(|(sum, value)| *sum += value);
            sizes[label as usize] += 1.0;
        }
        means.iter_mut().enumerate().for_each(|(i, sum)| *sum /= sizes[i / columns]);
        let (means, mut margins) = (Matrix::new(&means, columns)?, vec![0.0; count * count]);
        let plain = Self::new(means, margins.clone())?;
        dispatch!(context.level, simd => widen_margins(simd, &plain, points, labels, &mut margins));
        Self::new(means, margins)
    }

    pub fn clusters(&self) -> usize {
        self.mean_blocks.len()
    }

    /// The same, where cluster k is what `order[k]` was.
    pub(super) fn reordered(self, order: &[usize], columns: usize) -> Result<Self> {
        let (order, count) = (&order[..self.clusters()], self.clusters());
        let means = order.iter().flat_map(|&k| &self.means[k * columns..][..columns]);
        let margins = order.iter().flat_map(|&k| order.iter().map(move |&j| k * count + j));
        let means: Vec<f32> = means.copied().collect();
        Self::new(Matrix::new(&means, columns)?, margins.map(|at| self.margins[at]).collect())
    }

    /// Writes each point's cluster, or `UNDECIDED`.
    pub(super) fn label(&self, context: &Context, points: Matrix, labels: &mut [i32]) {
        match self.offsets.len() {
            0 => labels.fill(UNDECIDED),
            // Knowing the number of blocks keeps the scores in registers.
            1 => dispatch!(context.level, simd => label::<_, 1>(simd, self, points, labels)),
            2 => dispatch!(context.level, simd => label::<_, 2>(simd, self, points, labels)),
            _ => {
                dispatch!(context.level, simd => label::<_, MOST_BLOCKS>(simd, self, points, labels))
            }
        }
    }

    /// The scores of the points from `first` on, by block; the last point stands in for any missing.
    #[inline(always)]
    fn scores<S: Simd, const BLOCKS: usize>(
        &self,
        simd: S,
        points: Matrix,
        first: usize,
        last: usize,
    ) -> [[f32x16<S>; TOGETHER]; BLOCKS] {
        let columns = points.columns();
        let row = |i: usize| &points.row((first + i).min(last))[..columns];
        let rows = [row(0), row(1), row(2), row(3)];
        let mut scores = [[f32x16::splat(simd, -Blocks::FAR); TOGETHER]; BLOCKS];
        for (block, (scores, offsets)) in scores.iter_mut().zip(&self.offsets).enumerate() {
            let mut sums = [offsets.load(simd); TOGETHER];
            for (j, means) in self.mean_blocks.block(block)[..columns].iter().enumerate() {
                for i in 0..TOGETHER {
                    sums[i] = means.load(simd).mul_add(rows[i][j], sums[i]);
                }
            }
            *scores = sums;
        }
        scores
    }
}

/// Point `i`'s highest score, and a cluster that has it.
#[inline(always)]
fn best<S: Simd>(scores: &[[f32x16<S>; TOGETHER]], i: usize) -> (f32, usize) {
    let mut highest = scores[0][i];
    for block in &scores[1..] {
        highest = highest.max(block[i]);
    }
    let (top, mut reached) = (highest.reduce_max(), 0_u128);
    for (block, scores) in scores.iter().enumerate() {
        reached |= u128::from(scores[i].simd_ge(top).to_bitmask()) << (block * LANES);
    }
    (top, reached.trailing_zeros() as usize)
}

#[simd]
fn label<S: Simd, const BLOCKS: usize>(
    simd: S,
    discriminant: &Discriminant,
    points: Matrix,
    labels: &mut [i32],
) {
    let (blocks, last) = (discriminant.offsets.len().min(BLOCKS), labels.len() - 1);
    for (group, labels) in labels.chunks_mut(TOGETHER).enumerate() {
        let scores = discriminant.scores::<S, BLOCKS>(simd, points, group * TOGETHER, last);
        let mut found = [UNDECIDED; TOGETHER];
        for (i, found) in found.iter_mut().enumerate() {
            let (top, cluster) = best(&scores, i);
            let Some(margins) = discriminant.margin_blocks.get(cluster * blocks..) else {
                continue;
            };
            let mut close = 0;
            for (scores, margins) in scores.iter().zip(&margins[..blocks]) {
                let leads = f32x16::splat(simd, top) - scores[i];
                close |= leads.simd_le(margins.load(simd)).to_bitmask();
            }
            *found = if close == 0 { cluster as i32 } else { UNDECIDED };
        }
        labels.iter_mut().zip(found).for_each(|(label, found)| *label = found);
    }
}

#[simd]
fn widen_margins<S: Simd>(
    simd: S,
    discriminant: &Discriminant,
    points: Matrix,
    labels: &[i32],
    margins: &mut [f32],
) {
    let last = labels.len() - 1;
    for (group, labels) in labels.chunks(TOGETHER).enumerate() {
        let scores = discriminant.scores::<S, MOST_BLOCKS>(simd, points, group * TOGETHER, last);
        for (i, &label) in labels.iter().enumerate() {
            let (top, cluster) = best(&scores[..discriminant.offsets.len()], i);
            let (own, row) = (label as usize, cluster * discriminant.clusters());
            // The slack covers processors that round otherwise.
            let lead = top - scores[own / LANES][i][own % LANES] + 1e-5;
            margins[row + own] = margins[row + own].max(lead);
        }
    }
}
