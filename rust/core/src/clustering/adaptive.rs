//! The default method from end to end: three passes over the events, and the rest on a sample.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::binning::Binning;
use super::density::DensityGraph;
use super::discriminant::{Discriminant, UNDECIDED};
use super::grid::Grid;
use super::importance::sample;
use super::merge::Merger;
use super::optics::Ordering;
use super::points::{Points, Standardizer};
use super::scale::Scale;
use super::split::Splitter;
use super::subsample::Events;
use super::{CHUNK, ward};
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;

/// The size of the sample. Being fixed, it keeps the clusters from multiplying with the events.
const SAMPLE: usize = 1 << 15;
/// A cohort takes far longer to read than to cluster, and a larger sample steadies its clusters.
const POOL_SAMPLE: usize = 2 * SAMPLE;
/// Where events far outnumber the sample, the share of a cluster in which the discriminant may
/// overrule the grid. Its borders are ragged, and a few far points would make every margin wide.
const TOLERANCE: f32 = 0.003;
const BOXES_PER_ROOT_POINT: f64 = 4.5;

/// All that is needed to label events.
pub struct Model {
    pub scale: Scale,
    pub grid: Grid,
    /// Cluster 0 has the most events.
    pub bin_labels: Vec<i32>,
    pub discriminant: Discriminant,
}

pub struct Fit {
    pub model: Model,
    pub ordering: Ordering,
    /// Exact for each cluster, and shared among its bins as the sample is.
    pub bin_counts: Vec<u64>,
    pub labels: Vec<i32>,
    /// The rows of the sample in random order, and how many events each stands for.
    pub sample: (Vec<usize>, Vec<f32>),
}

/// Clusters `events`, into `wanted` clusters if that is given and they fill as many bins.
///
/// With `sources`, which has the file that each event came from, a valley between files must be
/// deeper than one within them.
pub fn fit(
    context: &Context,
    events: Events,
    sources: Option<&[u32]>,
    wanted: Option<usize>,
    seed: u64,
) -> Result<Fit> {
    require(wanted != Some(0), "at least one cluster is needed")?;
    let size = events.values.len();
    let valid =
        |all: &[u32]| all.len() == size && all.iter().all(|&source| (source as usize) < size);
    require(sources.is_none_or(valid), "each event needs a source")?;
    let sample_size = if sources.is_some() { POOL_SAMPLE } else { SAMPLE };
    let (standardizer, draws) = sample(context, events, sample_size, seed)?;
    let mut points = standardizer.points(context, events.values, &draws);
    if let Some(sources) = sources {
        points.sources = draws.iter().map(|drawn| sources[drawn.row]).collect();
    }
    let binning = bin_points(context, &points, wanted.unwrap_or(0))?;
    let graph = DensityGraph::of(context, &binning)?;
    let mut clusters = find_clusters(context, &points, &standardizer, &binning, &graph)?;

    // From here on, the sampled events count as they are, with their ties.
    let (grid, mut bins) = (binning.grid, binning.bin_of_point);
    if !standardizer.has_no_ties() {
        points = standardizer.without_ties().points(context, events.values, &draws);
        bins = grid.locate(context, points.all()?)?;
    }
    let masses =
        totals(grid.bins(), bins.iter().map(|bin| bin.index()).zip(points.weights.iter().copied()));
    let centres = Matrix::new(&grid.centres, grid.columns())?;
    ward::adopt_empty(centres, &masses, &mut clusters);
    if let Some(wanted) = wanted {
        clusters = ward::regroup(context, centres, &masses, &clusters, wanted)?;
    }
    let mut names = clusters.clone();
    names.sort_unstable();
    names.dedup();
    let number = |name: &usize| names.partition_point(|other| other < name) as i32;
    let bin_labels: Vec<i32> = clusters.iter().map(number).collect();
    let sampled: Vec<i32> = bins.iter().map(|bin| bin_labels[bin.index()]).collect();
    let tolerance = if size > 2 * sample_size { TOLERANCE } else { 0.0 };
    let discriminant = Discriminant::fit(context, points.all()?, &sampled, tolerance)?;
    let model = Model { scale: standardizer.scale, grid, bin_labels, discriminant };

    let mut labels = vec![0; size];
    model.label(context, events.values, &mut labels)?;
    let sizes = cluster_sizes(events, &labels, names.len());
    let bin_counts = apportion(&sizes, &model.bin_labels, &masses);
    let model = model.numbered_by(&sizes, &mut labels)?;
    let sample = (draws.iter().map(|drawn| drawn.row).collect(), points.weights);
    Ok(Fit { model, ordering: graph.ordering, bin_counts, labels, sample })
}

