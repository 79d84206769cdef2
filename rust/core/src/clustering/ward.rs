//! Turns the clusters that were found into exactly as many as were asked for.

use crate::context::Context;
use crate::error::Result;
use crate::matrix::Matrix;

fn squared(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// Puts each bin without events in the group of the nearest with some, so that no group is empty.
pub(super) fn adopt_empty(centres: Matrix, counts: &[f64], groups: &mut [usize]) {
    for bin in (0..counts.len()).filter(|&bin| counts[bin] == 0.0) {
        let filled = (0..counts.len()).filter(|&other| counts[other] > 0.0);
        let nearest =
            filled.min_by_key(|&other| squared(centres.row(bin), centres.row(other)).to_bits());
        groups[bin] = groups[nearest.unwrap_or(bin)];
    }
}

/// Joins bins by Ward's criterion until `wanted` groups hold events; returns each bin's group.
///
/// Joins within a cluster all come before any between clusters. So a larger number only splits
/// clusters, and a smaller one only joins whole clusters.
pub(super) fn regroup(
    context: &Context,
    centres: Matrix,
    counts: &[f64],
    clusters: &[usize],
    wanted: usize,
) -> Result<Vec<usize>> {
    let mut means: Vec<Vec<f32>> = centres.rows().map(<[f32]>::to_vec).collect();
    let mut masses: Vec<f32> = counts.iter().map(|&count| count as f32).collect();
    let mut groups: Vec<usize> = (0..counts.len()).collect();
    let mut alive: Vec<usize> = (0..counts.len()).filter(|&bin| counts[bin] > 0.0).collect();
    adopt_empty(centres, counts, &mut groups);

    // A join never brings a group nearer to others, so a partner lasts until it is itself joined.
    let mut partners: Vec<Option<((bool, u32), usize)>> = vec![None; counts.len()];
    while alive.len() > wanted {
        context.check()?;
        for &a in &alive {
            partners[a] = partners[a].or_else(|| {
                let costs = alive.iter().filter(|&&b| b != a).map(|&b| {
                    let weight = masses[a] * masses[b] / (masses[a] + masses[b]);
                    let cost = weight * squared(&means[a], &means[b]);
                    ((clusters[a] != clusters[b], cost.to_bits()), b)
                });
                costs.min()
            });
        }
        let cheapest = alive.iter().filter_map(|&a| Some((partners[a]?, a))).min();
        let Some(((_, gone), kept)) = cheapest else { break };
        let share = masses[gone] / (masses[kept] + masses[gone]);
        let absorbed = std::mem::take(&mut means[gone]);
        means[kept]
            .iter_mut()
            .zip(absorbed)
            .for_each(|(mean, other)| *mean += share * (other - *mean));
        masses[kept] += masses[gone];
        alive.retain(|&group| group != gone);
        groups.iter_mut().filter(|group| **group == gone).for_each(|group| *group = kept);
        for partner in &mut partners {
            partner.take_if(|&mut (_, other)| other == gone || other == kept);
        }
    }
    Ok(groups)
}
