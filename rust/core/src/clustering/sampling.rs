//! Chooses the events that stand for all, favouring those that could be a rare population.

use super::draw::{Pick, draw};
use super::layout::Layout;
use super::points::Space;
use super::tree::Neighbor;
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;

/// Events in the uniform draw that shows where events are common, and bins in its grid.
const PILOT: usize = 8192;
const PILOT_BINS: usize = 64;

/// Finite events, each standing for its weight of events if it was itself drawn from more.
#[derive(Clone, Copy)]
pub struct Events<'a> {
    pub(super) values: Matrix<'a>,
    weights: Option<&'a [f32]>,
}

impl<'a> Events<'a> {
    pub fn new(values: Matrix<'a>, weights: Option<&'a [f32]>) -> Result<Self> {
        require(!values.is_empty(), "there are no events")?;
        let sound =
            |weights: &[f32]| weights.len() == values.len() && weights.iter().all(|&w| w >= 1.0);
        require(weights.is_none_or(sound), "each event needs a weight of one or more")?;
        Ok(Self { values, weights })
    }

    #[inline(always)]
    pub(super) fn weight(&self, row: usize) -> f32 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    fn mass(&self) -> f64 {
        self.weights
            .map_or(self.values.len() as f64, |all| all.iter().copied().map(f64::from).sum())
    }
}

/// About `size` rows of `events`, and how many events each stands for.
pub fn representatives(
    events: Events,
    size: usize,
    seed: u64,
    context: &Context,
) -> Result<(Vec<usize>, Vec<f32>)> {
    require(size > 0, "a sample needs a size")?;
    Ok(sample(events, size, seed, context)?.1.iter().map(|pick| (pick.row, pick.weight)).unzip())
}

/// Every bin of a coarse grid gives as many events, and those far from its centre come first.
pub(super) fn sample(
    events: Events,
    size: usize,
    seed: u64,
    context: &Context,
) -> Result<(Space, Vec<Pick>)> {
    let uniformly = |size: usize| {
        let chance =
            if events.values.len() <= size { 1.0 } else { (size as f64 / events.mass()) as f32 };
        draw(events, size, seed, context, |_, chances| chances.fill(chance))
    };
    let few = events.values.len() <= size;
    let picks = uniformly(if few { size } else { PILOT })?;
    let space = Space::of(events.values, &picks);
    if few {
        return Ok((space, picks));
    }
    let pilot = space.points(events.values, &picks, context);
    let mut coarse = Layout::new(&pilot, PILOT_BINS, 8, context)?.settle(&pilot, 8, context)?;
    // Here a stray's distance is all that matters, and not its bin.
    coarse.grid.limits.fill(f32::INFINITY);
    let interest = |bin: Neighbor| {
        let home = &coarse.bins[bin.index()];
        (1.0 + (home.excess(bin.squared()).max(0.0) / 2.0).powi(4)) / home.mass.max(1.0)
    };
    // No chance exceeds one, so the rate that gives `size` events is found by iterating.
    let mut rate = size as f32 / coarse.bins.len() as f32;
    for _ in 0..3 {
        let expected = coarse.bin_of_point.iter().zip(&picks).map(|(&bin, pick)| {
            pick.weight * (rate * interest(bin)).min(events.weight(pick.row).recip())
        });
        rate *= size as f32 / expected.sum::<f32>();
    }
    let picks = draw(events, size, !seed, context, |values, chances| {
        coarse
            .grid
            .each_event(values, &space.scale, context, |i, bin| chances[i] = rate * interest(bin));
    })?;
    Ok((space, picks))
}
