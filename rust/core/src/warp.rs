//! Lays one histogram on another with a rising, piecewise linear map: the drift between two files.
//!
//! With q the slope of a histogram's root density, the warp g maximises
//! sum q_old(x) q_new(g(x)) sqrt(g'(x)) - STRETCH mean|g' - 1| - MOVE mean|g - x|,
//! by dynamic programming. Matching slopes aligns clouds whatever share of the events they hold.

use fearless_simd::{dispatch, f32x16, prelude::*};

use crate::context::Context;
use crate::simd::LANES;

/// Bins along an axis, which runs from 0 to 1.
pub const BINS: usize = 128;
/// Bins between two knots of a warp.
const KNOT: usize = 4;
pub const KNOTS: usize = BINS / KNOT + 1;
/// The furthest that a knot can move, in bins, in a wide search and in a near one.
const WIDE: usize = 32;
const NEAR: usize = 16;
/// How a move may change from knot to knot, with the root of the slope: from a half to two.
/// No change wins a tie.
const STEPS: [Step; 7] = [
    Step::new(0, 1.0),
    Step::new(-1, 0.866_025_4),
    Step::new(1, 1.118_034),
    Step::new(-2, std::f32::consts::FRAC_1_SQRT_2),
    Step::new(2, 1.224_744_9),
    Step::new(3, 1.322_875_6),
    Step::new(4, std::f32::consts::SQRT_2),
];
/// The share of the axis between two knots.
const SHARE: f32 = KNOT as f32 / BINS as f32;
/// Room on either side of a row of moves, for the changes.
const PAD: usize = 8;

// These four were tuned on the cohorts of docs/benchmarks/moved-gates.md.
const STRETCH: f32 = 0.2;
const MOVE: f32 = 0.3;
/// A warp that adds less than this to the match shows no drift.
const EVIDENCE: f32 = 0.02;
/// A histogram of so many events has half its weight.
const FEW_EVENTS: f32 = 30.0;

pub type Histogram = [f32; BINS];
/// Where the edges of the bins go, in bins.
pub type Map = [f32; BINS + 1];

/// The slope of a histogram's root density, at unit length; shorter where events are few.
#[derive(Clone, Debug)]
pub struct Slopes([f32; BINS]);

impl Slopes {
    pub fn of(counts: &Histogram) -> Self {
        const RADIUS: usize = 20;
        let events = counts.iter().sum::<f32>().max(1.0);
        // Events that are piled on an end of the axis are no cloud.
        let density: [f32; BINS + 2 * RADIUS] = std::array::from_fn(|i| {
            counts[i.clamp(RADIUS + 1, RADIUS + BINS - 2) - RADIUS] * BINS as f32 / events
        });
        let width = (8.0 * events.powf(-0.2)).clamp(1.5, 5.0);
        let radius = (4.0 * width) as usize;
        let (mut level, mut slope) = ([0.0; BINS], [0.0; BINS]);
        for start in RADIUS - radius..=RADIUS + radius {
            let z = (start as f32 - RADIUS as f32) / width;
            let weight = (-0.5 * z * z).exp() / (width * std::f32::consts::TAU.sqrt());
            for (i, value) in density[start..][..BINS].iter().enumerate() {
                level[i] += weight * value;
                slope[i] += weight * z * value;
            }
        }
        slope.iter_mut().zip(level).for_each(|(slope, level)| *slope /= (level + 0.05).sqrt());
        let length = slope.iter().map(|s| s * s).sum::<f32>().sqrt() + 1e-6;
        let scale = (events / (events + FEW_EVENTS)).sqrt() / length;
        Self(slope.map(|s| s * scale))
    }

    /// As they were before a map moved the events.
    pub fn before(&self, map: &Resampling) -> Self {
        let mut padded = [0.0; 257];
        padded[..BINS].copy_from_slice(&self.0);
        let mut slopes = [0.0; BINS];
        for (slope, &(left, [to_left, to_right])) in slopes.iter_mut().zip(&map.0) {
            *slope = padded[left as usize] * to_left + padded[left as usize + 1] * to_right;
        }
        Self(slopes)
    }

