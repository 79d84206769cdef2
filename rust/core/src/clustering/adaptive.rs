//! The default method from end to end: three passes over the events, and the rest on a sample.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::binning::Binning;
use super::density::DensityGraph;
use super::grid::Grid;
use super::importance::sample;
use super::merge::Merger;
use super::optics::Ordering;
use super::points::Points;
use super::scale::Scale;
use super::subsample::{Draw, Events};
use super::{CHUNK, ward};
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;

/// The size of the sample. Being fixed, it keeps the clusters from multiplying with the events.
const SAMPLE: usize = 1 << 15;
const BOXES_PER_ROOT_POINT: f64 = 3.0;

pub struct Fit {
    pub scale: Scale,
    pub grid: Grid,
    pub ordering: Ordering,
    pub bin_counts: Vec<u64>,
    /// Cluster 0 has the most events.
    pub bin_labels: Vec<i32>,
    pub labels: Vec<i32>,
}

/// Clusters `events`, into `wanted` clusters if that is given and they fill as many bins.
pub fn fit(context: &Context, events: Events, wanted: Option<usize>, seed: u64) -> Result<Fit> {
    require(wanted != Some(0), "at least one cluster is needed")?;
    let (standardizer, draws) = sample(context, events, SAMPLE, seed)?;
    let points = standardizer.points(context, events.values, &draws);
    let binning = bin_points(context, &points, wanted.unwrap_or(0))?;
    let graph = DensityGraph::of(context, &binning)?;
    let merger = Merger {
        points: &points,
        standardizer: &standardizer,
        binning: &binning,
        graph: &graph,
        context,
    };
    let mut clusters = merger.clusters()?;

    // Where the points are the events themselves, each once, their bins are known already.
    let mut seen = vec![false; draws.len()];
    let once =
        |drawn: &Draw| seen.get_mut(drawn.row).is_some_and(|seen| !std::mem::replace(seen, true));
    let all_placed =
        draws.len() == events.values.len() && standardizer.has_no_ties() && draws.iter().all(once);
    let (grid, scale) = (binning.grid, standardizer.scale);
    let mut labels = if all_placed {
        let mut bins = vec![0; draws.len()];
        draws
            .iter()
            .zip(binning.bin_of_point)
            .for_each(|(drawn, bin)| bins[drawn.row] = bin.index() as i32);
        bins
    } else {
        grid.assign(context, events.values, &scale)?
    };
    let bin_counts = count(events, &labels, grid.bins());
    let centres = Matrix::new(&grid.centres, grid.columns())?;
    ward::adopt_empty(centres, &bin_counts, &mut clusters);
    if let Some(wanted) = wanted {
        clusters = ward::regroup(context, centres, &bin_counts, &clusters, wanted)?;
    }
    let bin_labels = by_size(&clusters, &bin_counts);
    relabel(&mut labels, &bin_labels);
    Ok(Fit { scale, grid, ordering: graph.ordering, bin_counts, bin_labels, labels })
}

/// The cluster of each of some new events.
pub fn label(
    context: &Context,
    events: Matrix,
    (scale, grid): (&Scale, &Grid),
    bin_labels: &[i32],
) -> Result<Vec<i32>> {
    require(bin_labels.len() == grid.bins(), "each bin needs a cluster")?;
    let mut labels = grid.assign(context, events, scale)?;
    relabel(&mut labels, bin_labels);
    Ok(labels)
}

fn relabel(bins: &mut [i32], bin_labels: &[i32]) {
    bins.par_iter_mut().with_min_len(16 * CHUNK).for_each(|bin| *bin = bin_labels[*bin as usize]);
}

fn bin_points(context: &Context, points: &Points, wanted: usize) -> Result<Binning> {
    let size = points.weights.len();
    let boxes = ((BOXES_PER_ROOT_POINT * (size as f64).sqrt()) as usize).max(4 * wanted.min(size));
    // Many clusters from few events take bins that are too small to trust otherwise.
    let (smallest, fewest) = if size / 32 < wanted { (1, 1) } else { (8, 3) };
    let mut binning = Binning::new(context, points, boxes, smallest)?;
    binning.add_outlier_bins(context, points, boxes / 4)?;
    binning.recentre(context, points, fewest)
}

/// The events in each bin.
fn count(events: Events, bin_of_event: &[i32], bins: usize) -> Vec<u64> {
    const EVENTS: usize = 64 * CHUNK;
    let pieces = bin_of_event.par_chunks(EVENTS).enumerate().map(|(index, piece)| {
        let mut masses = vec![0.0; bins];
        for (&bin, row) in piece.iter().zip(index * EVENTS..) {
            masses[bin as usize] += f64::from(events.weight(row));
        }
        masses
    });
    let pieces: Vec<Vec<f64>> = pieces.collect();
    (0..bins)
        .map(|bin| pieces.iter().map(|masses| masses[bin]).sum::<f64>().round() as u64)
        .collect()
}

/// Numbers the clusters from the largest down.
fn by_size(clusters: &[usize], counts: &[u64]) -> Vec<i32> {
    let mut sizes = vec![0; clusters.len()];
    clusters.iter().zip(counts).for_each(|(&cluster, count)| sizes[cluster] += count);
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by_key(|&cluster| Reverse(sizes[cluster]));
    let mut ranks = vec![0; sizes.len()];
    order.into_iter().zip(0..).for_each(|(cluster, rank)| ranks[cluster] = rank);
    clusters.iter().map(|&cluster| ranks[cluster]).collect()
}
