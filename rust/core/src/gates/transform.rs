//! Axes: between the instrument's values and their positions, which run from 0 to 1 on a plot.

use std::f64::consts::LN_10;
use std::sync::{Arc, OnceLock};

use super::biexponential::{BIEX_STEPS, Biexponential, biex_table};
use super::bins::Bins;
use crate::error::{Result, require};

/// The end of an axis, in the steps of [`Transform::steps`].
pub const LAST_STEP: f32 = 32_767.0;

/// Events are placed by a cubic in each sixteenth of these octaves, to within 1e-8 of the axis.
const FIRST_OCTAVE: i64 = -16;
const OCTAVES: usize = 48;
const PIECE_BITS: u32 = 4;
const PIECES: usize = OCTAVES << PIECE_BITS;
const FRACTION_BITS: u32 = 52 - PIECE_BITS;

/// A rising function from values to positions.
#[derive(Debug)]
pub struct Transform {
    curve: Curve,
    cubics: OnceLock<Cubics>,
    usual_grid: OnceLock<Arc<Grid>>,
    /// The step of every value with the same leading sixteen bits.
    steps: OnceLock<Box<[u16; 1 << 16]>>,
}

/// FlowJo's whole channels on an axis.
#[derive(Debug)]
pub struct Grid {
    /// The value at which each begins, and then infinity.
    pub starts: Vec<f64>,
    /// The same for quick look-up, unless there are more channels than usual.
    pub bins: Option<Bins>,
}

#[derive(Debug)]
enum Curve {
    Linear {
        low: f64,
        span: f64,
    },
    Log {
        offset: f64,
        decades: f64,
    },
    Arcsinh {
        cofactor: f64,
        shift: f64,
        span: f64,
    },
    Biexponential(Biexponential),
    /// The value at each step of the axis.
    Table(Vec<f64>),
}

#[derive(Debug)]
struct Cubics {
    /// Those of positive values, then those of negative ones.
    coefficients: Vec<[f64; 4]>,
    at_zero: f64,
}

impl Transform {
    /// The parameters of logicle, hyperlog and arcsinh are Gating-ML's, and those of biex FlowJo's.
    pub fn new(kind: &str, parameters: &[f64]) -> Result<Self> {
        let curve = match (kind, parameters) {
            ("linear", &[low, high]) => Some(Curve::Linear { low, span: high - low }),
            ("log", &[offset, decades]) => Some(Curve::Log { offset, decades }),
            ("arcsinh", &[top, decades, extra]) => Some(Curve::Arcsinh {
                cofactor: top / (decades * LN_10).sinh(),
                shift: extra * LN_10,
                span: (decades + extra) * LN_10,
            }),
            ("logicle" | "hyperlog", &[top, width, decades, extra]) => {
                Biexponential::new(kind == "logicle", top, width, decades, extra)
                    .map(Curve::Biexponential)
            }
            ("biex", &[top, positive, negative, basis]) => {
                biex_table(top, positive, negative, basis).map(Curve::Table)
            }
            _ => None,
        };
        let transform = curve.map(|curve| Self {
            curve,
            cubics: OnceLock::new(),
            usual_grid: OnceLock::new(),
            steps: OnceLock::new(),
        });
        let rises = transform.as_ref().is_some_and(|transform| {
            let values = [0.0, 0.25, 0.5, 0.75, 1.0].map(|position| transform.inverse(position));
            values.iter().all(|value| value.abs() < 1e30) && values.is_sorted_by(|a, b| a < b)
        });
        require(rises, &format!("a {kind} axis cannot have the parameters {parameters:?}"))?;
        Ok(transform.expect("it rises"))
    }

    /// On a log axis, zero and negative values are at minus infinity.
    pub fn forward(&self, value: f64) -> f64 {
        if !value.is_finite() {
            return value;
        }
        match &self.curve {
            Curve::Linear { low, span } => (value - low) / span,
            Curve::Log { offset, decades } => (value.max(0.0) / offset).log10() / decades,
            Curve::Arcsinh { cofactor, shift, span } => ((value / cofactor).asinh() + shift) / span,
            Curve::Biexponential(curve) => curve.zero + curve.solve(value.abs()).copysign(value),
            Curve::Table(table) => {
                let step = table.partition_point(|&v| v <= value).clamp(1, BIEX_STEPS) - 1;
                let within = (value - table[step]) / (table[step + 1] - table[step]);
                (step as f64 + within) / BIEX_STEPS as f64
            }
        }
    }

    pub fn inverse(&self, position: f64) -> f64 {
        if !position.is_finite() {
            return position;
        }
        match &self.curve {
            Curve::Linear { low, span } => low + position * span,
            Curve::Log { offset, decades } => offset * 10f64.powf(position * decades),
            Curve::Arcsinh { cofactor, shift, span } => cofactor * (position * span - shift).sinh(),
            Curve::Biexponential(curve) => {
                let beyond = position - curve.zero;
                curve.value_and_slope(beyond.abs()).0.copysign(beyond)
            }
            Curve::Table(table) => {
                let steps = position * BIEX_STEPS as f64;
                let step = (steps as usize).min(BIEX_STEPS - 1);
                table[step] + (steps - step as f64) * (table[step + 1] - table[step])
            }
        }
    }

