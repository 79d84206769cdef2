//! Chooses the events that stand for all, favouring those that could be a rare population.

use super::binning::Binning;
use super::points::Standardizer;
use super::subsample::{Draw, Events, draw};
use super::tree::Neighbor;
use crate::context::Context;
use crate::error::{Result, require};

/// Events in the uniform draw that shows where events are common, and bins in its grid.
const PILOT: usize = 8192;
const PILOT_BINS: usize = 64;

/// About `size` rows of `events`, and how many events each stands for.
pub fn representatives(
    context: &Context,
    events: Events,
    size: usize,
    seed: u64,
) -> Result<(Vec<usize>, Vec<f32>)> {
    require(size > 0, "a sample needs a size")?;
    Ok(sample(context, events, size, seed)?.1.iter().map(|drawn| (drawn.row, drawn.weight)).unzip())
}

/// Every bin of a coarse grid gives as many events, and those far from its centre come first.
pub(super) fn sample(
    context: &Context,
    events: Events,
    size: usize,
    seed: u64,
) -> Result<(Standardizer, Vec<Draw>)> {
    let uniformly = |size: usize| {
        let chance =
            if events.values.len() <= size { 1.0 } else { (size as f64 / events.mass()) as f32 };
        draw(context, events, size, seed, |_, chances| chances.fill(chance))
    };
    let few = events.values.len() <= size;
    let draws = uniformly(if few { size } else { PILOT })?;
    let standardizer = Standardizer::of(events.values, &draws);
    if few {
        return Ok((standardizer, draws));
    }
    let pilot = standardizer.points(context, events.values, &draws);
    let mut coarse = Binning::new(context, &pilot, PILOT_BINS, 8)?.recentre(context, &pilot, 8)?;
    // Here an outlier's distance is all that matters, and not its bin.
    coarse.grid.limits.fill(f32::INFINITY);
    let importance = |bin: Neighbor| {
        let home = &coarse.bins[bin.index()];
        (1.0 + (home.z_score(bin.squared()).max(0.0) / 2.0).powi(4)) / home.mass.max(1.0)
    };
    // No chance exceeds one, so the rate that gives `size` events is found by iterating.
    let mut rate = size as f32 / coarse.bins.len() as f32;
    for _ in 0..3 {
        let expected = coarse.bin_of_point.iter().zip(&draws).map(|(&bin, drawn)| {
            drawn.weight * (rate * importance(bin)).min(events.weight(drawn.row).recip())
        });
        rate *= size as f32 / expected.sum::<f32>();
    }
    let draws = draw(context, events, size, !seed, |values, chances| {
        coarse.grid.each_event(context, values, &standardizer.scale, |i, bin| {
            chances[i] = rate * importance(bin)
        });
    })?;
    Ok((standardizer, draws))
}