impl Model {
    /// Writes the cluster of each event.
    pub fn label(&self, context: &Context, events: Matrix, labels: &mut [i32]) -> Result<()> {
        self.check(events)?;
        require(labels.len() == events.len(), "each event needs room for a label")?;
        let scaler = self.scale.scaler();
        let pieces = events.par_chunks(CHUNK).zip(labels.par_chunks_mut(CHUNK));
        pieces.try_for_each_init(
            <[Vec<f32>; 2]>::default,
            |[undecided, points], (events, labels)| {
                self.discriminant.label(context, events, &self.scale, labels);
                // Which events are undecided is too random for a branch.
                let (mut rows, mut count) = ([0_u16; CHUNK], 0);
                for (row, &label) in labels.iter().enumerate() {
                    rows[count] = row as u16;
                    count += usize::from(label == UNDECIDED);
                }
                undecided.clear();
                rows[..count]
                    .iter()
                    .for_each(|&row| undecided.extend_from_slice(events.row(row.into())));
                scaler.apply(context, undecided, points);
                self.grid.each_point(context, points, |i, bin| {
                    labels[usize::from(rows[i])] = self.bin_labels[bin.index()];
                });
                context.check()
            },
        )
    }

    /// Each event's bin, and its squared distance over that at which it is an outlier there.
    pub fn nearest_bins(&self, context: &Context, events: Matrix) -> Result<Vec<(usize, f32)>> {
        self.check(events)?;
        let mut found = vec![(0, 0.0); events.len()];
        self.grid.each_event(context, events, &self.scale, |i, bin| {
            found[i] = (bin.index(), bin.squared() / self.grid.limits[bin.index()]);
        });
        Ok(found)
    }

    /// The parts may come from a file.
    fn check(&self, events: Matrix) -> Result<()> {
        let Self { scale, grid, bin_labels, discriminant } = self;
        let sizes = [scale.origin.len(), scale.factor.len(), grid.columns()];
        require(sizes == [events.columns(); 3], "the events and the grid differ in markers")?;
        let finite = scale.origin.iter().chain(&scale.factor).all(|value| value.is_finite());
        require(finite, "the scale is not finite")?;
        require(bin_labels.len() == grid.bins(), "each bin needs a cluster")?;
        let clusters = discriminant.clusters;
        let known = clusters == 0 || bin_labels.iter().max() == Some(&(clusters as i32 - 1));
        require(known && discriminant.means.len() == clusters * grid.columns(), "a mean is missing")
    }

    /// Numbers the clusters from the largest down, in `labels` too.
    fn numbered_by(mut self, sizes: &[u64], labels: &mut [i32]) -> Result<Self> {
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        order.sort_by_key(|&cluster| Reverse(sizes[cluster]));
        let mut ranks = vec![0; sizes.len()];
        order.iter().zip(0..).for_each(|(&cluster, rank)| ranks[cluster] = rank);
        for labels in [labels, &mut self.bin_labels] {
            labels.par_iter_mut().with_min_len(16 * CHUNK).for_each(|k| *k = ranks[*k as usize]);
        }
        self.discriminant = self.discriminant.reordered(&order, self.grid.columns())?;
        Ok(self)
    }
}

/// The cluster of each bin: peaks are joined, what they hide is split off, and that joined again.
fn find_clusters(
    context: &Context,
    points: &Points,
    standardizer: &Standardizer,
    binning: &Binning,
    graph: &DensityGraph,
) -> Result<Vec<usize>> {
    let merger = Merger { points, standardizer, binning, graph, context };
    let mut clusters = merger.merge(graph.peaks())?;
    // In a plane the bins resolve every peak, and a straight cut would only break curved shapes.
    if points.columns > 2 {
        let splitter = Splitter::new(context, points, standardizer, binning)?;
        // A pool has time for a second round, which undoes a chain of joins across a valley.
        for _ in 0..if points.sources.is_empty() { 1 } else { 2 } {
            if splitter.split(&mut clusters) {
                clusters = merger.merge(clusters)?;
            }
        }
    }
    Ok(clusters)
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

/// The total weight in each of `count` groups.
fn totals(count: usize, members: impl Iterator<Item = (usize, f32)>) -> Vec<f64> {
    let mut totals = vec![0.0; count];
    members.for_each(|(group, weight)| totals[group] += f64::from(weight));
    totals
}

fn cluster_sizes(events: Events, labels: &[i32], clusters: usize) -> Vec<u64> {
    const EVENTS: usize = 64 * CHUNK;
    let pieces = labels.par_chunks(EVENTS).enumerate().map(|(index, piece)| {
        let weights = (index * EVENTS..).map(|row| events.weight(row));
        totals(clusters, piece.iter().map(|&label| label as usize).zip(weights))
    });
    let pieces: Vec<Vec<f64>> = pieces.collect();
    (0..clusters).map(|k| pieces.iter().map(|sizes| sizes[k]).sum::<f64>().round() as u64).collect()
}

/// Shares each cluster's events among its bins, in whole numbers that add up.
fn apportion(sizes: &[u64], bin_labels: &[i32], masses: &[f64]) -> Vec<u64> {
    let mut left: Vec<(u64, f64)> = sizes.iter().map(|&size| (size, 0.0)).collect();
    bin_labels.iter().zip(masses).for_each(|(&label, mass)| left[label as usize].1 += mass);
    let share = |(&label, &mass): (&i32, &f64)| {
        let (events, total) = &mut left[label as usize];
        let count = ((*events as f64 * mass / total.max(0.5)).round() as u64).min(*events);
        (*events, *total) = (*events - count, *total - mass);
        count
    };
    bin_labels.iter().zip(masses).map(share).collect()
}
