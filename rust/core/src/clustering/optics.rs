//! The OPTICS ordering (Ankerst et al. 1999), with no limit on the distance.
//!
//! Of points equally reachable the lowest index comes first, as in scikit-learn. A visited point
//! offers itself only to those within its horizon, which widens when nothing nearer is left, so
//! most of the work is local and yet the ordering is exact.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::tree::{Neighbor, Tree};
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{LANES, lanes_of};

/// All but `order` are indexed by point.
#[derive(Clone, Debug, PartialEq)]
pub struct Ordering {
    pub order: Vec<usize>,
    pub reachability: Vec<f32>,
    pub core_distances: Vec<f32>,
    pub predecessor: Vec<Option<usize>>,
}

/// A point's core distance is that within which the `weights`, its own too, add up to `min_pts`.
pub fn optics(
    context: &Context,
    points: Matrix,
    weights: &[i64],
    min_pts: usize,
) -> Result<Ordering> {
    const QUERIES: usize = 1 << 14;
    require(
        weights.len() == points.len() && weights.iter().all(|&w| w > 0),
        "each point needs a weight",
    )?;
    require(min_pts > 0 && !points.is_empty(), "OPTICS needs points, and min_pts above zero")?;
    let tree = Tree::new(points);
    let count = min_pts.min(points.len());
    let mut cores = Vec::with_capacity(points.len());
    for queries in points.values().chunks(QUERIES * points.columns()) {
        let found = tree.nearest(context, Matrix::new(queries, points.columns())?, count)?;
        cores.extend(found.chunks_exact(count).map(|near| {
            let mut held = 0;
            let enough = near.iter().find(|neighbor| {
                held += weights.get(neighbor.index()).unwrap_or(&0);
                held >= min_pts as i64
            });
            enough.unwrap_or(&Neighbor::NONE).squared()
        }));
    }
    visit(context, points, &tree, &cores)
}

/// The ordering for the given squared core distances.
pub(super) fn visit(
    context: &Context,
    points: Matrix,
    tree: &Tree,
    cores: &[f32],
) -> Result<Ordering> {
    const WIDENING: f32 = 4.0;
    let mut seeds = Seeds::new(tree);
    let mut slots = vec![0; points.len()];
    tree.order.iter().enumerate().for_each(|(slot, &point)| slots[point] = slot);
    let mut order = Vec::with_capacity(points.len());
    let mut reachability = vec![f32::INFINITY; points.len()];
    let mut horizons = BinaryHeap::<Reverse<Neighbor>>::new();
    // Among few points it is quicker to offer each to all at once.
    let least_core = cores.iter().copied().filter(|&core| core > 0.0).reduce(f32::min);
    let first_horizon = if points.len() > 1024 { least_core.unwrap_or(1.0) } else { f32::INFINITY };

    while order.len() < points.len() {
        context.check()?;
        let next = seeds.next();
        let (source, horizon) = match horizons.peek() {
            Some(&Reverse(nearest)) if nearest.squared() < next.squared() => {
                horizons.pop();
                (nearest.index(), nearest.squared() * WIDENING)
            }
            _ => {
                let point = next.index();
                order.push(point);
                reachability[point] = next.squared().sqrt();
                seeds.remove(slots[point]);
                (point, cores[point].max(first_horizon))
            }
        };
        let offer = Offer { source, point: points.row(source), core: cores[source], horizon };
        dispatch!(context.level, simd => relax(simd, &mut seeds, tree, (tree.top(), 0), &offer));
        horizons.push(Reverse(Neighbor::new(horizon, source)));
    }
    let core_distances = cores.iter().map(|core| core.sqrt()).collect();
    Ok(Ordering { order, reachability, core_distances, predecessor: seeds.predecessor })
}

struct Offer<'a> {
    source: usize,
    point: &'a [f32],
    core: f32,
    horizon: f32,
}

/// The points not yet visited. Under each entry of the tree: the most and the least reachable.
struct Seeds {
    best: Vec<Vec<[Neighbor; LANES]>>,
    worst: Vec<Vec<[f32; LANES]>>,
    predecessor: Vec<Option<usize>>,
}

impl Seeds {
    fn new(tree: &Tree) -> Self {
        let points = tree.order.len();
        // One tier more than the tree's, whose first entry sums up everything.
        let blocks = (1..=tree.top() as u32 + 2).map(|tier| points.div_ceil(LANES.pow(tier)));
        let mut seeds = Self {
            best: blocks.clone().map(|blocks| vec![[Neighbor::NONE; LANES]; blocks]).collect(),
            worst: blocks.map(|blocks| vec![[0.0; LANES]; blocks]).collect(),
            predecessor: vec![None; points],
        };
        for (slot, &point) in tree.order.iter().enumerate() {
            seeds.set((0, slot), Neighbor::new(f32::INFINITY, point), f32::INFINITY);
        }
        for tier in 0..=tree.top() {
            (0..seeds.best[tier].len()).for_each(|block| seeds.sum_up(tier, block));
        }
        seeds
    }

    fn next(&self) -> Neighbor {
        self.best[self.best.len() - 1][0][0]
    }

    #[inline(always)]
    fn set(&mut self, (tier, entry): (usize, usize), best: Neighbor, worst: f32) {
        self.best[tier][entry / LANES][entry % LANES] = best;
        self.worst[tier][entry / LANES][entry % LANES] = worst;
    }

    #[inline(always)]
    fn sum_up(&mut self, tier: usize, block: usize) {
        let best = self.best[tier][block].into_iter().fold(Neighbor::NONE, Ord::min);
        let worst = self.worst[tier][block].map(f32::to_bits).into_iter().fold(0, Ord::max);
        self.set((tier + 1, block), best, f32::from_bits(worst));
    }

    fn remove(&mut self, mut entry: usize) {
        self.set((0, entry), Neighbor::NONE, 0.0);
        for tier in 0..self.best.len() - 1 {
            entry /= LANES;
            self.sum_up(tier, entry);
        }
    }
}

/// Lowers the reachability of the points under a block, and says whether any changed.
#[simd]
fn relax<S: Simd>(
    simd: S,
    seeds: &mut Seeds,
    tree: &Tree,
    (tier, block): (usize, usize),
    offer: &Offer,
) -> bool {
    let reach = tree.gaps(simd, (tier, block), offer.point).max(offer.core);
    let worst = f32x16::load_array_ref(simd, &seeds.worst[tier][block]);
    let mut changed = false;
    for lane in lanes_of((reach.simd_lt(worst) & reach.simd_le(offer.horizon)).to_bitmask()) {
        let entry = block * LANES + lane;
        if tier == 0 {
            let point = tree.order[entry];
            seeds.set((0, entry), Neighbor::new(reach[lane], point), reach[lane]);
            seeds.predecessor[point] = Some(offer.source);
            changed = true;
        } else {
            changed |= relax(simd, seeds, tree, (tier - 1, entry), offer);
        }
    }
    if changed {
        seeds.sum_up(tier, block);
    }
    changed
}
