//! The values that gates are drawn on, as columns: chosen channels, compensated where asked.

use fearless_simd::{f32x16, prelude::*};

use super::mask::WORD;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::LANES;

/// How one value of an event comes from its channels.
#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    /// A channel, times a factor such as the time step.
    Channel(usize, f64),
    /// A weighted sum of channels, as compensation gives.
    Sum(Vec<(usize, f32)>),
    /// a (x - b) / (y - c) of two earlier parameters.
    Ratio([usize; 2], [f64; 3]),
}

pub fn require_valid(parameters: &[Parameter], channels: usize) -> Result<()> {
    let valid = |(index, parameter): (usize, &Parameter)| match parameter {
        Parameter::Channel(channel, _) => *channel < channels,
        Parameter::Sum(terms) => terms.iter().all(|&(channel, _)| channel < channels),
        Parameter::Ratio(parts, _) => parts.iter().all(|&part| part < index),
    };
    require(parameters.iter().enumerate().all(valid), "a parameter lacks its channel")
}

/// Some events' parameters. Each is computed when a gate first asks for it, and padded to whole words.
pub struct Columns<'a> {
    parameters: &'a [Parameter],
    events: Matrix<'a>,
    /// One per parameter, then one per channel for the terms of sums. Empty until computed.
    columns: Vec<Vec<f32>>,
}

impl<'a> Columns<'a> {
    pub fn new(parameters: &'a [Parameter], events: Matrix<'a>) -> Self {
        Self { parameters, events, columns: vec![Vec::new(); parameters.len() + events.columns()] }
    }

    /// Turns to other events, and keeps the memory.
    pub fn load(&mut self, events: Matrix<'a>) {
        self.events = events;
        self.columns.iter_mut().for_each(Vec::clear);
    }

    /// Frees the channels, and each parameter that is not `kept`.
    pub fn retain(&mut self, kept: &[usize]) {
        for (_, column) in self.columns.iter_mut().enumerate().filter(|(i, _)| !kept.contains(i)) {
            *column = Vec::new();
        }
    }

    /// A parameter that [`Self::compute`] has been asked for.
    #[inline(always)]
    pub fn get(&self, parameter: usize) -> &[f32] {
        &self.columns[parameter]
    }

    #[inline(always)]
    pub fn compute<S: Simd>(&mut self, simd: S, parameter: usize) {
        if let Parameter::Ratio(parts, _) = self.parameters[parameter] {
            for part in parts {
                self.compute_one(simd, part);
            }
        }
        self.compute_one(simd, parameter);
    }

    #[inline(always)]
    fn compute_one<S: Simd>(&mut self, simd: S, parameter: usize) {
        if !self.columns[parameter].is_empty() {
            return;
        }
        let mut out = std::mem::take(&mut self.columns[parameter]);
        match &self.parameters[parameter] {
            &Parameter::Channel(channel, factor) => {
                gather(self.events, channel, &mut out);
                if factor != 1.0 {
                    out.iter_mut().for_each(|value| *value = (f64::from(*value) * factor) as f32);
                }
            }
            Parameter::Sum(terms) => {
                let channels = &mut self.columns[self.parameters.len()..];
                for &(channel, _) in terms {
                    if channels[channel].is_empty() {
                        gather(self.events, channel, &mut channels[channel]);
                    }
                }
                out.resize(self.events.len().next_multiple_of(WORD), 0.0);
                weighted_sum(simd, terms, channels, &mut out);
            }
            &Parameter::Ratio([x, y], [a, b, c]) => {
                let pairs = self.columns[x].iter().zip(&self.columns[y]);
                let ratio = |(&x, &y)| (a * (f64::from(x) - b) / (f64::from(y) - c)) as f32;
                out.extend(pairs.map(ratio));
                out.resize(self.events.len().next_multiple_of(WORD), 0.0);
            }
        }
        self.columns[parameter] = out;
    }

    /// Whether every value that was computed, except ratios, is a measurement.
    #[inline(always)]
    pub fn are_measurable<S: Simd>(&self, simd: S) -> bool {
        let mut all = true;
        for (parameter, column) in self.parameters.iter().zip(&self.columns) {
            let is_ratio = matches!(parameter, Parameter::Ratio(..));
            all &= is_ratio || crate::prepare::measurable(simd, column);
        }
        all
    }
}

#[inline(always)]
fn gather(events: Matrix, channel: usize, out: &mut Vec<f32>) {
    out.extend(events.rows().map(|event| event[channel]));
    out.resize(events.len().next_multiple_of(WORD), 0.0);
}

#[inline(always)]
fn weighted_sum<S: Simd>(simd: S, terms: &[(usize, f32)], channels: &[Vec<f32>], out: &mut [f32]) {
    for (word, out) in out.chunks_exact_mut(WORD).enumerate() {
        let mut sums = [f32x16::splat(simd, 0.0); WORD / LANES];
        for &(channel, weight) in terms {
            let values = channels[channel][word * WORD..][..WORD].chunks_exact(LANES);
            for (sum, values) in sums.iter_mut().zip(values) {
                *sum = f32x16::from_slice(simd, values).mul_add(weight, *sum);
            }
        }
        for (sum, out) in sums.into_iter().zip(out.chunks_exact_mut(LANES)) {
            sum.store_slice(out);
        }
    }
}
