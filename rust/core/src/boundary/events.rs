//! The weighted training events of several samples, in blocks that never mix two samples.

use fearless_simd::{f32x16, prelude::*};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{LANES, Lanes, ln};

/// The chance that an event far outside the boundary is in the gate all the same.
const STRAY: f32 = 2e-4;
/// The chance that an event well within the boundary is in the gate.
const KEPT: f32 = 0.997;

/// Training events, sample after sample, centred on the population and of a few units.
#[derive(Clone, Copy)]
pub struct Labelled<'a> {
    pub events: Matrix<'a>,
    pub members: &'a [bool],
    /// How many events of its sample each stands for.
    pub weights: &'a [f32],
    /// Events per sample.
    pub sizes: &'a [usize],
    /// A row per sample: how far its values as a whole lie above the cohort's.
    pub shifts: Matrix<'a>,
}

pub struct TrainingEvents {
    /// Per block: the markers, then membership, weight and a uniform draw.
    lanes: Vec<Lanes>,
    owners: Vec<usize>,
    filled: usize,
    pub markers: usize,
}

pub struct Block<'a> {
    pub sample: usize,
    pub values: &'a [Lanes],
    pub members: &'a Lanes,
    pub weights: &'a Lanes,
    pub draws: &'a Lanes,
}

impl TrainingEvents {
    pub fn new(data: Labelled, seed: u64) -> Result<Self> {
        let count = data.events.len();
        let lengths = [data.members.len(), data.weights.len(), data.sizes.iter().sum()];
        require(lengths == [count; 3], "each event needs a label, a weight and a sample")?;
        let shape = (data.shifts.len(), data.shifts.columns());
        require(shape == (data.sizes.len(), data.events.columns()), "each sample needs a shift")?;
        require(data.members.contains(&true), "the gate holds no event")?;
        let mut random = SmallRng::seed_from_u64(seed);
        let mut pool = Self::empty(data.events.columns());
        let owners = data.sizes.iter().enumerate().flat_map(|(s, &n)| std::iter::repeat_n(s, n));
        for (index, (row, sample)) in data.events.rows().zip(owners).enumerate() {
            let tail = [f32::from(data.members[index]), data.weights[index], random.random()];
            pool.push(sample, row.iter().copied().chain(tail));
        }
        Ok(pool)
    }

    fn empty(markers: usize) -> Self {
        Self { lanes: Vec::new(), owners: Vec::new(), filled: 0, markers }
    }

    /// Unused lanes are zero throughout, so they weigh nothing.
    fn push(&mut self, sample: usize, event: impl Iterator<Item = f32>) {
        let stride = self.markers + 3;
        if self.filled == LANES || self.owners.last() != Some(&sample) {
            self.lanes.resize(self.lanes.len() + stride, Lanes([0.0; LANES]));
            self.owners.push(sample);
            self.filled = 0;
        }
        let start = self.lanes.len() - stride;
        for (lanes, value) in self.lanes[start..].iter_mut().zip(event) {
            lanes.0[self.filled] = value;
        }
        self.filled += 1;
    }

    #[inline(always)]
    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        self.lanes.chunks_exact(self.markers + 3).zip(&self.owners).map(|(lanes, &sample)| {
            let (values, tail) = lanes.split_at(self.markers);
            Block { sample, values, members: &tail[0], weights: &tail[1], draws: &tail[2] }
        })
    }

    /// Keeps each event with the given chance, and weights it up to stand for those dropped.
    pub fn thinned(&self, chances: &[Lanes]) -> Self {
        let mut pool = Self::empty(self.markers);
        for (block, chances) in self.blocks().zip(chances) {
            for lane in (0..LANES).filter(|&lane| block.draws.0[lane] < chances.0[lane]) {
                let weight = block.weights.0[lane] / chances.0[lane];
                let values = block.values.iter().map(|lanes| lanes.0[lane]);
                pool.push(block.sample, values.chain([block.members.0[lane], weight]));
            }
        }
        pool
    }

    /// The standard deviation of each marker among the gate's members, who are centred on zero.
    pub fn member_spread(&self) -> Vec<f32> {
        let (mut squares, mut count) = (vec![0.0; self.markers], 0.0);
        for block in self.blocks() {
            for lane in (0..LANES).filter(|&lane| block.members.0[lane] > 0.0) {
                count += 1.0;
                squares.iter_mut().zip(block.values).for_each(|(s, v)| *s += v.0[lane].powi(2));
            }
        }
        squares.into_iter().map(|square: f32| (square / count).sqrt()).collect()
    }
}

impl Block<'_> {
    /// `member` in the lanes of the gate's events, and `other` elsewhere.
    #[inline(always)]
    pub fn by_label<S: Simd>(&self, member: f32x16<S>, other: f32x16<S>) -> f32x16<S> {
        self.members.load(member.simd).simd_gt(0.0).select(member, other)
    }

    /// The chance of each event's label, given its chance of being `inside` the boundary.
    #[inline(always)]
    fn likelihood<S: Simd>(&self, inside: f32x16<S>) -> f32x16<S> {
        self.by_label(inside.mul_add(KEPT, STRAY), inside.mul_add(-KEPT, 1.0))
    }

    /// Each event's weighted negative log-likelihood.
    #[inline(always)]
    pub fn loss<S: Simd>(&self, inside: f32x16<S>) -> f32x16<S> {
        -ln(self.likelihood(inside)) * self.weights.load(inside.simd)
    }

    /// The log-likelihood's slope against ln `inside`, and its curvature: the mean of the observed
    /// and the expected, which is steadier than either.
    #[inline(always)]
    pub fn gradient<S: Simd>(&self, inside: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
        let (kept, weights) = (inside * KEPT, self.weights.load(inside.simd));
        let ratio = kept / self.likelihood(inside);
        let expected = kept * kept / (-kept + 1.0);
        let curvature = self.by_label(ratio.mul_add(ratio, expected), ratio * ratio);
        (self.by_label(ratio, -ratio) * weights, (curvature * weights * 0.5).max(1e-12))
    }
}
