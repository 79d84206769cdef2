//! The scaled, weighted sample that stands for all the events.

use rayon::prelude::*;

use super::scale::Scale;
use super::subsample::{Draw, mix};
use super::ties::Ties;
use crate::context::Context;
use crate::error::Result;
use crate::matrix::Matrix;

/// How drawn events become points.
pub(super) struct Standardizer {
    pub scale: Scale,
    pub ties: Vec<Ties>,
    /// Per marker, whether it could have been through arcsinh, which leaves nothing far below zero.
    pub curved: Vec<bool>,
}

impl Standardizer {
    /// The one that suits a uniform draw.
    pub fn of(events: Matrix, draws: &[Draw]) -> Self {
        let draws = &draws[..draws.len().min((draws.len() / 8).clamp(1024, 4096))];
        let mut sorted: Vec<Vec<f32>> = (0..events.columns())
            .into_par_iter()
            .map(|column| {
                let bits = |drawn: &Draw| in_order(events.row(drawn.row)[column].to_bits() as i32);
                let mut keys: Vec<i32> = draws.iter().map(bits).collect();
                keys.sort_unstable();
                keys.into_iter().map(|key| f32::from_bits(in_order(key) as u32)).collect()
            })
            .collect();
        let curved = sorted.iter().map(|values| values[values.len() / 100] > -5.0).collect();
        let scale = Scale::of(&sorted);
        for ((values, &origin), &factor) in sorted.iter_mut().zip(&scale.origin).zip(&scale.factor)
        {
            values.iter_mut().for_each(|value| *value = Scale::value(*value, origin, factor));
        }
        Self { scale, curved, ties: sorted.iter().map(|values| Ties::of(values)).collect() }
    }

    /// Whether points are just scaled events.
    pub fn has_no_ties(&self) -> bool {
        self.ties.iter().all(Ties::is_empty)
    }

    /// One that leaves tied values as they are.
    pub fn without_ties(&self) -> Self {
        let ties = self.ties.iter().map(|_| Ties::default()).collect();
        Self { scale: self.scale.clone(), ties, curved: self.curved.clone() }
    }

    pub fn points(&self, context: &Context, events: Matrix, draws: &[Draw]) -> Points {
        const POINTS: usize = 1024;
        let columns = events.columns();
        let tied: Vec<usize> = (0..columns).filter(|&j| !self.ties[j].is_empty()).collect();
        let mut values = vec![0.0; draws.len() * columns];
        values.par_chunks_mut(POINTS * columns).zip(draws.par_chunks(POINTS)).for_each(
            |(out, draws)| {
                for (out, drawn) in out.chunks_exact_mut(columns).zip(draws) {
                    out.copy_from_slice(events.row(drawn.row));
                }
                let mut scaled = Vec::new();
                self.scale.scaler().apply(context, out, &mut scaled);
                out.copy_from_slice(&scaled);
                for (out, drawn) in out.chunks_exact_mut(columns).zip(draws) {
                    tied.iter().for_each(|&j| {
                        out[j] = self.ties[j].jitter(out[j], mix(drawn.hash, j as u64))
                    });
                }
            },
        );
        Points {
            values,
            columns,
            sources: Vec::new(),
            weights: draws.iter().map(|drawn| drawn.weight).collect(),
        }
    }
}

/// Makes a float's bits sort as the float does, which is quicker; a second call undoes it.
fn in_order(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

/// In random order, so that the first few are a sample too.
pub(super) struct Points {
    values: Vec<f32>,
    pub columns: usize,
    pub weights: Vec<f32>,
    /// The file that each came from; empty unless several were pooled.
    pub sources: Vec<u32>,
}

impl Points {
    pub fn first(&self, count: usize) -> Result<Matrix<'_>> {
        Matrix::new(&self.values[..count.min(self.weights.len()) * self.columns], self.columns)
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    pub fn all(&self) -> Result<Matrix<'_>> {
        self.first(self.weights.len())
    }
}
