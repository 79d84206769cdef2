//! Newton steps on the sharpness, tilt and cuts of a sketch whose edges are chosen.

use fearless_simd::{Level, dispatch};

use crate::matrix::Matrix;

use super::likelihood::{Quadratic, loss, purity, quadratics};
use super::pool::Pool;
use super::sketch::{LOG_SHARPNESS, Side, Sketch, TILT};

const SPREADS: [f32; 9] = [0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.35, 0.6, 1.0];
const BLUNTEST: f32 = 7.0;
const LONGEST_STEP: f32 = 0.3;

pub struct Polisher<'a> {
    pub level: Level,
    pub pool: &'a Pool,
    pub shifts: Matrix<'a>,
    /// A very sharp edge feels only the nearest events, and stops moving.
    pub sharpest: f32,
}

/// Changes to ln sharpness, second weight and centre; and to each cut's offset from the centre.
struct Step {
    shared: [f32; 3],
    offsets: Vec<f32>,
}

impl Polisher<'_> {
    /// Takes at most `rounds` steps.
    pub fn polish(&self, sketch: &mut Sketch, rounds: usize) {
        let (mut current, mut length) = (0.0, 0.75_f32);
        for round in 0..rounds {
            if sketch.purity < 1.0 || round == 0 {
                self.update_purity(sketch);
                current = self.loss(sketch);
            }
            let local = dispatch!(self.level, simd => quadratics(simd, sketch, self.pool));
            for (side, local) in sketch.sides.iter_mut().zip(&local) {
                side.information = local.iter().map(|q| q.curvature[2][2]).collect();
                if round % 2 == 1 {
                    self.choose_prior(side, local);
                }
            }
            let steps: Vec<Step> =
                sketch.sides.iter().zip(&local).map(|(side, q)| self.newton(side, q)).collect();
            let (before, mut gain) = (current + self.penalty(sketch), 0.0);
            length = (2.0 * length).min(1.5);
            for _ in 0..5 {
                let moved = sketch.sides.iter().zip(&steps).map(|(s, d)| self.moved(s, d, length));
                let trial = Sketch { sides: moved.collect(), ..*sketch };
                let loss = self.loss(&trial);
                gain = before - loss - self.penalty(&trial);
                if gain > 0.0 {
                    (*sketch, current) = (trial, loss);
                    break;
                }
                length /= 3.0;
            }
            if round >= 2 && gain < (0.003 * current).max(0.3) {
                break;
            }
        }
    }

    pub fn update_purity(&self, sketch: &mut Sketch) {
        sketch.purity = dispatch!(self.level, simd => purity(simd, sketch, self.pool));
    }

    fn loss(&self, sketch: &Sketch) -> f32 {
        dispatch!(self.level, simd => loss(simd, sketch, self.pool))
    }

    fn penalty(&self, sketch: &Sketch) -> f32 {
        sketch.sides.iter().map(|side| side.penalty(self.shifts)).sum()
    }

    /// Chooses how closely the cuts follow the shifts, and how much they scatter, by evidence.
    fn choose_prior(&self, side: &mut Side, local: &[Quadratic]) {
        let drifts: Vec<f32> = self.shifts.rows().map(|shift| side.edge.along(shift)).collect();
        let mut best = f64::NEG_INFINITY;
        for (spread, follows) in SPREADS.into_iter().flat_map(|s| [(s, 0.0), (s, 0.5), (s, 1.0)]) {
            let [mut mass, mut first, mut second, mut logs] = [0.0; 4];
            for ((cut, drift), quadratic) in side.cuts.iter().zip(&drifts).zip(local) {
                let information = quadratic.curvature[2][2] + 1e-3;
                let wanted = cut + (quadratic.slope[2] / information).clamp(-0.5, 0.5);
                let value = f64::from(wanted - follows * drift);
                let weight = 1.0 / (spread * spread + 1.0 / information);
                logs += f64::from(weight.ln());
                let weight = f64::from(weight);
                mass += weight;
                first += weight * value;
                second += weight * value * value;
            }
            let unusual = f64::from(spread / 0.1).ln().powi(2);
            let evidence = logs - (second - first * first / mass) - mass.ln() - unusual;
            if evidence > best {
                (best, side.spread, side.follows) = (evidence, spread, follows);
            }
        }
        let centred = side.cuts.iter().zip(&drifts).map(|(cut, drift)| cut - side.follows * drift);
        side.centre = centred.sum::<f32>() / drifts.len() as f32;
    }

    /// Each sample's offset touches only the shared parameters, so it is eliminated first.
    fn newton(&self, side: &Side, local: &[Quadratic]) -> Step {
        let (precision, log_sharpness) = (side.spread.powi(-2), side.edge.sharpness.ln());
        let stiffness = [LOG_SHARPNESS.1.powi(-2), TILT.powi(-2), 3.0];
        let away = [log_sharpness - LOG_SHARPNESS.0, side.edge.weights[1], 0.0];
        let (mut matrix, mut slope) = ([[0.0; 3]; 3], [0.0; 3]);
        for i in 0..3 {
            (matrix[i][i], slope[i]) = (stiffness[i].into(), (-stiffness[i] * away[i]).into());
        }
        let mut own = Vec::with_capacity(local.len());
        for ((quadratic, cut), shift) in local.iter().zip(&side.cuts).zip(self.shifts.rows()) {
            let link = quadratic.curvature[2].map(f64::from);
            let pull = f64::from(quadratic.slope[2] - precision * (cut - side.expected_cut(shift)));
            let firmness = link[2] + f64::from(precision);
            for i in 0..3 {
                slope[i] += f64::from(quadratic.slope[i]) - link[i] * pull / firmness;
                for j in 0..3 {
                    matrix[i][j] +=
                        f64::from(quadratic.curvature[i][j]) - link[i] * link[j] / firmness;
                }
            }
            own.push((link, pull, firmness));
        }
        if side.edge.sharpness >= self.sharpest && slope[0] > 0.0 {
            matrix[0][0] = 1e12;
        }
        let shared = solve(matrix, slope);
        let offset = |(link, pull, firmness): ([f64; 3], f64, f64)| {
            ((pull - (0..3).map(|i| link[i] * shared[i]).sum::<f64>()) / firmness) as f32
        };
        Step { shared: shared.map(|v| v as f32), offsets: own.into_iter().map(offset).collect() }
    }

    fn moved(&self, side: &Side, step: &Step, length: f32) -> Side {
        let limited = |change: f32| (length * change).clamp(-LONGEST_STEP, LONGEST_STEP);
        let mut side = side.clone();
        let sharpening = (length * step.shared[0]).clamp(-0.5, 0.5).exp();
        side.edge.sharpness = (side.edge.sharpness * sharpening).clamp(BLUNTEST, self.sharpest);
        side.edge.weights[1] += limited(step.shared[1]);
        side.centre += limited(step.shared[2]);
        for (cut, &offset) in side.cuts.iter_mut().zip(&step.offsets) {
            *cut += limited(step.shared[2]) + limited(offset);
        }
        side
    }
}

/// Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix.
fn solve(mut matrix: [[f64; 3]; 3], mut right: [f64; 3]) -> [f64; 3] {
    for pivot in 0..3 {
        let source = matrix[pivot];
        for row in (0..3).filter(|&row| row != pivot) {
            let factor = matrix[row][pivot] / source[pivot];
            matrix[row].iter_mut().zip(source).for_each(|(value, s)| *value -= factor * s);
            right[row] -= factor * right[pivot];
        }
    }
    std::array::from_fn(|i| right[i] / matrix[i][i])
}
