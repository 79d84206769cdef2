//! The drift of one marker from a gated file to a new one: a change of gain, and then a warp.
//!
//! The constants were tuned on the cohorts of docs/benchmarks/moved-gates.md.

use crate::context::Context;
use crate::gates::transform::Transform;
use crate::warp::{BINS, KNOTS, Map, Pair, Slopes, Warp};

/// Gains are tried in so many steps per doubling, up to so many steps either way.
const PER_DOUBLING: f32 = 6.0;
const MOST_STEPS: usize = 15;
/// What a doubling must add to the match. A gain of fewer doublings is left to the warp.
const GAIN_PRICE: f32 = 0.1;
const LEAST_DOUBLINGS: f32 = 0.1;
/// The warp after a gain is as good as the one without if its misfit is so many times smaller.
const BETTER: f32 = 1.3;
const SOFTNESS: f32 = 0.3;
/// A warp is followed halfway if its evidence is this share of the misfit that it leaves. Drift
/// leaves little misfit, while a response or another mix of cells leaves much.
const DOUBT: f32 = 0.3;
/// Passes of a blur over a warp's knots, which move by whole bins.
const SMOOTHING: usize = 4;

/// What each gain does to one axis.
pub struct Gains(Vec<Map>);

/// A new file's histogram of all its events, and the same with each gain undone.
pub struct Undone<'a> {
    gains: &'a Gains,
    plain: &'a Slopes,
    each: Vec<Slopes>,
}

/// What all the events of two files tell of one marker.
pub struct Drift<'a> {
    old: &'a Slopes,
    new: &'a Slopes,
    /// The likeliest change of gain, and the new histogram without it.
    gain: Option<(Map, Slopes)>,
    /// What a gain and a warp add to the match of the two histograms.
    pub evidence: f32,
    /// How far to follow it, from 0 to 1.
    pub trust: f32,
}

impl Gains {
    pub fn on(axis: &Transform) -> Self {
        let values: [f64; BINS + 1] = std::array::from_fn(|i| axis.inverse(i as f64 / BINS as f64));
        let map = |step: usize| {
            let gain = f64::from(doublings(step as f32).exp2());
            let mut places = values.map(|value| value * gain);
            axis.forward_all(&mut places);
            places.map(|place| (place * BINS as f64) as f32)
        };
        Self((0..=2 * MOST_STEPS).map(map).collect())
    }

    pub fn undo<'a>(&'a self, plain: &'a Slopes) -> Undone<'a> {
        Undone { gains: self, plain, each: self.0.iter().map(|map| plain.before(map)).collect() }
    }
}

fn doublings(step: f32) -> f32 {
    (step - MOST_STEPS as f32) / PER_DOUBLING
}

impl<'a> Drift<'a> {
    pub fn between(context: &Context, old: &'a Slopes, new: &Undone<'a>) -> Self {
        let matches: Vec<f32> = new.each.iter().map(|new| old.dot(new)).collect();
        let score = |step: usize| matches[step] - GAIN_PRICE * doublings(step as f32).abs();
        let step =
            (1..2 * MOST_STEPS).fold(MOST_STEPS, |a, b| if score(b) > score(a) { b } else { a });
        // The top of the parabola through three steps.
        let [left, middle, right] = [step - 1, step, step + 1].map(|step| matches[step]);
        let part = (right - left) / (2.0 * (2.0 * middle - left - right)).max(1e-6);
        let part = part.clamp(-0.5, 0.5);
        let gain = (doublings(step as f32 + part).abs() > LEAST_DOUBLINGS).then(|| {
            let maps = &new.gains.0;
            let (near, next) = (&maps[step], &maps[if part > 0.0 { step + 1 } else { step - 1 }]);
            let map = std::array::from_fn(|i| near[i] + part.abs() * (next[i] - near[i]));
            (map, new.plain.before(&map))
        });
        let undone = gain.as_ref().map_or(new.plain, |(_, undone)| undone);
        let rest = Warp::between(context, &[Pair { old, new: undone, weight: 1.0 }]);
        let evidence = score(step) - score(MOST_STEPS) + rest.evidence;
        Self { old, new: new.plain, gain, evidence, trust: 0.0 }
    }

    /// The warp for the gates of one parent, given its histograms. The whole file steadies it.
    pub fn on_plot(&self, context: &Context, old: &Slopes, new: &Slopes) -> Warp {
        let attempt = |whole: &Slopes, own: &Slopes| {
            let pairs =
                [(self.old, whole), (old, own)].map(|(old, new)| Pair { old, new, weight: 0.5 });
            let best =
                pairs.iter().map(|p| p.weight * (p.old.dot(p.old) * p.new.dot(p.new)).sqrt());
            let mut warp = Warp::between(context, &pairs);
            let misfit = (best.sum::<f32>() - warp.fit).max(1e-6);
            let share = warp.evidence / (warp.evidence + DOUBT * misfit);
            warp.moves = warp.moves.map(|by| by * share);
            (warp, misfit)
        };
        let (mut warp, plain) = attempt(self.new, new);
        if let Some((map, whole)) = &self.gain {
            let (other, misfit) = attempt(whole, &new.before(map));
            let share = 1.0 / (1.0 + ((BETTER * misfit / plain - 1.0) / SOFTNESS).exp());
            warp.fit += share * (other.fit - warp.fit);
            warp.moves
                .iter_mut()
                .zip(other.then(map).moves)
                .for_each(|(a, b)| *a += share * (b - *a));
        }
        for _ in 0..SMOOTHING {
            let moves = warp.moves;
            let beside = |i: usize| moves[i.max(1) - 1] + moves[(i + 1).min(KNOTS - 1)];
            warp.moves = std::array::from_fn(|i| 0.5 * moves[i] + 0.25 * beside(i));
        }
        warp.moves = warp.moves.map(|by| by * self.trust);
        warp
    }
}
