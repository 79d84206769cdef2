//! What is kept of a population's events on one or more axes: histograms, whatever their number.

use crate::warp::{BINS, Histogram, Slopes, dot};

/// Cells along each side of a joint histogram.
pub const CELLS: usize = 32;
/// Beyond this share of the events, a plot counts as empty.
pub const TAIL: f64 = 0.002;

#[derive(Clone, Debug)]
pub struct Counts {
    pub marginals: Vec<Histogram>,
    /// Over the first two axes, row after row; empty on one axis.
    pub joint: Vec<f32>,
}

/// Counts in the making.
pub struct Tally {
    /// Two per axis, since neighbouring events in one bin would wait for each other's store.
    marginals: Vec<[[u32; 256]; 2]>,
    joint: Vec<u32>,
}

impl Tally {
    pub fn new(axes: usize) -> Self {
        let cells = if axes > 1 { CELLS * CELLS } else { 0 };
        Self { marginals: vec![[[0; 256]; 2]; axes], joint: vec![0; cells] }
    }

    /// Takes some events, as the bin of each on every axis.
    pub fn add(&mut self, bins: &[Vec<u8>]) {
        for ([even, odd], bins) in self.marginals.iter_mut().zip(bins) {
            let (pairs, rest) = bins.as_chunks();
            for &[first, second] in pairs {
                even[first as usize] += 1;
                odd[second as usize] += 1;
            }
            rest.iter().for_each(|&bin| even[bin as usize] += 1);
        }
        if let [xs, ys, ..] = bins {
            let cell = |bin: u8| bin as usize / (BINS / CELLS);
            xs.iter().zip(ys).for_each(|(&x, &y)| self.joint[cell(x) * CELLS + cell(y)] += 1);
        }
    }

    pub fn joined(mut self, other: Self) -> Self {
        let ours = self.marginals.as_flattened_mut().as_flattened_mut().iter_mut();
        let theirs = other.marginals.as_flattened().as_flattened().iter();
        ours.chain(&mut self.joint).zip(theirs.chain(&other.joint)).for_each(|(a, b)| *a += b);
        self
    }

    pub fn counts(self) -> Counts {
        let marginal = |[a, b]: &[[u32; 256]; 2]| std::array::from_fn(|i| (a[i] + b[i]) as f32);
        let joint = self.joint.iter().map(|&count| count as f32).collect();
        Counts { marginals: self.marginals.iter().map(marginal).collect(), joint }
    }
}

/// Counts made ready to be compared with another file's.
#[derive(Clone, Debug)]
pub struct Plot {
    pub events: f64,
    pub slopes: Vec<Slopes>,
    /// Per axis, the positions between which nearly all the events lie.
    pub extents: Vec<[f64; 2]>,
    /// The root of each cell's share of the events, smoothed.
    roots: Vec<f32>,
}

impl Plot {
    pub fn new(Counts { marginals, mut joint }: Counts) -> Self {
        let events = marginals.first().map_or(0.0, |counts| counts.iter().sum::<f32>());
        if let [only] = &marginals[..] {
            joint = only.chunks(BINS / CELLS).map(|bins| bins.iter().sum()).collect();
        } else {
            joint = smoothed(&joint, CELLS);
        }
        let smooth = smoothed(&joint, 1);
        let total = smooth.iter().sum::<f32>().max(1e-9);
        Self {
            events: f64::from(events),
            slopes: marginals.iter().map(Slopes::of).collect(),
            extents: marginals.iter().map(|c| [TAIL, 1.0 - TAIL].map(|p| quantile(c, p))).collect(),
            roots: smooth.iter().map(|count| (count / total).sqrt()).collect(),
        }
    }

    /// The squared Hellinger distance.
    pub fn distance(&self, other: &Self) -> f64 {
        f64::from(1.0 - dot(&self.roots, &other.roots)).max(1e-6)
    }
}

/// Blurred by a cell along the axis on which neighbours are `step` apart.
fn smoothed(cells: &[f32], step: usize) -> Vec<f32> {
    const WEIGHTS: [f32; 5] = [0.0625, 0.25, 0.375, 0.25, 0.0625];
    let mut out = vec![0.0; cells.len()];
    for (cells, out) in cells.chunks(CELLS * step).zip(out.chunks_mut(CELLS * step)) {
        for (k, weight) in WEIGHTS.into_iter().enumerate() {
            let (from, to) = (k.saturating_sub(2) * step, 2usize.saturating_sub(k) * step);
            out[to..].iter_mut().zip(&cells[from..]).for_each(|(out, cell)| *out += weight * cell);
        }
    }
    out
}

fn quantile(counts: &Histogram, share: f64) -> f64 {
    let mut wanted = share * f64::from(counts.iter().sum::<f32>());
    for (bin, count) in counts.iter().map(|&count| f64::from(count)).enumerate() {
        if count > wanted {
            return (bin as f64 + wanted / count) / BINS as f64;
        }
        wanted -= count;
    }
    1.0
}
