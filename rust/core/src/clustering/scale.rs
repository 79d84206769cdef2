//! Brings markers to a common scale on which outliers do no harm.

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;

use crate::context::Context;

/// Scaled values stop this many ranges from the middle.
pub(super) const LIMIT: f32 = 4.0;
/// The share of events beyond each end of a marker's range.
const TAIL: f32 = 0.002;
/// Markers whose ranges differ by less than this factor are taken to be in the same unit.
const SAME_UNIT: f32 = 10.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub origin: Vec<f32>,
    pub factor: Vec<f32>,
}

impl Scale {
    /// The scale for markers whose values, in rising order, are `sorted`.
    pub(super) fn of(sorted: &[Vec<f32>]) -> Self {
        let (origin, ranges): (Vec<f32>, Vec<f32>) = sorted
            .iter()
            .map(|values| {
                let last = values.len() - 1;
                let tail = ((TAIL * last as f32).ceil() as usize).min(last / 8);
                let (low, high) = (values[tail] / 2.0, values[last - tail] / 2.0);
                (low + high, (2.0 * (high - low)).min(f32::MAX))
            })
            .unzip();
        let widest =
            |below: f32| ranges.iter().copied().filter(|&r| r <= below).fold(0.0, f32::max);
        let factor = ranges.iter().map(|&range| {
            // A marker that is constant but for a few events has no range of its own.
            let units = [widest(SAME_UNIT * range), widest(f32::MAX)];
            units.into_iter().find(|unit| unit.is_normal()).unwrap_or(1.0).recip()
        });
        Self { origin, factor: factor.collect() }
    }

    #[inline(always)]
    pub(super) fn value(value: f32, origin: f32, factor: f32) -> f32 {
        ((value - origin) * factor).clamp(-LIMIT, LIMIT)
    }

    pub(super) fn undo(&self, marker: usize, value: f32) -> f32 {
        value / self.factor[marker] + self.origin[marker]
    }

    pub(super) fn scaler(&self) -> Scaler {
        let rows = 128_usize.div_ceil(self.origin.len()).next_multiple_of(8);
        Scaler { origins: self.origin.repeat(rows), factors: self.factor.repeat(rows) }
    }
}

/// A scale, repeated for several rows so that it fills the vectors however few the markers.
pub(super) struct Scaler {
    origins: Vec<f32>,
    factors: Vec<f32>,
}

impl Scaler {
    /// Puts whole rows of `values`, scaled, in `points`.
    pub fn apply(&self, context: &Context, values: &[f32], points: &mut Vec<f32>) {
        points.resize(values.len(), 0.0);
        dispatch!(context.level, simd => apply(simd, self, values, points));
    }
}

#[simd]
fn apply<S: Simd>(_: S, scaler: &Scaler, values: &[f32], points: &mut [f32]) {
    let Scaler { origins, factors } = scaler;
    for (values, points) in values.chunks(origins.len()).zip(points.chunks_mut(origins.len())) {
        for (((point, &value), &origin), &factor) in
            points.iter_mut().zip(values).zip(origins).zip(factors)
        {
            *point = Scale::value(value, origin, factor);
        }
    }
}
