//! Newton steps on the sharpness, slope and thresholds of a candidate whose edges are chosen.

use fearless_simd::{Level, dispatch};

use crate::matrix::Matrix;

use super::candidate::{Candidate, LOG_SHARPNESS, SLOPE, Side};
use super::events::TrainingEvents;
use super::likelihood::{Quadratic, loss, purity, quadratics};

const SPREADS: [f32; 9] = [0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.35, 0.6, 1.0];
const BLUNTEST: f32 = 7.0;
const LONGEST_STEP: f32 = 0.3;

pub struct Polisher<'a> {
    pub level: Level,
    pub pool: &'a TrainingEvents,
    pub shifts: Matrix<'a>,
    /// A very sharp edge feels only the nearest events, and stops moving.
    pub sharpest: f32,
}

/// Changes to ln sharpness, second weight and centre; and to each threshold's offset from the centre.
struct Step {
    shared: [f32; 3],
    offsets: Vec<f32>,
}

impl Polisher<'_> {
    /// Takes at most `rounds` steps.
    pub fn polish(&self, candidate: &mut Candidate, rounds: usize) {
        let (mut current, mut length) = (0.0, 0.75_f32);
        for round in 0..rounds {
            if candidate.purity < 1.0 || round == 0 {
                self.update_purity(candidate);
                current = self.loss(candidate);
            }
            let local = dispatch!(self.level, simd => quadratics(simd, candidate, self.pool));
            for (side, local) in candidate.sides.iter_mut().zip(&local) {
                side.information = local.iter().map(|q| q.curvature[2][2]).collect();
                if round % 2 == 1 {
                    self.choose_prior(side, local);
                }
            }
            let steps: Vec<Step> =
                candidate.sides.iter().zip(&local).map(|(side, q)| self.newton(side, q)).collect();
            let (before, mut gain) = (current + self.penalty(candidate), 0.0);
            length = (2.0 * length).min(1.5);
            for _ in 0..5 {
                let moved =
                    candidate.sides.iter().zip(&steps).map(|(s, d)| self.moved(s, d, length));
                let trial = Candidate { sides: moved.collect(), ..*candidate };
                let loss = self.loss(&trial);
                gain = before - loss - self.penalty(&trial);
                if gain > 0.0 {
                    (*candidate, current) = (trial, loss);
                    break;
                }
                length /= 3.0;
            }
            if round >= 2 && gain < (0.003 * current).max(0.3) {
                break;
            }
        }
    }

    pub fn update_purity(&self, candidate: &mut Candidate) {
        candidate.purity = dispatch!(self.level, simd => purity(simd, candidate, self.pool));
    }

    fn loss(&self, candidate: &Candidate) -> f32 {
        dispatch!(self.level, simd => loss(simd, candidate, self.pool))
    }

    fn penalty(&self, candidate: &Candidate) -> f32 {
        candidate.sides.iter().map(|side| side.penalty(self.shifts)).sum()
    }

    /// Chooses how closely the thresholds follow the shifts, and how much they scatter, by evidence.
    fn choose_prior(&self, side: &mut Side, local: &[Quadratic]) {
        let drifts: Vec<f32> = self.shifts.rows().map(|shift| side.edge.along(shift)).collect();
        let mut best = f64::NEG_INFINITY;
        for (spread, follows) in SPREADS.into_iter().flat_map(|s| [(s, 0.0), (s, 0.5), (s, 1.0)]) {
            let [mut mass, mut first, mut second, mut logs] = [0.0; 4];
            for ((threshold, drift), quadratic) in side.thresholds.iter().zip(&drifts).zip(local) {
                let information = quadratic.curvature[2][2] + 1e-3;
                let wanted = threshold + (quadratic.gradient[2] / information).clamp(-0.5, 0.5);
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
        let centred = side
            .thresholds
            .iter()
            .zip(&drifts)
            .map(|(threshold, drift)| threshold - side.follows * drift);
        side.centre = centred.sum::<f32>() / drifts.len() as f32;
    }

    /// Each sample's offset touches only the shared parameters, so it is eliminated first.
    fn newton(&self, side: &Side, local: &[Quadratic]) -> Step {
        let (precision, log_sharpness) = (side.spread.powi(-2), side.edge.sharpness.ln());
        let stiffness = [LOG_SHARPNESS.1.powi(-2), SLOPE.powi(-2), 3.0];
        let away = [log_sharpness - LOG_SHARPNESS.0, side.edge.weights[1], 0.0];
        let (mut matrix, mut total) = ([[0.0; 3]; 3], [0.0; 3]);
        for i in 0..3 {
            (matrix[i][i], total[i]) = (stiffness[i].into(), (-stiffness[i] * away[i]).into());
        }
        let mut own = Vec::with_capacity(local.len());
        for ((quadratic, threshold), shift) in
            local.iter().zip(&side.thresholds).zip(self.shifts.rows())
        {
            let link = quadratic.curvature[2].map(f64::from);
            let gradient = f64::from(
                quadratic.gradient[2] - precision * (threshold - side.expected_threshold(shift)),
            );
            let posterior = link[2] + f64::from(precision);
            for i in 0..3 {
                total[i] += f64::from(quadratic.gradient[i]) - link[i] * gradient / posterior;
                for j in 0..3 {
                    matrix[i][j] +=
                        f64::from(quadratic.curvature[i][j]) - link[i] * link[j] / posterior;
                }
            }
            own.push((link, gradient, posterior));
        }
        if side.edge.sharpness >= self.sharpest && total[0] > 0.0 {
            matrix[0][0] = 1e12;
        }
        let shared = solve(matrix, total);
        let offset = |(link, gradient, precision): ([f64; 3], f64, f64)| {
            ((gradient - (0..3).map(|i| link[i] * shared[i]).sum::<f64>()) / precision) as f32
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
        for (threshold, &offset) in side.thresholds.iter_mut().zip(&step.offsets) {
            *threshold += limited(step.shared[2]) + limited(offset);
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
