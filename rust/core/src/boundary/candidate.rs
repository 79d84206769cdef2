//! A boundary while it is being learned: its edges, each sample's thresholds, and what is expected of both.

use fearless_simd::Simd;

use crate::matrix::Matrix;

use super::edge::{Edge, Evaluation};
use super::events::Block;

/// The mean and standard deviation expected of ln sharpness.
pub const LOG_SHARPNESS: (f32, f32) = (2.3, 0.5);
/// The standard deviation expected of an edge's second weight.
pub const SLOPE: f32 = 0.5;
const SLOPE_PRICE: f32 = 2.4;

/// The log-likelihood that an edge must gain to be worth having. A handful of members can show
/// little for any edge, and a boundary with too few edges is the worse mistake.
pub fn edge_price(members: usize) -> f32 {
    4.0 * members as f32 / (members as f32 + 20.0)
}

#[derive(Clone, Debug)]
pub struct Side {
    pub edge: Edge,
    pub thresholds: Vec<f32>,
    /// The curvature of the log-likelihood in each threshold.
    pub information: Vec<f32>,
    /// A sample's threshold is expected at `centre` + `follows` * its shift, give or take `spread`.
    pub centre: f32,
    pub follows: f32,
    pub spread: f32,
}

impl Side {
    pub fn new(edge: Edge, centre: f32, follows: f32, shifts: Matrix) -> Self {
        let thresholds = shifts.rows().map(|shift| centre + follows * edge.along(shift)).collect();
        Self {
            edge,
            thresholds,
            information: vec![0.0; shifts.len()],
            centre,
            follows,
            spread: 0.1,
        }
    }

    pub fn expected_threshold(&self, shift: &[f32]) -> f32 {
        self.centre + self.follows * self.edge.along(shift)
    }

    fn spread_penalty(&self, shifts: Matrix) -> f32 {
        let misses =
            self.thresholds.iter().zip(shifts.rows()).map(|(c, s)| c - self.expected_threshold(s));
        misses.map(|miss| 0.5 * (miss / self.spread).powi(2)).sum()
    }

    /// The negative log-prior of this side's parameters.
    pub fn penalty(&self, shifts: Matrix) -> f32 {
        let sharpness = (self.edge.sharpness.ln() - LOG_SHARPNESS.0) / LOG_SHARPNESS.1;
        let slope = self.edge.weights[1] / SLOPE;
        self.spread_penalty(shifts) + 0.5 * (sharpness * sharpness + slope * slope)
    }

    /// What the side must gain to stay: a flat price, and Occam's charge for its free thresholds.
    pub fn price(&self, shifts: Matrix, edge_price: f32) -> f32 {
        let freedom = |information: &f32| 0.5 * (self.spread.powi(2) * information).ln_1p();
        let flat = if self.edge.is_sloped() { edge_price + SLOPE_PRICE } else { edge_price };
        flat + self.spread_penalty(shifts) + self.information.iter().map(freedom).sum::<f32>()
    }
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub sides: Vec<Side>,
    /// The share of the events inside that are members. Without it, the edges of an unfinished
    /// candidate would close in on the members to make up for the edges that are missing.
    pub purity: f32,
    pub edge_price: f32,
}

impl Candidate {
    #[inline(always)]
    pub fn evaluate<S: Simd>(&self, block: &Block, evaluation: &mut Evaluation<S>) {
        let lines = self.sides.iter().map(|side| (&side.edge, side.thresholds[block.sample]));
        evaluation.evaluate(lines, block.values);
        evaluation.inside *= self.purity;
    }

    /// Whether side `index` is a clause by itself.
    pub fn stands_alone(&self, index: usize) -> bool {
        !self.sides[index..].iter().take(2).any(|side| side.edge.or_previous)
    }

    pub fn uses(&self, marker: usize) -> bool {
        self.sides.iter().any(|side| side.edge.markers.contains(&marker))
    }

    pub fn without(&self, index: usize) -> Self {
        let mut sides = self.sides.clone();
        sides.remove(index);
        if let Some(next) = sides.get_mut(index) {
            next.edge.or_previous = false;
        }
        Self { sides, ..*self }
    }
}