    pub fn dot(&self, other: &Self) -> f32 {
        dot(&self.0, &other.0)
    }
}

/// Per bin, the first of the two bins that a map takes it between, and their weights.
pub struct Resampling([(u8, [f32; 2]); BINS]);

impl Resampling {
    pub fn of(map: &Map) -> Self {
        let mut bins = [(0, [0.0; 2]); BINS];
        for (bin, edges) in bins.iter_mut().zip(map.windows(2)) {
            let at = (edges[0] + edges[1] - 1.0) / 2.0;
            if (0.0..(BINS - 1) as f32).contains(&at) {
                let (left, root) = (at as u8, (edges[1] - edges[0]).max(0.0).sqrt());
                let part = at - f32::from(left);
                *bin = (left, [(1.0 - part) * root, part * root]);
            }
        }
        Self(bins)
    }
}

/// Of slices whose length is a multiple of sixteen, summed in an order that vectorises.
#[inline]
pub fn dot(first: &[f32], second: &[f32]) -> f32 {
    let mut sums = [0.0; LANES];
    for (ours, theirs) in first.as_chunks::<LANES>().0.iter().zip(second.as_chunks::<LANES>().0) {
        for k in 0..LANES {
            sums[k] += ours[k] * theirs[k];
        }
    }
    for width in [8, 4, 2, 1] {
        for k in 0..width {
            sums[k] += sums[k + width];
        }
    }
    sums[0]
}

/// The same events' histograms in two files, and their share in the match.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub old: &'a Slopes,
    pub new: &'a Slopes,
    pub weight: f32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Warp {
    /// How far each evenly spaced knot moves, in lengths of the axis.
    pub moves: [f32; KNOTS],
    /// What the warp adds to the match, less its price.
    pub evidence: f32,
    /// The match with the warp, less its price: near 1 for histograms of one form.
    pub fit: f32,
}

impl Warp {
    pub const NONE: Self = Self { moves: [0.0; KNOTS], evidence: 0.0, fit: 0.0 };

    pub fn between(context: &Context, pairs: &[Pair]) -> Self {
        dispatch!(context.level, simd => best_warp::<_, WIDE, { 2 * (WIDE + PAD) }>(simd, pairs))
    }

    /// The same in half the time, among moves of up to an eighth of the axis.
    pub fn near(context: &Context, pairs: &[Pair]) -> Self {
        dispatch!(context.level, simd => best_warp::<_, NEAR, { 2 * (NEAR + PAD) }>(simd, pairs))
    }

    /// Whether a wider search than [`Self::near`] might go further.
    pub fn is_at_its_limit(&self) -> bool {
        self.moves.iter().any(|by| by.abs() * BINS as f32 >= (NEAR - 1) as f32)
    }

    /// This warp, and then `map`.
    pub fn then(mut self, map: &Map) -> Self {
        for (knot, by) in self.moves.iter_mut().enumerate() {
            let at = (knot * KNOT) as f32 + *by * BINS as f32;
            let bin = (at as usize).min(BINS - 1);
            let to = map[bin] + (at - bin as f32) * (map[bin + 1] - map[bin]);
            *by = (to - (knot * KNOT) as f32) / BINS as f32;
        }
        self
    }

    /// How far a position moves. Beyond the axis, as far as its end does.
    pub fn shift(&self, position: f64) -> f64 {
        let at = position.clamp(0.0, 1.0) * (KNOTS - 1) as f64;
        let knot = (at as usize).min(KNOTS - 2);
        let [left, right] = [knot, knot + 1].map(|k| f64::from(self.moves[k]));
        left + (at - knot as f64) * (right - left)
    }
}

/// How far to follow each marker's warp, from 0 to 1, by its own evidence and that of them all.
pub fn trust(evidence: &[f32]) -> Vec<f32> {
    let mean = evidence.iter().sum::<f32>() / evidence.len() as f32;
    let of = |own: &f32| 1.0 - (EVIDENCE / ((own + mean) / 2.0).max(EVIDENCE)).powi(2);
    evidence.iter().map(of).collect()
}

