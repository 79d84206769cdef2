//! One gate's place in a new file, from its drawings in the nearest gated files.

use super::drift::Followed;
use super::outline::Outline;
use super::plot::Plot;

/// Sides this close were copied, not drawn.
const SAME: f64 = 1e-3;
/// Drift is new if its mean from the gated files exceeds their mean deviation by this much.
const NEW_DRIFT: f64 = 0.01;

/// One gated file's drawing of the gate, with the drift from that file to the new one.
pub struct Neighbor<'a> {
    pub outline: &'a Outline,
    pub weight: f64,
    /// Per axis of the gate.
    pub warps: &'a [Followed],
    pub plot: &'a Plot,
    /// Per axis, the positions beyond which there were neither events nor sibling gates.
    pub occupied: &'a [[f64; 2]],
}

/// The first neighbour's points in their new places.
pub struct Pooled {
    pub points: Vec<f64>,
    /// The same, with the sides that lay in empty space pushed out to where the events now reach.
    pub opened: Vec<f64>,
    /// A side that all the neighbours share has had to follow the drift.
    pub forced: bool,
}

pub fn pool(neighbors: &[Neighbor], plot: &Plot) -> Pooled {
    let lead = neighbors[0].outline;
    let (still, forced) = still_points(neighbors);
    let mut pooled = [vec![0.0; still.len()], vec![0.0; still.len()]];
    let total: f64 = neighbors.iter().map(|neighbor| neighbor.weight).sum();
    let mut first = None;
    for neighbor in neighbors {
        let warped = neighbor.warped();
        let opened = neighbor.opened(&warped, plot);
        let first = first.get_or_insert_with(|| [warped.clone(), opened.clone()]);
        for ((sums, first), moved) in pooled.iter_mut().zip(first).zip([warped, opened]) {
            for (i, point) in first.counterparts(&moved).into_iter().enumerate() {
                let (drawn, own) = (lead.points[i], first.points[i]);
                // A side beyond the axis is open, and no position to take a mean of.
                let point = if (0.0..=1.0).contains(&drawn) {
                    point.clamp(own.min(0.0), own.max(1.0))
                } else {
                    own
                };
                if drawn.is_finite() {
                    sums[i] += (point - drawn) * neighbor.weight / total;
                }
            }
        }
    }
    let [points, opened] = pooled.map(|moves| {
        let place = |(i, by): (usize, f64)| lead.points[i] + if still[i] { 0.0 } else { by };
        moves.into_iter().enumerate().map(place).collect()
    });
    Pooled { points, opened, forced }
}

/// Which coordinates stay put: those that no gated file moved, unless the drift is new.
fn still_points(neighbors: &[Neighbor]) -> (Vec<bool>, bool) {
    let lead = neighbors[0].outline;
    let mut still = vec![neighbors.len() > 1; lead.points.len()];
    for neighbor in &neighbors[1..] {
        if !still.contains(&true) {
            break;
        }
        let theirs = lead.counterparts(neighbor.outline);
        for ((still, a), b) in still.iter_mut().zip(&lead.points).zip(theirs) {
            *still &= (a.clamp(-1.0, 2.0) - b.clamp(-1.0, 2.0)).abs() < SAME;
        }
    }
    let (mut forced, never_moved) = (false, still.iter().all(|&still| still));
    let total: f64 = neighbors.iter().map(|neighbor| neighbor.weight).sum();
    for axis in 0..lead.axes {
        let along = || (axis..still.len()).step_by(lead.axes);
        let is_new = |i: usize| {
            let shift = |neighbor: &Neighbor| neighbor.warps[axis].warp.shift(lead.points[i]);
            let mean = |of: &dyn Fn(&Neighbor) -> f64| {
                neighbors.iter().map(|neighbor| neighbor.weight * of(neighbor)).sum::<f64>() / total
            };
            let by = mean(&shift);
            by.abs() > NEW_DRIFT + mean(&|neighbor| (shift(neighbor) - by).abs())
        };
        if along().any(|i| still[i] && (0.0..1.0).contains(&lead.points[i]) && is_new(i)) {
            along().for_each(|i| still[i] = false);
            forced = never_moved;
        }
    }
    (still, forced)
}

impl Neighbor<'_> {
    /// A point beyond the axis only moves further out.
    fn warped(&self) -> Outline {
        let place = |(i, &at): (usize, &f64)| {
            let by = self.warps[i % self.outline.axes].warp.shift(at);
            at + if at <= 0.0 {
                by.min(0.0)
            } else if at >= 1.0 {
                by.max(0.0)
            } else {
                by
            }
        };
        self.outline.with(self.outline.points.iter().enumerate().map(place).collect())
    }

    fn opened(&self, warped: &Outline, plot: &Plot) -> Outline {
        let place = |(i, (&drawn, &moved)): (usize, (&f64, &f64))| {
            let axis = i % warped.axes;
            let [down, up] =
                [0, 1].map(|end| plot.extents[axis][end] - self.plot.extents[axis][end]);
            match self.occupied[axis] {
                _ if self.plot.events == 0.0 => moved,
                [low, _] if drawn < low => moved.min(drawn + down.min(0.0)),
                [_, high] if drawn > high => moved.max(drawn + up.max(0.0)),
                _ => moved,
            }
        };
        warped.with(self.outline.points.iter().zip(&warped.points).enumerate().map(place).collect())
    }
}
