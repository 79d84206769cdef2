//! Vector building blocks that the kernels share.
//!
//! Kernels work on sixteen lanes whatever the CPU, so sums are taken in the same order everywhere.
//! `fearless_simd` maps the sixteen onto one, two or four registers at run time.

use fearless_simd::{f32x16, i32x16, prelude::*, u32x16};

use crate::matrix::Matrix;

pub const LANES: usize = 16;

/// One marker's values for sixteen points, on its own cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    /// `values` in groups of sixteen, the last filled with `padding`.
    pub fn pack(values: impl IntoIterator<Item = f32>, padding: f32) -> Vec<Self> {
        let mut blocks = Blocks::new(1, padding);
        let values = values.into_iter();
        blocks.lanes.reserve(values.size_hint().0.div_ceil(LANES));
        values.for_each(|value| blocks.push(&[value]));
        blocks.lanes
    }
}

/// Points stored sixteen at a time, marker by marker, so one query meets a whole block at once.
#[derive(Clone, Debug)]
pub struct Blocks {
    lanes: Vec<Lanes>,
    columns: usize,
    len: usize,
    padding: f32,
}

impl Blocks {
    /// Padding that no event is near, yet whose squared distances stay finite.
    pub const FAR: f32 = 1e17;

    /// Unused lanes of the last block hold `padding` in every column.
    pub fn new(columns: usize, padding: f32) -> Self {
        Self { lanes: Vec::new(), columns, len: 0, padding }
    }

    /// Padded with zeros.
    pub fn of(points: Matrix) -> Self {
        let columns = points.columns();
        let mut lanes = vec![Lanes([0.0; LANES]); points.len().div_ceil(LANES) * columns];
        for (block, points) in lanes.chunks_exact_mut(columns).zip(points.chunks(LANES)) {
            for (lane, point) in (0..LANES).zip(points.rows()) {
                block.iter_mut().zip(point).for_each(|(lanes, &value)| lanes.0[lane] = value);
            }
        }
        Self { lanes, columns, len: points.len(), padding: 0.0 }
    }

    pub fn from_rows<'a>(
        rows: impl IntoIterator<Item = &'a [f32]>,
        columns: usize,
        padding: f32,
    ) -> Self {
        let mut blocks = Self::new(columns, padding);
        let rows = rows.into_iter();
        blocks.lanes.reserve(rows.size_hint().0.div_ceil(LANES) * columns);
        rows.for_each(|row| blocks.push(row));
        blocks
    }

    #[inline]
    pub fn push(&mut self, point: &[f32]) {
        let lane = self.len % LANES;
        if lane == 0 {
            let blank = Lanes([self.padding; LANES]);
            self.lanes.resize(self.lanes.len() + self.columns, blank);
        }
        let start = self.lanes.len() - self.columns;
        for (lanes, &value) in self.lanes[start..].iter_mut().zip(point) {
            lanes.0[lane] = value;
        }
        self.len += 1;
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Each block is one `Lanes` per column.
    #[inline]
    pub fn iter(&self) -> std::slice::ChunksExact<'_, Lanes> {
        self.lanes.chunks_exact(self.columns)
    }

    pub fn iter_mut(&mut self) -> std::slice::ChunksExactMut<'_, Lanes> {
        self.lanes.chunks_exact_mut(self.columns)
    }

    #[inline]
    pub fn block(&self, index: usize) -> &[Lanes] {
        &self.lanes[index * self.columns..][..self.columns]
    }
}

/// Squared Euclidean distances from `point` to the sixteen points of `block`.
#[inline(always)]
pub fn squared_distances<S: Simd>(simd: S, block: &[Lanes], point: &[f32]) -> f32x16<S> {
    let mut sum = f32x16::splat(simd, 0.0);
    for (lanes, &value) in block.iter().zip(point) {
        let difference = lanes.load(simd) - value;
        sum = difference.mul_add(difference, sum);
    }
    sum
}