/// One straight piece of a warp, as offsets into padded rows from the move at its end.
struct Step {
    change: f32,
    start: usize,
    /// Per bin of the piece: the nearer of the two matches that it lies between, and their weights.
    bins: [(usize, [f32; 2]); KNOT],
    price: f32,
}

impl Step {
    /// The root of the slope makes stretching neither win nor lose (Fisher-Rao).
    const fn new(change: isize, root: f32) -> Self {
        let (mut bins, mut k) = ([(0, [0.0; 2]); KNOT], 0);
        while k < KNOT {
            let back = PAD as f32 - change as f32 * (1.0 - (k as f32 + 0.5) / KNOT as f32);
            let part = back - (back as usize) as f32;
            bins[k] = (back as usize, [(1.0 - part) * root, part * root]);
            k += 1;
        }
        let price = SHARE * STRETCH * change.abs() as f32 / KNOT as f32;
        Self { change: change as f32, start: PAD.wrapping_add_signed(-change), bins, price }
    }
}

/// A knot moves by -REACH up to REACH - 1 bins. A row has them all, with padding.
#[inline(always)]
fn best_warp<S: Simd, const REACH: usize, const PADDED: usize>(simd: S, pairs: &[Pair]) -> Warp {
    let count = 2 * REACH;
    const NEVER: f32 = -1e9;
    let load = |values: &[f32], at: usize| f32x16::from_slice(simd, &values[at..][..LANES]);
    // matches[bin][PAD + REACH + move] is the match of an old bin with the new one `move` further.
    let mut matches = [[0.0; PADDED]; BINS];
    for pair in pairs {
        let mut new = [0.0; BINS + 2 * (WIDE + PAD)];
        new[PAD + REACH..][..BINS].copy_from_slice(&pair.new.0);
        for (bin, row) in matches.iter_mut().enumerate() {
            for at in (0..PADDED).step_by(LANES) {
                let sum =
                    load(&new, bin + at).mul_add(pair.weight * pair.old.0[bin], load(row, at));
                sum.store_slice(&mut row[at..][..LANES]);
            }
        }
    }
    let moves: [f32; PADDED] = std::array::from_fn(|state| state as f32 - REACH as f32);
    let mut best = [NEVER; PADDED];
    best[PAD..][..count].fill(0.0);
    let mut changes = [[0.0; PADDED]; KNOTS - 1];
    for (rows, changes) in matches.chunks_exact(KNOT).zip(&mut changes) {
        let before = best;
        for at in (0..count).step_by(LANES) {
            let (mut top, mut chosen) = (f32x16::splat(simd, NEVER), f32x16::splat(simd, 0.0));
            for step in &STEPS {
                let mut sum = load(&before, at + step.start);
                for (row, (left, [to_left, to_right])) in rows.iter().zip(step.bins) {
                    sum = load(row, at + left).mul_add(to_left, sum);
                    sum = load(row, at + left + 1).mul_add(to_right, sum);
                }
                let moved = (load(&moves, at) - step.change / 2.0).abs();
                let total = sum - moved.mul_add(SHARE * MOVE / BINS as f32, step.price);
                chosen = total.simd_gt(top).select(f32x16::splat(simd, step.change), chosen);
                top = top.max(total);
            }
            top.store_slice(&mut best[PAD + at..][..LANES]);
            chosen.store_slice(&mut changes[at..][..LANES]);
        }
    }
    let ends = &best[PAD..][..count];
    let mut state = (0..count).fold(REACH, |a, b| if ends[b] > ends[a] { b } else { a });
    let unmoved: f32 = matches.iter().map(|row| row[PAD + REACH]).sum();
    let mut warp =
        Warp { evidence: (ends[state] - unmoved).max(0.0), fit: ends[state], ..Warp::NONE };
    for knot in (0..KNOTS).rev() {
        warp.moves[knot] = moves[state] / BINS as f32;
        if knot > 0 {
            state = state.wrapping_add_signed(-changes[knot - 1][state] as isize);
        }
    }
    warp
}
