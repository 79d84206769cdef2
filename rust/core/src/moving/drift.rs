//! The drift of one marker from a gated file to a new one: a change of gain, and then a warp.
//!
//! The constants were tuned on the cohorts of docs/benchmarks/moved-gates.md.

use crate::context::Context;
use crate::gates::transform::Transform;
use crate::warp::{BINS, KNOTS, Map, Pair, Resampling, Slopes, Warp};

/// Gains are tried in so many steps per doubling, up to so many steps either way.
const PER_DOUBLING: f32 = 6.0;
const MOST_STEPS: usize = 15;
/// What a doubling must add to the match: more where no gain makes the two histograms alike.
const LEAST_PRICE: f32 = 0.03;
const MOST_PRICE: f32 = 0.1;
/// The parent's share in choosing the gain. The whole file has the rest.
const OWN: f32 = 0.75;
/// A gain of fewer doublings is left to the warp.
const LEAST_DOUBLINGS: f32 = 0.2;
/// The warp after a gain is as good as the one without if its misfit is so many times smaller.
const BETTER: f32 = 1.1;
const SOFTNESS: f32 = 0.3;
/// A warp is followed halfway if its evidence is this share of the misfit that it leaves. Drift
/// leaves little misfit, while a response or another mix of cells leaves much.
const DOUBT: f32 = 0.3;
/// Passes of a blur over a warp's knots, which move by whole bins.
const SMOOTHING: usize = 4;

/// What each gain does to one axis.
pub struct Gains {
    maps: Vec<Map>,
    resamplings: Vec<Resampling>,
}

/// A new file's histogram, and the same with each gain undone.
pub struct Undone<'a> {
    gains: &'a Gains,
    plain: Slopes,
    each: Vec<Slopes>,
}

/// What all the events of two files tell of one marker.
pub struct Drift<'a> {
    old: &'a Slopes,
    new: &'a Undone<'a>,
    /// The match of their histograms at each gain.
    matches: Vec<f32>,
    /// What a gain and a warp add to that match, times the share of the misfit that they remove.
    pub evidence: f32,
    /// How far to follow it, from 0 to 1.
    pub trust: f32,
}

/// A warp as far as it is trusted, and the rest of it.
pub struct Followed {
    pub warp: Warp,
    pub ignored: Warp,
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
        let maps: Vec<Map> = (0..=2 * MOST_STEPS).map(map).collect();
        Self { resamplings: maps.iter().map(Resampling::of).collect(), maps }
    }

    pub fn undo(&self, plain: &Slopes) -> Undone<'_> {
        let each = self.resamplings.iter().map(|map| plain.before(map)).collect();
        Undone { gains: self, plain: plain.clone(), each }
    }

    /// The likeliest change of gain, if any, and what it adds to the match, which is at most `best`.
    fn likeliest(&self, matches: &[f32], best: f32) -> (Option<Map>, f32) {
        let misfit = best - matches.iter().copied().fold(0.0, f32::max);
        let price = (LEAST_PRICE + misfit / 2.0).min(MOST_PRICE);
        let score = |step: usize| matches[step] - price * doublings(step as f32).abs();
        let step =
            (1..2 * MOST_STEPS).fold(MOST_STEPS, |a, b| if score(b) > score(a) { b } else { a });
        // The top of the parabola through three steps.
        let [left, middle, right] = [step - 1, step, step + 1].map(|step| matches[step]);
        let part = (right - left) / (2.0 * (2.0 * middle - left - right)).max(1e-6);
        let part = part.clamp(-0.5, 0.5);
        let (near, next) =
            (&self.maps[step], &self.maps[if part > 0.0 { step + 1 } else { step - 1 }]);
        let map = || std::array::from_fn(|i| near[i] + part.abs() * (next[i] - near[i]));
        let changed = doublings(step as f32 + part).abs() > LEAST_DOUBLINGS;
        (changed.then(map), score(step) - score(MOST_STEPS))
    }
}

impl Undone<'_> {
    fn matches(&self, old: &Slopes) -> Vec<f32> {
        self.each.iter().map(|new| old.dot(new)).collect()
    }

    /// The match that a perfect warp would reach.
    fn best(&self, old: &Slopes) -> f32 {
        (old.dot(old) * self.plain.dot(&self.plain)).sqrt()
    }

    fn without(&self, gain: Option<&Resampling>) -> Slopes {
        gain.map_or_else(|| self.plain.clone(), |map| self.plain.before(map))
    }
}

fn doublings(step: f32) -> f32 {
    (step - MOST_STEPS as f32) / PER_DOUBLING
}

impl<'a> Drift<'a> {
    pub fn between(context: &Context, old: &'a Slopes, new: &'a Undone<'a>) -> Self {
        let matches = new.matches(old);
        let (gain, evidence) = new.gains.likeliest(&matches, new.best(old));
        let rest = Warp::near(
            context,
            &[Pair {
                old,
                new: &new.without(gain.as_ref().map(Resampling::of).as_ref()),
                weight: 1.0,
            }],
        );
        let (added, misfit) = (evidence + rest.evidence, (new.best(old) - rest.fit).max(1e-6));
        Self { old, new, matches, evidence: added * added / (added + misfit), trust: 0.0 }
    }

    /// The warp for the gates of one parent, given its histograms. The whole file steadies it.
    ///
    /// A negative control has no response, so all that differs in it is drift.
    pub fn on_plot(
        &self,
        context: &Context,
        old: &Slopes,
        new: &Undone,
        is_control: bool,
    ) -> Followed {
        let (doubt, trust) = if is_control { (0.0, 1.0) } else { (DOUBT, self.trust) };
        let best = (self.new.best(self.old) + new.best(old)) / 2.0;
        let attempt = |gain: Option<&Resampling>| {
            let undone = [(self.old, self.new.without(gain)), (old, new.without(gain))];
            let pairs = undone.each_ref().map(|(old, new)| Pair { old, new, weight: 0.5 });
            let mut warp = Warp::near(context, &pairs);
            if gain.is_none() && warp.is_at_its_limit() {
                warp = Warp::between(context, &pairs);
            }
            let misfit = (best - warp.fit).max(1e-6);
            let share = warp.evidence / (warp.evidence + doubt * misfit + 1e-9);
            warp.moves = warp.moves.map(|by| by * share);
            (warp, misfit)
        };
        let (mut warp, plain) = attempt(None);
        let mixed = |whole: f32, own: f32| whole + OWN * (own - whole);
        let matches = self.matches.iter().zip(new.matches(old)).map(|(&a, b)| mixed(a, b));
        let most = mixed(self.new.best(self.old), new.best(old));
        if let (Some(map), _) = new.gains.likeliest(&matches.collect::<Vec<_>>(), most) {
            let (other, misfit) = attempt(Some(&Resampling::of(&map)));
            let share = 1.0 / (1.0 + ((BETTER * misfit / plain - 1.0) / SOFTNESS).exp());
            warp.fit += share * (other.fit - warp.fit);
            warp.moves
                .iter_mut()
                .zip(other.then(&map).moves)
                .for_each(|(a, b)| *a += share * (b - *a));
        }
        for _ in 0..SMOOTHING {
            let moves = warp.moves;
            let beside = |i: usize| moves[i.max(1) - 1] + moves[(i + 1).min(KNOTS - 1)];
            warp.moves = std::array::from_fn(|i| 0.5 * moves[i] + 0.25 * beside(i));
        }
        let part = |share: f32| Warp { moves: warp.moves.map(|by| by * share), ..warp };
        Followed { warp: part(trust), ignored: part(1.0 - trust) }
    }
}
