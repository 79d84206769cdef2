//! The adaptive grid, and the pass that sends events to its bins.
//!
//! Cuts on one marker at a time lead to a box, and the event joins the nearest of the sixteen bins
//! around that box. In many markers a box can mislead, so a few pivot bins spread over the whole
//! space may point to sixteen others. An outlier, still far from its bin, joins the nearest of all.

use fearless_simd::{dispatch, f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::scale::Scale;
use super::tree::Neighbor;
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES, squared_distances};

/// Values from `cut` upwards go to node `below + 1`. A box leads to itself, by an infinite cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node {
    pub marker: u32,
    pub cut: f32,
    pub below: u32,
}

#[derive(Clone, Debug)]
pub struct Grid {
    pub nodes: Vec<Node>,
    /// Sixteen bins for each box, in the order of the nodes, then for each pivot, which comes first.
    pub around: Vec<u32>,
    /// Row by row, on the scale of the points.
    pub centres: Vec<f32>,
    /// For each bin, the squared distance past which an event is an outlier.
    pub limits: Vec<f32>,
    box_of_node: Vec<u32>,
    centres_around: Blocks,
    every_centre: Blocks,
    pivots: Blocks,
}

impl Grid {
    /// Refuses parts that do not fit together, since they may come from a file.
    pub fn new(
        nodes: Vec<Node>,
        around: Vec<u32>,
        centres: Matrix,
        limits: Vec<f32>,
    ) -> Result<Self> {
        let columns = centres.columns();
        let mut boxes = 0;
        let mut box_of_node = Vec::with_capacity(nodes.len());
        for (index, node) in nodes.iter().enumerate() {
            let below = node.below as usize;
            let is_box = below == index && node.cut == f32::INFINITY;
            let leads_on = index < below && below + 1 < nodes.len();
            require((is_box || leads_on) && (node.marker as usize) < columns, "a cut is invalid")?;
            box_of_node.push(boxes);
            boxes += u32::from(is_box);
        }
        let whole = around.len().is_multiple_of(LANES) && around.len() >= boxes as usize * LANES;
        require(boxes > 0 && whole, "a box has no bins")?;
        require(centres.values().iter().all(|value| value.abs() < 1e3), "a bin is off the scale")?;
        require(around.iter().all(|&bin| (bin as usize) < centres.len()), "a bin is missing")?;
        require(limits.len() == centres.len(), "each bin needs a limit")?;
        let rows = around.iter().map(|&bin| centres.row(bin as usize));
        let pivots = around.iter().step_by(LANES).skip(boxes as usize);
        let pivots = pivots.map(|&bin| centres.row(bin as usize));
        Ok(Self {
            pivots: Blocks::from_rows(pivots, columns, Blocks::FAR),
            centres_around: Blocks::from_rows(rows, columns, Blocks::FAR),
            every_centre: Blocks::from_rows(centres.rows(), columns, Blocks::FAR),
            centres: centres.values().to_vec(),
            nodes,
            around,
            limits,
            box_of_node,
        })
    }

    pub fn bins(&self) -> usize {
        self.limits.len()
    }

    pub fn columns(&self) -> usize {
        self.centres.len() / self.bins()
    }

    /// The box of each point that `starts` in `values`. Descents take turns, to overlap in time.
    #[inline(always)]
    fn boxes<const N: usize>(&self, values: &[f32], starts: [usize; N]) -> [usize; N] {
        let mut nodes = [0; N];
        let mut moved = 1;
        while moved != 0 {
            moved = 0;
            for (at, start) in nodes.iter_mut().zip(starts) {
                let node = self.nodes[*at as usize];
                moved |= *at ^ node.below;
                *at = node.below + u32::from(values[start + node.marker as usize] >= node.cut);
            }
        }
        nodes.map(|node| self.box_of_node[node as usize] as usize)
    }

    /// Calls `found` with each event's row and bin.
    pub(super) fn each_event(
        &self,
        context: &Context,
        events: Matrix,
        scale: &Scale,
        mut found: impl FnMut(usize, Neighbor),
    ) {
        // So few rows at a time stay in the fastest cache.
        const ROWS: usize = 256;
        let (mut points, scaler) = (Vec::new(), scale.scaler());
        for (piece, events) in events.chunks(ROWS).enumerate() {
            scaler.apply(context, events.values(), &mut points);
            self.each_point(context, &points, |i, bin| found(piece * ROWS + i, bin));
        }
    }

    /// The same for events that have been scaled.
    pub(super) fn each_point(
        &self,
        context: &Context,
        points: &[f32],
        found: impl FnMut(usize, Neighbor),
    ) {
        dispatch!(context.level, simd => locate(simd, self, points, found));
    }

