//! Edges, and the chance that an event lies within all of them.

use std::f32::consts::LOG2_E;

use fearless_simd::{f32x16, prelude::*};

use crate::error::{Result, require};
use crate::simd::{Lanes, exp2};

const LARGEST_LOGIT: f32 = 15.0;

/// A line across the plot of two markers, which may be one marker twice.
///
/// An event is on the inner side with log-odds `sharpness` * (`weights` · values - threshold).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    pub markers: [usize; 2],
    pub weights: [f32; 2],
    pub sharpness: f32,
    /// This edge and the one before it form one clause, which an event meets by passing either.
    pub or_previous: bool,
}

impl Edge {
    #[inline(always)]
    pub fn along(&self, values: &[f32]) -> f32 {
        self.weights[0] * values[self.markers[0]] + self.weights[1] * values[self.markers[1]]
    }

    #[inline(always)]
    pub fn along_lanes<S: Simd>(&self, simd: S, values: &[Lanes]) -> f32x16<S> {
        let second = values[self.markers[1]].load(simd) * self.weights[1];
        values[self.markers[0]].load(simd).mul_add(self.weights[0], second)
    }

    pub fn is_sloped(&self) -> bool {
        self.markers[0] != self.markers[1]
    }

    /// The odds of being on the inner side, and their logarithm.
    #[inline(always)]
    pub fn odds<S: Simd>(&self, position: f32x16<S>, threshold: f32) -> (f32x16<S>, f32x16<S>) {
        let logit =
            ((position - threshold) * self.sharpness).max(-LARGEST_LOGIT).min(LARGEST_LOGIT);
        (exp2(logit * LOG2_E), logit)
    }
}

pub fn require_valid(edges: &[Edge], thresholds: &[f32], columns: usize) -> Result<()> {
    require(edges.len() == thresholds.len(), "each edge needs a threshold")?;
    require(edges.iter().flat_map(|e| e.markers).all(|j| j < columns), "an edge lacks its marker")?;
    let paired = edges.first().is_none_or(|edge| !edge.or_previous)
        && edges.windows(2).all(|pair| !(pair[0].or_previous && pair[1].or_previous));
    require(paired, "a clause has one or two edges")
}

/// How sixteen events stand to one edge.
#[derive(Clone, Copy)]
pub struct EdgeOdds<S: Simd> {
    pub logit: f32x16<S>,
    pub odds: f32x16<S>,
    /// The odds of the clause's other edge, or zero.
    pub partner: f32x16<S>,
}

/// How sixteen events stand to a whole boundary.
pub struct Evaluation<S: Simd> {
    pub edges: Vec<EdgeOdds<S>>,
    /// The chance of meeting every clause.
    pub inside: f32x16<S>,
}

impl<S: Simd> Evaluation<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { edges: Vec::new(), inside: f32x16::splat(simd, 1.0) }
    }

    #[inline(always)]
    pub fn evaluate<'a>(&mut self, lines: impl Iterator<Item = (&'a Edge, f32)>, values: &[Lanes]) {
        let simd = self.inside.simd;
        let (zero, one) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0));
        self.edges.clear();
        let (mut earlier, mut latest) = (one, one);
        for (edge, threshold) in lines {
            let (odds, logit) = edge.odds(edge.along_lanes(simd, values), threshold);
            let mut partner = zero;
            match self.edges.last_mut() {
                Some(previous) if edge.or_previous => {
                    (partner, previous.partner) = (previous.odds, odds);
                }
                // The floor keeps the product clear of slow subnormal numbers.
                _ => earlier = (earlier * latest).max(1e-20),
            }
            latest = chance(odds + partner);
            self.edges.push(EdgeOdds { logit, odds, partner });
        }
        self.inside = earlier * latest;
    }

    /// The chance of meeting every clause but that of edge `index`.
    #[inline(always)]
    pub fn others(&self, index: usize) -> f32x16<S> {
        let EdgeOdds { odds, partner, .. } = self.edges[index];
        (self.inside / chance(odds + partner)).min(1.0)
    }

    /// The slope of the logarithm of `inside` against the logit of edge `index`.
    #[inline(always)]
    pub fn leverage(&self, index: usize) -> f32x16<S> {
        let EdgeOdds { odds, partner, .. } = self.edges[index];
        odds / ((odds + partner) * (odds + partner + 1.0))
    }
}

#[inline(always)]
pub fn chance<S: Simd>(odds: f32x16<S>) -> f32x16<S> {
    odds / (odds + 1.0)
}
