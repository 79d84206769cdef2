//! The curves of logicle, hyperlog and FlowJo's biex axes.

use std::f64::consts::LN_10;

/// The steps of FlowJo's table for a biex axis.
pub const BIEX_STEPS: usize = 4096;

/// Logicle and hyperlog: value = a e^(by) - c e^(-dy) + ly + f from position `zero` up, and its
/// mirror image below.
#[derive(Debug)]
pub struct Biexponential {
    a: f64,
    b: f64,
    c: f64,
    d: f64,
    l: f64,
    f: f64,
    pub zero: f64,
}

impl Biexponential {
    /// As in Gating-ML 2.0, sections 6.5 and 6.6.
    pub fn new(logicle: bool, top: f64, width: f64, decades: f64, extra: f64) -> Option<Self> {
        let (w, b) = (width / (decades + extra), (decades + extra) * LN_10);
        let zero = w + extra / (decades + extra);
        let (c, d, l) = if logicle {
            let d = negative_rate(b, w);
            (((zero + w) * (b + d)).exp(), d, 0.0)
        } else {
            (0.0, 0.0, (b * (zero + w)).exp() / w)
        };
        let unit = Self { a: 1.0, b, c, d, l, f: 0.0, zero };
        let f = -unit.value_and_slope(0.0).0;
        let a = top / (unit.value_and_slope(1.0 - zero).0 + f);
        (width >= 0.0 && b > 0.0 && a > 0.0).then_some(Self {
            a,
            c: c * a,
            l: l * a,
            f: f * a,
            ..unit
        })
    }

    /// At this distance above the position of zero.
    pub fn value_and_slope(&self, beyond: f64) -> (f64, f64) {
        let y = self.zero + beyond;
        let (rising, falling) = (self.a * (self.b * y).exp(), self.c * (-self.d * y).exp());
        (rising - falling + self.l * y + self.f, self.b * rising + self.d * falling + self.l)
    }

    /// How far above zero a positive value lies, by Newton's method within a bracket.
    pub fn solve(&self, value: f64) -> f64 {
        let rising_at_zero = self.a * (self.b * self.zero).exp();
        let (mut low, mut high) = (0.0, (value / rising_at_zero).ln_1p() / self.b);
        let mut beyond = high;
        for _ in 0..100 {
            let (found, slope) = self.value_and_slope(beyond);
            let step = (found - value) / slope;
            if step.abs() < 1e-13 {
                return beyond - step;
            }
            *(if found > value { &mut high } else { &mut low }) = beyond;
            let next = beyond - step;
            beyond = if low < next && next < high { next } else { (low + high) / 2.0 };
        }
        beyond
    }
}

/// The d that solves 2 ln(d / b) + w (b + d) = 0, which makes a logicle straight at zero.
fn negative_rate(b: f64, w: f64) -> f64 {
    let (mut low, mut high) = (0.0, b);
    for _ in 0..80 {
        let d = (low + high) / 2.0;
        *(if 2.0 * (d / b).ln() + w * (b + d) < 0.0 { &mut low } else { &mut high }) = d;
    }
    high
}

/// FlowJo's biex is a logicle that is tabulated, with zero on a whole step.
pub fn biex_table(top: f64, positive: f64, negative: f64, basis: f64) -> Option<Vec<f64>> {
    let steps = BIEX_STEPS as f64;
    let width = (-basis).log10();
    let (mut decades, extra) = (positive - width / 2.0, negative.max(0.0) + width / 2.0);
    let zero = ((extra * steps / (extra + decades)) as usize).min(BIEX_STEPS / 2);
    if zero > 0 {
        decades = extra * steps / zero as f64;
    }
    let (w, b) = (width / (2.0 * decades), decades * LN_10);
    let d = negative_rate(b, w);
    let c = ((b + d) * (w + extra / decades)).exp();
    let curve = |step: usize| {
        let y = step as f64 / (steps + 1.0);
        (b * y).exp() - c * (-d * y).exp()
    };
    let above = |step: usize| top * (-b).exp() * (curve(step) - curve(zero));
    let value = |step: usize| if step < zero { -above(2 * zero - step) } else { above(step) };
    let table: Vec<f64> = (0..=BIEX_STEPS).map(value).collect();
    table.is_sorted_by(|a, b| a < b).then_some(table)
}