    /// The bin of each point, and how far its centre is.
    pub(super) fn locate(&self, context: &Context, points: Matrix) -> Result<Vec<Neighbor>> {
        const POINTS: usize = 512;
        let mut bins = vec![Neighbor::NONE; points.len()];
        points.par_chunks(POINTS).zip(bins.par_chunks_mut(POINTS)).try_for_each(
            |(points, bins)| {
                self.each_point(context, points.values(), |i, bin| bins[i] = bin);
                context.check()
            },
        )?;
        Ok(bins)
    }
}

/// The least of sixteen squared distances. The lane replaces its last four bits and breaks ties.
#[inline(always)]
fn least<S: Simd>(squared: f32x16<S>, block: usize) -> Neighbor {
    const LOW: u32 = LANES as u32 - 1;
    let lanes = u32x16::from_fn(squared.simd, |lane| lane as u32);
    let bits: u32x16<S> = squared.to_bits();
    let key = ((bits & !LOW) | lanes).reduce_min();
    Neighbor::new(f32::from_bits(key & !LOW), block * LANES + (key & LOW) as usize)
}

/// Events measured at once, so that no sum waits for its last term.
const TOGETHER: usize = 4;

/// For each point, the nearest in its own block of `blocks`.
#[inline(always)]
fn nearest_in<S: Simd>(
    simd: S,
    blocks: &Blocks,
    which: [usize; TOGETHER],
    points: [&[f32]; TOGETHER],
) -> [Neighbor; TOGETHER] {
    let columns = points[0].len();
    let points = [points[0], &points[1][..columns], &points[2][..columns], &points[3][..columns]];
    let block = |i: usize| &blocks.block(which[i])[..columns];
    let blocks = [block(0), block(1), block(2), block(3)];
    let mut sums = [f32x16::splat(simd, 0.0); TOGETHER];
    for j in 0..columns {
        for i in 0..TOGETHER {
            let difference = blocks[i][j].load(simd) - points[i][j];
            sums[i] = difference.mul_add(difference, sums[i]);
        }
    }
    let mut nearest = [Neighbor::NONE; TOGETHER];
    for i in 0..TOGETHER {
        nearest[i] = least(sums[i], which[i]);
    }
    nearest
}

/// The nearest of all `blocks` to `point`.
#[inline(always)]
pub(super) fn nearest_of_all<S: Simd>(simd: S, blocks: &Blocks, point: &[f32]) -> Neighbor {
    let count = blocks.len().div_ceil(LANES);
    let mut best = Neighbor::NONE;
    for first in (0..count).step_by(TOGETHER) {
        let which = std::array::from_fn(|i| (first + i).min(count - 1));
        best = nearest_in(simd, blocks, which, [point; TOGETHER]).into_iter().fold(best, Ord::min);
    }
    best
}

#[simd]
fn locate<S: Simd>(simd: S, grid: &Grid, points: &[f32], mut found: impl FnMut(usize, Neighbor)) {
    const BATCH: usize = 4 * TOGETHER;
    let columns = grid.columns();
    let pivots = grid.pivots.len().div_ceil(LANES);
    for (batch, values) in points.chunks(BATCH * columns).enumerate() {
        // The last batch is filled up with its last point.
        let count = values.len() / columns;
        let starts: [usize; BATCH] = std::array::from_fn(|i| i.min(count - 1) * columns);
        let homes = grid.boxes(values, starts);
        for first in (0..count).step_by(TOGETHER) {
            let points = std::array::from_fn(|i| &values[starts[first + i]..][..columns]);
            let homes = std::array::from_fn(|i| homes[first + i]);
            let near = nearest_in(simd, &grid.centres_around, homes, points);
            let mut pivot = [Neighbor::NONE; TOGETHER];
            for block in 0..pivots {
                let more = nearest_in(simd, &grid.pivots, [block; TOGETHER], points);
                pivot = std::array::from_fn(|i| pivot[i].min(more[i]));
            }
            for i in 0..TOGETHER.min(count - first) {
                let mut near = near[i];
                if pivot[i].squared() < near.squared() {
                    let block = grid.around.len() / LANES - grid.pivots.len() + pivot[i].index();
                    let centres = grid.centres_around.block(block);
                    near = least(squared_distances(simd, centres, points[i]), block);
                }
                let mut bin = Neighbor::new(near.squared(), grid.around[near.index()] as usize);
                if bin.squared() > grid.limits[bin.index()] {
                    bin = nearest_of_all(simd, &grid.every_centre, points[i]);
                }
                found(batch * BATCH + first + i, bin);
            }
        }
    }
}
