//! Splits off the populations that are too small, or too close to another, for a peak among bins.

use rayon::prelude::*;

use super::binning::Binning;
use super::moments::ClusterPoints;
use super::points::{Points, Standardizer};
use super::valley::Valley;
use crate::context::Context;
use crate::error::Result;
use crate::matrix::Matrix;

// Tuned on the real sets of docs/benchmarks/clustering.md.
/// The markers whose thresholds are tried in each cluster.
const MARKERS_TRIED: usize = 3;
/// What a threshold must add to the log-likelihood of an event, to be tried.
const LEAST_GAIN: f64 = 0.005;
/// The sag that splits a cluster. It is lenient, since joining tests each border again.
const DEPTH: f32 = 0.1;
/// A first sag below this is not worth a second look along the valley's own direction.
const HOPELESS: f32 = -0.5;

/// The bins on either side of a border.
type Halves = [Vec<usize>; 2];

/// A cut on one marker, and what it adds to the log-likelihood of an event.
struct Threshold {
    marker: usize,
    value: f32,
    gain: f64,
}

pub(super) struct Splitter<'a> {
    context: &'a Context,
    points: &'a Points,
    standardizer: &'a Standardizer,
    binning: &'a Binning,
    centres: Matrix<'a>,
    points_of_bin: Vec<Vec<usize>>,
}

impl<'a> Splitter<'a> {
    pub fn new(
        context: &'a Context,
        points: &'a Points,
        standardizer: &'a Standardizer,
        binning: &'a Binning,
    ) -> Result<Self> {
        let mut points_of_bin = vec![Vec::new(); binning.bins.len()];
        for (point, bin) in binning.bin_of_point.iter().enumerate() {
            points_of_bin[bin.index()].push(point);
        }
        let centres = binning.centres()?;
        Ok(Self { context, points, standardizer, binning, centres, points_of_bin })
    }

    /// Splits each cluster for as long as it has a valley, and says whether any had one.
    pub fn split(&self, clusters: &mut [usize]) -> bool {
        let mut members = vec![Vec::new(); clusters.len()];
        clusters.iter().enumerate().for_each(|(bin, &name)| members[name].push(bin));
        members.retain(|bins| !bins.is_empty());
        let before = members.len();
        let parts: Vec<_> = members.into_par_iter().flat_map(|bins| self.parts(bins)).collect();
        for bins in &parts {
            bins.iter().for_each(|&bin| clusters[bin] = bins[0]);
        }
        parts.len() > before
    }

    fn parts(&self, bins: Vec<usize>) -> Vec<Vec<usize>> {
        let markers = (0..self.centres.columns()).filter(|_| self.context.check().is_ok());
        let mut thresholds: Vec<_> = markers.filter_map(|j| self.threshold(&bins, j)).collect();
        thresholds.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        thresholds.truncate(MARKERS_TRIED);
        let splits = thresholds.par_iter().flat_map_iter(|threshold| {
            let start = self.halves(&bins, |centre| centre[threshold.marker] > threshold.value);
            let first = self.at_valley(&bins, &start).filter(|(depth, _)| *depth > HOPELESS);
            let moved = first.as_ref().filter(|(_, halves)| *halves != start);
            let second = moved.and_then(|(_, halves)| self.at_valley(&bins, halves));
            [first, second].into_iter().flatten()
        });
        match splits.filter(|(depth, _)| *depth > DEPTH).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, halves)) => halves.into_par_iter().flat_map(|bins| self.parts(bins)).collect(),
            None => vec![bins],
        }
    }

    /// The depth of the valley between two halves, and the halves that it makes.
    fn at_valley(&self, bins: &[usize], halves: &Halves) -> Option<(f32, Halves)> {
        let [a, b] = halves.each_ref().map(|bins| {
            let rows = bins.iter().flat_map(|&bin| self.points_of_bin[bin].iter().copied());
            ClusterPoints::new(self.context, self.points, &rows.collect::<Vec<_>>())
        });
        let valley = Valley::deepest(self.context, &a, &b, self.standardizer)?;
        let halves = self.halves(bins, |centre| valley.side(centre) == 1);
        halves.iter().all(|half| !half.is_empty()).then_some((valley.depth, halves))
    }

    fn halves(&self, bins: &[usize], is_above: impl Fn(&[f32]) -> bool) -> Halves {
        let (above, below) = bins.iter().partition(|&&bin| is_above(self.centres.row(bin)));
        [below, above]
    }

    /// The minimum-error threshold: where two Gaussians fit a marker best, if better than one.
    fn threshold(&self, bins: &[usize], marker: usize) -> Option<Threshold> {
        let mut order: Vec<_> =
            bins.iter().map(|&bin| (self.centres.row(bin)[marker], bin)).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        let add = |[mass, sum, squares]: [f64; 3], &(value, bin): &(f32, usize)| {
            let held = self.binning.bins[bin];
            let (weight, x) = (f64::from(held.mass), f64::from(value));
            let within = f64::from(held.spread) / self.centres.columns() as f64;
            [mass + weight, sum + weight * x, squares + weight * (x * x + within)]
        };
        let all = order.iter().fold([0.0; 3], add);
        // p ln(p / σ), for a part with the share p of the events.
        let log_likelihood = |[mass, sum, squares]: [f64; 3]| {
            let (share, variance) = (mass / all[0], squares / mass - (sum / mass).powi(2));
            share * 0.5 * (share * share / variance.max(1e-9)).ln()
        };
        let (mut below, whole) = ([0.0; 3], log_likelihood(all));
        let cuts = order.windows(2).filter_map(|pair| {
            below = add(below, &pair[0]);
            let above = std::array::from_fn(|i| all[i] - below[i]);
            let gain = log_likelihood(below) + log_likelihood(above) - whole;
            let better = gain > LEAST_GAIN && pair[0].0 < pair[1].0;
            better.then_some(Threshold { marker, value: pair[0].0, gain })
        });
        cuts.max_by(|a, b| a.gain.total_cmp(&b.gain))
    }
}