    /// [`Self::forward`] of many values, in place and several times as fast.
    #[inline(always)]
    pub fn forward_all(&self, values: &mut [f64]) {
        if let Curve::Linear { low, span } = self.curve {
            return values.iter_mut().for_each(|value| *value = (*value - low) / span);
        }
        let cubics = self.cubics.get_or_init(|| Cubics::of(self));
        for value in values {
            let bits = value.abs().to_bits();
            let piece = (bits >> FRACTION_BITS).wrapping_sub(FIRST_PIECE) as usize;
            *value = if piece < PIECES {
                let t = (bits & ((1 << FRACTION_BITS) - 1)) as i64 as f64;
                let t = t * ((1u64 << FRACTION_BITS) as f64).recip();
                let [a, b, c, d] = cubics.coefficients[piece + PIECES * usize::from(*value < 0.0)];
                a + t * (b + t * (c + t * d))
            } else if *value == 0.0 {
                cubics.at_zero
            } else {
                self.forward(*value)
            };
        }
    }

    /// Rough positions, as whole steps from 0 to [`LAST_STEP`], of values to within 0.4%.
    #[inline(always)]
    pub fn steps(&self, values: &[f32]) -> Vec<u16> {
        // Adding 2^23 leaves a whole number in the low bits, which vectorises as a cast does not.
        let step =
            |at: f32| ((at * LAST_STEP).clamp(0.0, LAST_STEP) + 8_388_608.0).to_bits() as u16;
        if let Curve::Linear { low, span } = self.curve {
            let (low, inverse) = (low as f32, span.recip() as f32);
            return values.iter().map(|value| step((value - low) * inverse)).collect();
        }
        let table = self.steps.get_or_init(|| {
            let middle = |bits: u32| f64::from(f32::from_bits(bits << 16 | 1 << 15));
            let mut places: Vec<f64> = (0..1 << 16).map(middle).collect();
            // Most of them are far beyond any axis, or as good as zero, and slow to solve for.
            let [least, most] = [0.0, 1.0].map(|end| self.inverse(end));
            let near = |value: f64| if value.abs() < 1e-9 * most.abs() { 0.0 } else { value };
            places.iter_mut().for_each(|value| *value = near(*value).max(least).min(most));
            self.forward_all(&mut places);
            let steps: Box<[u16]> = places.into_iter().map(|place| step(place as f32)).collect();
            steps.try_into().expect("there is one for each sixteen bits")
        });
        values.iter().map(|value| table[(value.to_bits() >> 16) as usize]).collect()
    }

    pub fn grid(&self, resolution: u32) -> Arc<Grid> {
        let make = || {
            // The top of a biex axis is a channel of its own.
            let first = self.channel_start();
            let start =
                |channel| self.inverse((f64::from(channel) + first) / f64::from(resolution));
            let inner: Vec<f64> = (1..=resolution - u32::from(first < 0.0)).map(start).collect();
            let starts = [&[f64::NEG_INFINITY], &inner[..], &[f64::INFINITY]].concat();
            Arc::new(Grid { starts, bins: Bins::new(&inner).ok() })
        };
        if resolution == 256 { self.usual_grid.get_or_init(make).clone() } else { make() }
    }

    /// Where channel 0 of FlowJo's grid begins, in channels: it rounds, but down on a biex axis.
    pub fn channel_start(&self) -> f64 {
        if matches!(self.curve, Curve::Table(_)) { 0.0 } else { -0.5 }
    }
}

const FIRST_PIECE: u64 = ((1023 + FIRST_OCTAVE) as u64) << PIECE_BITS;

impl Cubics {
    #[cold]
    fn of(transform: &Transform) -> Self {
        let piece = |sign: f64, index: usize| {
            let [start, end] =
                [0, 1].map(|k| f64::from_bits((FIRST_PIECE + index as u64 + k) << FRACTION_BITS));
            let [p, q, r, s] = [0.0, 1.0, 2.0, 3.0]
                .map(|k| transform.forward(sign * (start + (end - start) * k / 3.0)));
            if p == s {
                return [p, 0.0, 0.0, 0.0];
            }
            // The cubic through four evenly spaced points, from their forward differences.
            let (first, second, third) = (q - p, r - 2.0 * q + p, s - 3.0 * (r - q) - p);
            [p, 3.0 * first - 1.5 * second + third, 4.5 * (second - third), 4.5 * third]
        };
        let pieces = [1.0, -1.0].into_iter().flat_map(|sign| (0..PIECES).map(move |i| (sign, i)));
        Self {
            coefficients: pieces.map(|(sign, index)| piece(sign, index)).collect(),
            at_zero: transform.forward(0.0),
        }
    }
}
