//! From density peaks to clusters: join those that no valley separates, and put borders in valleys.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::binning::Binning;
use super::density::DensityGraph;
use super::moments::ClusterPoints;
use super::points::{Points, Standardizer};
use super::valley::Valley;
use crate::context::Context;
use crate::error::Result;

/// New borders change what the valley test sees, so it runs again.
const ROUNDS: usize = 2;
/// In a plane, falls in log density that separate two clusters, or join them, whatever their shape.
const DEEP: f32 = 1.2;
const FLAT: f32 = 0.5;
/// The bins that a cluster needs for its density to be trusted.
const FEWEST_BINS: usize = 5;

/// Two clusters, each named by a bin, the lower first.
type Pair = [usize; 2];

enum Border {
    None,
    Straight(Valley),
    Curved,
}

pub(super) struct Merger<'a> {
    pub points: &'a Points,
    pub standardizer: &'a Standardizer,
    pub binning: &'a Binning,
    pub graph: &'a DensityGraph,
    pub context: &'a Context,
}

impl Merger<'_> {
    /// The cluster of each bin, after joining those of `clusters`. Each is named by a bin.
    pub fn merge(&self, mut clusters: Vec<usize>) -> Result<Vec<usize>> {
        let links = self.graph.links();
        for _ in 0..ROUNDS {
            let borders = self.join(&mut clusters, &links)?;
            let before = clusters.clone();
            for (pair, border) in borders {
                if let Border::Straight(valley) = border {
                    self.redraw(&mut clusters, pair, &valley)?;
                }
            }
            if clusters == before {
                break;
            }
        }
        Ok(clusters)
    }

    /// Joins linked clusters until a border separates each pair that is left, and returns those.
    fn join(&self, clusters: &mut [usize], links: &[[usize; 2]]) -> Result<BTreeMap<Pair, Border>> {
        let mut groups = self.groups(clusters)?;
        let mut borders = BTreeMap::new();
        let mut joined = true;
        while std::mem::take(&mut joined) {
            for link in links {
                let [a, b] = link.map(|bin| clusters[bin]);
                let pair = [a.min(b), a.max(b)];
                let Ok([Some(kept), Some(other)]) = groups.get_disjoint_mut(pair) else { continue };
                if borders.contains_key(&pair) {
                    continue;
                }
                self.context.check()?;
                match self.border(clusters, pair, [kept, other])? {
                    Border::None => {
                        kept.absorb(other);
                        clusters
                            .iter_mut()
                            .filter(|name| **name == pair[1])
                            .for_each(|name| *name = pair[0]);
                        borders.retain(|separated: &Pair, _| {
                            !separated.iter().any(|name| pair.contains(name))
                        });
                        joined = true;
                    }
                    border => drop(borders.insert(pair, border)),
                }
            }
        }
        Ok(borders)
    }

    fn groups(&self, clusters: &[usize]) -> Result<Vec<Option<ClusterPoints>>> {
        let mut members = vec![None; clusters.len()];
        clusters.iter().for_each(|&name| members[name] = Some(Vec::new()));
        for (point, bin) in self.binning.bin_of_point.iter().enumerate() {
            members[clusters[bin.index()]].get_or_insert_default().push(point);
        }
        let group =
            |rows: Option<Vec<usize>>| Some(ClusterPoints::new(self.context, self.points, &rows?));
        Ok(members.into_par_iter().map(group).collect())
    }

    fn border(
        &self,
        clusters: &[usize],
        pair: Pair,
        [a, b]: [&ClusterPoints; 2],
    ) -> Result<Border> {
        let valley = || Valley::between(self.context, a, b, self.standardizer);
        let centres = self.binning.centres()?;
        let size = |name: usize| clusters.iter().filter(|&&cluster| cluster == name).count();
        // Only in a plane do the bins map the density well enough to follow curved shapes.
        if centres.columns() != 2 || size(pair[0]).min(size(pair[1])) < FEWEST_BINS {
            return Ok(valley().map_or(Border::None, Border::Straight));
        }
        let [first, second] = self.graph.prominences(clusters, pair);
        if (first + second) / 2.0 < FLAT {
            return Ok(Border::None);
        }
        if first.min(second) <= DEEP {
            return Ok(valley().map_or(Border::None, Border::Straight));
        }
        let nearly_agrees = |valley: &Valley| {
            let sides = centres.rows().zip(clusters);
            let wrong = sides.filter(|&(centre, &name)| name == pair[1 - valley.side(centre)]);
            16 * wrong.count() <= size(pair[0]) + size(pair[1])
        };
        Ok(valley().filter(nearly_agrees).map_or(Border::Curved, Border::Straight))
    }

    /// Hands over the bins that touch the other cluster and lie on its side of the valley.
    fn redraw(&self, clusters: &mut [usize], pair: Pair, valley: &Valley) -> Result<()> {
        let centres = self.binning.centres()?;
        let members = centres.rows().enumerate().filter(|&(bin, _)| pair.contains(&clusters[bin]));
        let mut misplaced: Vec<_> =
            members.map(|(bin, centre)| (bin, pair[valley.side(centre)])).collect();
        misplaced.retain(|&(bin, side)| clusters[bin] != side);
        while let Some(next) = misplaced.iter().position(|&(bin, side)| {
            self.graph.neighbors[bin].iter().any(|&other| clusters[other] == side)
        }) {
            let (bin, side) = misplaced.swap_remove(next);
            clusters[bin] = side;
        }
        Ok(())
    }
}
