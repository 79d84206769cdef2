//! The bins' densities and neighbours, their OPTICS ordering, and the peaks that they climb to.

use super::binning::Binning;
use super::optics::{Ordering, visit};
use super::tree::Tree;
use crate::context::Context;
use crate::error::Result;

/// Bins, itself included, within a bin's core distance.
const MIN_PTS: usize = 6;
/// A step crosses a gap if it is this many times the core distance where it ends,
const GAP: f32 = 1.5;
/// or if its length in bin radii is this many times the usual, or past the longest.
const STRIDE: f32 = 1.25;
const LONGEST_STRIDE: f32 = 4.0;

pub(super) struct DensityGraph {
    /// For each bin, the nearest bins that no gap parts from it, nearest first.
    pub neighbors: Vec<Vec<usize>>,
    /// On a log scale, up to a constant.
    density: Vec<f32>,
    pub ordering: Ordering,
}

impl DensityGraph {
    pub fn of(context: &Context, binning: &Binning) -> Result<Self> {
        let centres = binning.centres()?;
        let count = MIN_PTS.min(centres.len());
        let tree = Tree::new(centres);
        let near = tree.nearest(context, centres, count)?;
        let cores: Vec<f32> =
            near.chunks_exact(count).map(|near| near[count - 1].squared()).collect();
        let ordering = visit(context, centres, &tree, &cores)?;

        let radius = |bin: usize| binning.bins[bin].spread.sqrt() + 1e-9;
        let mut strides: Vec<f32> =
            cores.iter().enumerate().map(|(bin, core)| core.sqrt() / radius(bin)).collect();
        let usual = *strides.select_nth_unstable_by(cores.len() / 2, f32::total_cmp).1;
        let stride = (STRIDE * usual).min(LONGEST_STRIDE);
        // Populations are thin in most directions, so volumes grow by a low power of the radius.
        let dimension = centres.columns().min(4) as f32;

        let (mut neighbors, mut density) = (Vec::new(), Vec::new());
        for (bin, near) in near.chunks_exact(count).enumerate() {
            let close = near.iter().filter(|other| {
                let by_size = stride * (radius(bin) + radius(other.index())) / 2.0;
                other.squared().sqrt() <= by_size.min(GAP * ordering.core_distances[other.index()])
            });
            neighbors.push(close.clone().map(|other| other.index()).collect());
            let (mut mass, mut squares) = (1e-3, 0.0);
            // Nothing across a gap counts, or a rare population would take on its host's density.
            for other in close.take(MIN_PTS - 1) {
                let held = binning.bins[other.index()];
                mass += held.mass;
                squares += held.mass * (other.squared() + held.spread);
            }
            density.push(mass.ln() - dimension / 2.0 * (squares / mass + 1e-12).ln());
        }
        Ok(Self { neighbors, density, ordering })
    }

    /// The peak that each bin reaches by stepping to its nearest denser neighbour.
    pub fn peaks(&self) -> Vec<usize> {
        let uphill = |&bin: &usize| {
            self.neighbors[bin].iter().copied().find(|&next| self.density[next] > self.density[bin])
        };
        let climb = |bin| std::iter::successors(Some(bin), uphill).last().unwrap_or(bin);
        (0..self.density.len()).map(climb).collect()
    }

    /// Each bin and its predecessor in the ordering, by rising reachability; then bins that touch.
    pub fn links(&self) -> Vec<[usize; 2]> {
        let Ordering { predecessor, reachability, .. } = &self.ordering;
        let mut links: Vec<[usize; 2]> =
            predecessor.iter().enumerate().filter_map(|(bin, &from)| Some([bin, from?])).collect();
        links.sort_by(|a, b| reachability[a[0]].total_cmp(&reachability[b[0]]));
        links.extend(self.contacts());
        links
    }

    /// How far the log density falls from each of two clusters' peaks to the pass between them.
    pub fn prominences(&self, clusters: &[usize], pair: [usize; 2]) -> [f32; 2] {
        let across =
            |link: &[usize; 2]| [pair, [pair[1], pair[0]]].contains(&link.map(|bin| clusters[bin]));
        let passes =
            self.contacts().filter(across).map(|[a, b]| self.density[a].min(self.density[b]));
        let pass = passes.fold(f32::NEG_INFINITY, f32::max);
        pair.map(|name| {
            let members =
                clusters.iter().zip(&self.density).filter(|&(&cluster, _)| cluster == name);
            members.map(|(_, &density)| density).fold(f32::MIN, f32::max) - pass
        })
    }

    fn contacts(&self) -> impl Iterator<Item = [usize; 2]> {
        self.neighbors
            .iter()
            .enumerate()
            .flat_map(|(bin, near)| near.iter().map(move |&other| [bin, other]))
    }
}