/// The same from four points at once, which share the loads of `block`.
#[inline(always)]
pub fn squared_distances_from<S: Simd>(
    simd: S,
    block: &[Lanes],
    points: [&[f32]; 4],
) -> [f32x16<S>; 4] {
    let columns = block.len();
    let [a, b, c, d] = points;
    let points = [&a[..columns], &b[..columns], &c[..columns], &d[..columns]];
    let mut sums = [f32x16::splat(simd, 0.0); 4];
    for (column, lanes) in block.iter().enumerate() {
        for (sum, point) in sums.iter_mut().zip(points) {
            let difference = lanes.load(simd) - point[column];
            *sum = difference.mul_add(difference, *sum);
        }
    }
    sums
}

/// Squared distances from `point` to sixteen boxes with these corners.
#[inline(always)]
pub fn squared_gaps<S: Simd>(simd: S, low: &[Lanes], high: &[Lanes], point: &[f32]) -> f32x16<S> {
    let mut sum = f32x16::splat(simd, 0.0);
    for ((low, high), &value) in low.iter().zip(high).zip(point) {
        let gap = high.load(simd).min(value).max(low.load(simd)) - value;
        sum = gap.mul_add(gap, sum);
    }
    sum
}

/// The lanes whose bits are set, lowest first.
#[inline(always)]
pub fn lanes_of(mut bits: u64) -> impl Iterator<Item = usize> {
    (0..bits.count_ones()).map(move |_| {
        let lane = bits.trailing_zeros() as usize;
        bits &= bits - 1;
        lane
    })
}

/// 2^x for x up to 127, with a relative error below 3e-7.
///
/// Results stop falling at 2^-100, so that products of them with weights are never subnormal,
/// which is slow.
#[inline(always)]
pub fn exp2<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    exp2_each([x])[0]
}

/// [`exp2`] of several vectors in step, which hides the latency of its long chain.
#[inline(always)]
pub fn exp2_each<S: Simd, const N: usize>(x: [f32x16<S>; N]) -> [f32x16<S>; N] {
    // Adding 1.5 * 2^23 rounds to an integer, which is left in the low bits of the sum.
    const ROUNDER: f32 = 12_582_912.0;
    const COEFFICIENTS: [f32; 5] =
        [9.675_541e-3, 5.550_713e-2, 0.240_221_2, 0.693_146_96, 1.000_000_1];
    let (mut shifted, mut fractions) = (x, x);
    for k in 0..N {
        let x = x[k].max(-100.0);
        shifted[k] = x + ROUNDER;
        fractions[k] = x - (shifted[k] - ROUNDER);
    }
    let mut powers = [f32x16::splat(x[0].simd, 1.327_647_2e-3); N];
    for coefficient in COEFFICIENTS {
        for k in 0..N {
            powers[k] = powers[k].mul_add(fractions[k], coefficient);
        }
    }
    for k in 0..N {
        let exponent = shifted[k].bitcast::<u32x16<S>>() << 23;
        powers[k] = (powers[k].bitcast::<u32x16<S>>() + exponent).bitcast();
    }
    powers
}

/// The natural logarithm of positive, normal x, to about one part in a million of max(1, result).
#[inline(always)]
pub fn ln<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    // x is 2^exponent * m with m within a factor sqrt(2) of 1, where ln m = 2 atanh s.
    let bits: i32x16<S> = x.bitcast();
    let exponent = (bits - std::f32::consts::FRAC_1_SQRT_2.to_bits().cast_signed()) >> 23;
    let m: f32x16<S> = (bits - (exponent << 23)).bitcast();
    let s = (m - 1.0) / (m + 1.0);
    let square = s * s;
    let series = square.mul_add(2.0 / 7.0, 0.4).mul_add(square, 2.0 / 3.0).mul_add(square, 2.0);
    exponent.to_float::<f32x16<S>>().mul_add(std::f32::consts::LN_2, series * s)
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::context::Context;

    #[test]
    fn exp2_matches_the_standard_library_at_every_width() {
        for context in Context::every_level() {
            for step in -9_990..10_000 {
                let x = step as f32 * 0.010_003;
                let ours = dispatch!(context.level, simd => exp2(f32x16::splat(simd, x))[0]);
                let error = f64::from(ours) / f64::from(x).exp2() - 1.0;
                assert!(error.abs() < 3e-7, "2^{x} is off by {error}");
            }
        }
    }
}
