//! Instrument values to features in one pass: choose columns, compensate, transform, check.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{LANES, Lanes, ln};

/// No measurement is this large, and squared distances between smaller values stay finite.
pub const LARGEST: f32 = 1e15;

/// Rows that stay in the first-level cache between mixing and transforming.
const TILE: usize = 8 * LANES;
const ROWS_PER_TASK: usize = 64 * TILE;

/// Feature `k` is `gains[k]` times its mix of `sources`, through arcsinh if `curved[k]`.
#[derive(Clone, Copy, Debug)]
pub struct Recipe<'a> {
    pub sources: &'a [usize],
    /// Sources by features. Without it, feature `k` is source `k`.
    pub mixing: Option<Matrix<'a>>,
    pub gains: &'a [f32],
    pub curved: &'a [bool],
}

/// A recipe laid out for vectors.
struct Plan<'a> {
    sources: &'a [usize],
    features: usize,
    /// For each group of sixteen features, one `Lanes` per source.
    mixing: Option<Vec<Lanes>>,
    /// These two follow the output's own order, in which they repeat every sixteen rows.
    gains: Vec<Lanes>,
    curved: Vec<Lanes>,
    /// No feature has a gain or a curve.
    is_linear: bool,
}

impl<'a> Plan<'a> {
    fn new(recipe: Recipe<'a>, columns: usize) -> Result<Self> {
        let Recipe { sources, mixing, gains, curved } = recipe;
        let features = gains.len();
        let shape = mixing.map_or((features, features), |m| (m.len(), m.columns()));
        require(features > 0 && curved.len() == features, "each feature needs a gain and a curve")?;
        require(shape == (sources.len(), features), "the mixing must be sources by features")?;
        require(!sources.is_empty() && sources.iter().all(|&j| j < columns), "no such column")?;
        let mixing = mixing.map(|weights| {
            let rows: Vec<_> =
                weights.rows().map(|r| Lanes::pack(r.iter().copied(), 0.0)).collect();
            (0..features.div_ceil(LANES)).flat_map(|g| rows.iter().map(move |r| r[g])).collect()
        });
        let is_linear = !curved.contains(&true) && gains.iter().all(|&gain| gain == 1.0);
        let order = || (0..features * LANES).map(|i| i % features);
        let gains = Lanes::pack(order().map(|k| gains[k]), 0.0);
        let curved = Lanes::pack(order().map(|k| f32::from(curved[k])), 0.0);
        Ok(Self { sources, features, mixing, gains, curved, is_linear })
    }
}

/// Fills `features`, a row per event, and tells whether every value was below [`LARGEST`].
pub fn prepare(
    context: &Context,
    events: Matrix,
    recipe: Recipe,
    features: &mut [f32],
) -> Result<bool> {
    let plan = Plan::new(recipe, events.columns())?;
    require(features.len() == events.len() * plan.features, "the output needs a row per event")?;
    events
        .par_chunks(ROWS_PER_TASK)
        .zip(features.par_chunks_mut(ROWS_PER_TASK * plan.features))
        .map(|(events, out)| {
            context.check()?;
            Ok(dispatch!(context.level, simd => prepare_rows(simd, &plan, events, out)))
        })
        .try_reduce(|| true, |a, b| Ok(a && b))
}

/// Whether every value is a number smaller in size than [`LARGEST`].
pub fn all_measurable(context: &Context, values: &[f32]) -> Result<bool> {
    values
        .par_chunks(1 << 18)
        .map(|chunk| {
            context.check()?;
            Ok(dispatch!(context.level, simd => measurable(simd, chunk)))
        })
        .try_reduce(|| true, |a, b| Ok(a && b))
}

#[simd]
pub(crate) fn measurable<S: Simd>(_: S, values: &[f32]) -> bool {
    // Without their sign, floats order as their bits do, and NaN comes after infinity.
    let largest = values.iter().fold(0, |most, value| most.max(value.abs().to_bits()));
    largest < LARGEST.to_bits()
}

#[simd]
fn prepare_rows<S: Simd>(simd: S, plan: &Plan, events: Matrix, out: &mut [f32]) -> bool {
    // Whole vectors are stored, so the last row may run over by one.
    let mut tile = vec![0.0; TILE * plan.features + LANES];
    let mut sound = true;
    let inputs = events.values().chunks(TILE * events.columns());
    for (input, out) in inputs.zip(out.chunks_mut(TILE * plan.features)) {
        mix(simd, plan, input, events.columns(), &mut tile);
        sound &= measurable(simd, &tile[..out.len()]);
        if !plan.is_linear {
            let vectors = tile[..out.len().next_multiple_of(LANES)].chunks_exact_mut(LANES);
            let curves = plan.gains.iter().zip(&plan.curved).cycle();
            for (values, (gain, curved)) in vectors.zip(curves) {
                let x = f32x16::from_slice(simd, values) * gain.load(simd);
                curved.load(simd).simd_gt(0.0).select(arcsinh(x), x).store_slice(values);
            }
        }
        out.copy_from_slice(&tile[..out.len()]);
    }
    sound
}

#[inline(always)]
fn mix<S: Simd>(simd: S, plan: &Plan, input: &[f32], columns: usize, out: &mut [f32]) {
    let Some(mixing) = &plan.mixing else {
        for (event, out) in input.chunks_exact(columns).zip(out.chunks_mut(plan.features)) {
            out.iter_mut().zip(plan.sources).for_each(|(out, &j)| *out = event[j]);
        }
        return;
    };
    let (rows, sources) = (input.len() / columns, plan.sources.len());
    // The last group runs over into the next row, so it goes first and is then written over.
    for group in (0..plan.features.div_ceil(LANES)).rev() {
        let weights = &mixing[group * sources..][..sources];
        // Four events share the loads of the weights, and hide each other's latency.
        for first in (0..rows).step_by(4) {
            let four: [usize; 4] = std::array::from_fn(|i| (first + i).min(rows - 1));
            let events = four.map(|row| &input[row * columns..][..columns]);
            let mut sums = [f32x16::splat(simd, 0.0); 4];
            for (weight, &j) in weights.iter().zip(plan.sources.iter()) {
                let weight = weight.load(simd);
                for i in 0..4 {
                    sums[i] = weight.mul_add(events[i][j], sums[i]);
                }
            }
            for i in 0..4 {
                sums[i].store_slice(&mut out[four[i] * plan.features + group * LANES..][..LANES]);
            }
        }
    }
}

/// ln(|x| + sqrt(x² + 1)) with the sign of x, to about one part in a million of max(1, result).
#[inline(always)]
fn arcsinh<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    ln(x.abs() + x.mul_add(x, 1.0).sqrt()).copysign(x)
}
