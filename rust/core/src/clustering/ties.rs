//! Spreads out tied values, whose spikes would pass for populations.
//!
//! Ties come from low counts, from coarse digitising and from events piled at an axis's edge.

use super::subsample::{mix, uniform};

/// A value is a spike if this share of the events have it.
const SPIKE: f32 = 0.005;
/// The most that a pile is spread, as a share of the marker's range.
const PILE_WIDTH: f32 = 0.15;

#[derive(Default)]
pub(super) struct Ties {
    /// The usual distance from a spike to the next value; zero for a continuous marker.
    step: f32,
    /// The value at an edge, and the signed room that its events get beyond it.
    piles: Vec<(f32, f32)>,
}

impl Ties {
    /// The ties among one marker's `sorted` values.
    pub fn of(sorted: &[f32]) -> Self {
        let runs: Vec<&[f32]> = sorted.chunk_by(|a, b| a == b).collect();
        let is_spike =
            |run: &[f32]| run.len() >= 3 && run.len() as f32 >= SPIKE * sorted.len() as f32;
        let (mut sum, mut tied) = (0.0, 0.0);
        for three in runs.windows(3).filter(|three| is_spike(three[1])) {
            let (down, up) = (three[1][0] - three[0][0], three[2][0] - three[1][0]);
            // Counts rise in even steps. An uneven one is a real gap, and stays open.
            if down.max(up) < 1.8 * down.min(up) {
                sum += three[1].len() as f32 * down.max(up);
                tied += three[1].len() as f32;
            }
        }
        // A pile gets as much room outside the edge as the same number of events take inside.
        let last = sorted.len() - 1;
        let widest = PILE_WIDTH * (sorted[last - last / 500] - sorted[last / 500]);
        let (lowest, highest) = (runs[0], runs[runs.len() - 1]);
        let edges = [
            (lowest, last.min(2 * lowest.len())),
            (highest, last.saturating_sub(2 * highest.len())),
        ];
        let piles = edges.into_iter().filter(|(run, _)| is_spike(run));
        let piles =
            piles.map(|(run, inside)| (run[0], (run[0] - sorted[inside]).clamp(-widest, widest)));
        Self { step: sum / f32::max(tied, 1.0), piles: piles.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.step == 0.0 && self.piles.is_empty()
    }

    /// Whether a cluster with this mean is mostly a pile.
    pub fn is_piled(&self, mean: f32) -> bool {
        self.piles.iter().any(|(edge, room)| (mean - edge) * room > 0.0)
    }

    /// Where `value` goes, for an event with this hash.
    pub fn jitter(&self, value: f32, hash: u64) -> f32 {
        let hash = mix(hash, 0);
        let [a, b, c, d] = [0, 16, 32, 48].map(|shift| uniform(hash << shift));
        let pile = self.piles.iter().find(|&&(edge, _)| edge == value);
        // Three uniform numbers add up to nearly a Gaussian, which leaves no ripple.
        value + 1.2 * self.step * (a + b + c - 1.5) + pile.map_or(0.0, |(_, room)| room * d)
    }
}
