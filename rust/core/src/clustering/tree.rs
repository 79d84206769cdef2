//! A spatial index in which every node has sixteen children, so one vector bounds them all.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES, lanes_of, squared_distances, squared_gaps};

/// A point and its squared distance, which sort by distance and then by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbor(u64);

impl Neighbor {
    pub const NONE: Self = Self((f32::INFINITY.to_bits() as u64) << 32 | u32::MAX as u64);

    #[inline]
    pub fn new(squared: f32, index: usize) -> Self {
        Self(u64::from(squared.to_bits()) << 32 | index as u64)
    }

    #[inline]
    pub fn squared(self) -> f32 {
        f32::from_bits((self.0 >> 32) as u32)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as u32 as usize
    }
}

/// Tier 0 is the points. Entry `i` of each higher tier bounds block `i` of the tier below.
pub struct Tree {
    /// The point in each slot of tier 0.
    pub(super) order: Vec<usize>,
    points: Blocks,
    bounds: Vec<[Blocks; 2]>,
}

impl Tree {
    pub fn new(points: Matrix) -> Self {
        let columns = points.columns();
        let mut order: Vec<usize> = (0..points.len()).collect();
        arrange(points, &mut order);
        let blocks = Blocks::from_rows(order.iter().map(|&i| points.row(i)), columns, Blocks::FAR);
        let mut bounds = Vec::new();
        let mut span = LANES;
        while span < order.len() {
            let mut tier = [0; 2].map(|_| Blocks::new(columns, Blocks::FAR));
            for group in order.chunks(span) {
                let (low, high) = extremes(group.iter().map(|&i| points.row(i)), columns);
                tier[0].push(&low);
                tier[1].push(&high);
            }
            bounds.push(tier);
            span *= LANES;
        }
        Self { order, points: blocks, bounds }
    }

    /// The tier that is a single block.
    pub(super) fn top(&self) -> usize {
        self.bounds.len()
    }

    /// The least squared distance from `point` to anything under each entry of a block.
    #[inline(always)]
    pub(super) fn gaps<S: Simd>(
        &self,
        simd: S,
        (tier, block): (usize, usize),
        point: &[f32],
    ) -> f32x16<S> {
        if tier == 0 {
            return squared_distances(simd, self.points.block(block), point);
        }
        let [low, high] = &self.bounds[tier - 1];
        squared_gaps(simd, low.block(block), high.block(block), point)
    }

    /// The `count` nearest points to each query, nearest first, then `NONE` if there are too few.
    pub fn nearest(
        &self,
        context: &Context,
        queries: Matrix,
        count: usize,
    ) -> Result<Vec<Neighbor>> {
        const QUERIES: usize = 64;
        let mut found = vec![Neighbor::NONE; queries.len() * count];
        let pieces = queries.par_chunks(QUERIES).zip(found.par_chunks_mut(QUERIES * count));
        pieces.try_for_each(|(queries, found)| {
            for (query, found) in queries.rows().zip(found.chunks_exact_mut(count)) {
                dispatch!(context.level, simd => search(simd, self, (self.top(), 0), query, found));
            }
            context.check()
        })?;
        Ok(found)
    }
}

#[simd]
fn search<S: Simd>(
    simd: S,
    tree: &Tree,
    (tier, block): (usize, usize),
    query: &[f32],
    found: &mut [Neighbor],
) {
    let last = found.len() - 1;
    let mut gaps = tree.gaps(simd, (tier, block), query);
    let entries = tree.order.len().div_ceil(LANES.pow(tier as u32)) - block * LANES;
    let mut left = (1 << entries.min(LANES)) - 1;
    if tier == 0 {
        for lane in lanes_of(gaps.simd_le(found[last].squared()).to_bitmask() & left) {
            let new = Neighbor::new(gaps[lane], tree.order[block * LANES + lane]);
            let mut before = Neighbor(0);
            for held in found.iter_mut() {
                (*held, before) = (new.max(before).min(*held), *held);
            }
        }
        return;
    }
    loop {
        let least = gaps.reduce_min();
        let nearest = lanes_of(gaps.simd_le(least).to_bitmask() & left).next();
        let Some(lane) = nearest.filter(|_| least <= found[last].squared()) else { return };
        search(simd, tree, (tier - 1, block * LANES + lane), query, found);
        gaps[lane] = f32::INFINITY;
        left &= !(1 << lane);
    }
}

/// The least and greatest value in each column.
pub(super) fn extremes<'a>(
    rows: impl Iterator<Item = &'a [f32]>,
    columns: usize,
) -> (Vec<f32>, Vec<f32>) {
    let (mut low, mut high) = (vec![f32::MAX; columns], vec![f32::MIN; columns]);
    for row in rows {
        for ((low, high), &value) in low.iter_mut().zip(&mut high).zip(row) {
            (*low, *high) = (low.min(value), high.max(value));
        }
    }
    (low, high)
}

/// Halves along the widest column at powers of two, so that every aligned group is compact.
fn arrange(points: Matrix, order: &mut [usize]) {
    if order.len() <= LANES {
        return;
    }
    let (low, high) = extremes(order.iter().map(|&i| points.row(i)), points.columns());
    let width = |j: usize| high[j] - low[j];
    let axis = (0..points.columns()).max_by(|&a, &b| width(a).total_cmp(&width(b))).unwrap_or(0);
    let half = order.len().next_power_of_two() / 2;
    order
        .select_nth_unstable_by(half, |&a, &b| points.row(a)[axis].total_cmp(&points.row(b)[axis]));
    let (first, second) = order.split_at_mut(half);
    arrange(points, first);
    arrange(points, second);
}
