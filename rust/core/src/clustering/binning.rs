//! Lays a grid over the points: a bin in each box, more for outliers, and all moved to their means.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::boxes::grow;
use super::grid::{Grid, Node, nearest_of_all};
use super::points::Points;
use super::tree::{Neighbor, Tree};
use crate::context::Context;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES, Lanes, squared_distances};

/// An outlier's squared distance is this many standard deviations above its bin's mean.
const OUTLIER: f32 = 3.0;
const POINTS_PER_BOX: usize = 16;

/// What the points of one bin add up to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bin {
    /// The events that they stand for.
    pub mass: f32,
    /// The mean and standard deviation of their squared distances from the centre.
    pub spread: f32,
    deviation: f32,
}

impl Bin {
    /// By how many standard deviations a squared distance is above the mean.
    #[inline]
    pub fn z_score(&self, squared: f32) -> f32 {
        (squared - self.spread) / self.deviation
    }
}

pub(super) struct Binning {
    pub grid: Grid,
    pub bins: Vec<Bin>,
    pub bin_of_point: Vec<Neighbor>,
    box_means: Vec<f32>,
}

impl Binning {
    /// At most `boxes` boxes, each with a bin. None with only `smallest` points is halved.
    pub fn new(context: &Context, points: &Points, boxes: usize, smallest: usize) -> Result<Self> {
        let (nodes, means) = grow(context, points.first(POINTS_PER_BOX * boxes)?, boxes, smallest);
        let centres = Matrix::new(&means, points.all()?.columns())?;
        Self::of(context, points, nodes, means.clone(), centres, vec![f32::INFINITY; centres.len()])
    }

    pub fn centres(&self) -> Result<Matrix<'_>> {
        Matrix::new(&self.grid.centres, self.grid.columns())
    }

    /// Lets up to `most` outliers start bins, each taking the outliers nearer to it than to their own.
    ///
    /// The grid knows nothing of them until `recentre`.
    pub fn add_outlier_bins(
        &mut self,
        context: &Context,
        points: &Points,
        most: usize,
    ) -> Result<()> {
        let points = points.all()?;
        dispatch!(context.level, simd => add_outlier_bins(simd, self, points, most));
        Ok(())
    }

    /// Moves each bin to the mean of its points, drops those with under `fewest`, and refills them.
    pub fn recentre(self, context: &Context, points: &Points, fewest: usize) -> Result<Self> {
        let columns = self.grid.columns();
        let mut sums = vec![0.0; self.bins.len() * columns];
        let mut sizes = vec![(0, 0.0); self.bins.len()];
        for ((point, bin), &weight) in
            points.all()?.rows().zip(&self.bin_of_point).zip(&points.weights)
        {
            let sum = &mut sums[bin.index() * columns..][..columns];
            sum.iter_mut().zip(point).for_each(|(sum, value)| *sum += weight * value);
            let (count, mass) = &mut sizes[bin.index()];
            (*count, *mass) = (*count + 1, *mass + weight);
        }
        let fewest = sizes.iter().map(|&(count, _)| count).max().unwrap_or(1).min(fewest);
        let (mut centres, mut limits) = (Vec::new(), Vec::new());
        for ((sum, (count, mass)), bin) in sums.chunks_exact(columns).zip(sizes).zip(&self.bins) {
            if count >= fewest {
                centres.extend(sum.iter().map(|sum| sum / mass));
                limits.push(bin.spread + OUTLIER * bin.deviation);
            }
        }
        let centres = Matrix::new(&centres, columns)?;
        let nodes = self.grid.nodes.clone();
        // The new grid can then have the memory of the old.
        drop(self.grid);
        Self::of(context, points, nodes, self.box_means, centres, limits)
    }

    fn of(
        context: &Context,
        points: &Points,
        nodes: Vec<Node>,
        box_means: Vec<f32>,
        centres: Matrix,
        limits: Vec<f32>,
    ) -> Result<Self> {
        let pivots = dispatch!(context.level, simd => pivots(simd, centres));
        let places = [&box_means[..], &pivots].concat();
        let count = LANES.min(centres.len());
        let near =
            Tree::new(centres).nearest(context, Matrix::new(&places, centres.columns())?, count)?;
        let around = near.chunks_exact(count).flat_map(|near| near.iter().cycle().take(LANES));
        let grid =
            Grid::new(nodes, around.map(|bin| bin.index() as u32).collect(), centres, limits)?;

        let bin_of_point = grid.locate(context, points.all()?)?;
        let mut sums = vec![[0.0; 3]; grid.bins()];
        for (bin, &weight) in bin_of_point.iter().zip(&points.weights) {
            let (weight, squared) = (f64::from(weight), f64::from(bin.squared()));
            let [mass, first, second] = sums[bin.index()];
            sums[bin.index()] =
                [mass + weight, first + weight * squared, second + weight * squared * squared];
        }
        let bins = sums.into_iter().map(|[mass, first, second]| {
            let spread = first / mass.max(1.0);
            // A few points may agree by chance: allow half the deviation of a Gaussian at least.
            let least = spread * spread / (2 * centres.columns()) as f64;
            let deviation = (second / mass.max(1.0) - spread * spread).max(least).sqrt() + 1e-12;
            Bin { mass: mass as f32, spread: spread as f32, deviation: deviation as f32 }
        });
        Ok(Self { bins: bins.collect(), grid, bin_of_point, box_means })
    }
}

/// Centres far from one another, row by row: none up to 8 markers, 16 up to 24, and then 32.
#[simd]
fn pivots<S: Simd>(simd: S, centres: Matrix) -> Vec<f32> {
    let count = LANES * ((centres.columns() + 7) / 16).min(2).min(centres.len() / (4 * LANES + 1));
    let blocks = Blocks::from_rows(centres.rows(), centres.columns(), 0.0);
    let mut gaps = Lanes::pack(std::iter::repeat_n(f32::MAX, centres.len()), 0.0);
    let (mut pivots, mut next) = (Vec::new(), 0);
    for _ in 0..count {
        pivots.extend(centres.row(next));
        for (gaps, block) in gaps.iter_mut().zip(blocks.iter()) {
            gaps.0 =
                squared_distances(simd, block, centres.row(next)).min(gaps.load(simd)).to_array();
        }
        let gap = |bin: &usize| gaps[bin / LANES].0[bin % LANES].to_bits();
        next = (0..centres.len()).max_by_key(gap).unwrap_or(0);
    }
    pivots
}

#[simd]
fn add_outlier_bins<S: Simd>(simd: S, binning: &mut Binning, points: Matrix, most: usize) {
    let first = binning.bins.len();
    let mut seeds = Blocks::new(points.columns(), Blocks::FAR);
    for (point, bin) in points.rows().zip(&mut binning.bin_of_point) {
        let home = binning.bins[bin.index()];
        if home.z_score(bin.squared()) <= OUTLIER {
            continue;
        }
        let seed = nearest_of_all(simd, &seeds, point);
        if seed.squared() < bin.squared() {
            *bin = Neighbor::new(seed.squared(), first + seed.index());
        } else if seeds.len() < most {
            *bin = Neighbor::new(0.0, binning.bins.len());
            binning.bins.push(home);
            seeds.push(point);
        }
    }
}
