//! The bin of a value among uneven edges, exactly and by one look-up.

use crate::error::{Result, require};

/// The most bins of an axis.
pub const BINS: usize = 257;
/// A value's bin is looked up by its sign, its exponent and seven bits of its fraction.
const SHIFT: u32 = 16;

/// The first and the last reach to infinity.
#[derive(Debug)]
pub struct Bins {
    /// The key of the last value in each bin.
    ends: Vec<u32>,
    /// By the leading bits of a key, a bin that it cannot lie below.
    first: Vec<u8>,
}

impl Bins {
    /// `edges` are the values at which the second and each later bin begin.
    pub fn new(edges: &[f64]) -> Result<Self> {
        let valid = edges.len() < BINS && edges.iter().all(|edge| !edge.is_nan());
        require(valid && edges.is_sorted(), "the edges of bins must rise")?;
        let last_below = |&edge: &f64| {
            let near = edge as f32;
            key(near) - u32::from(f64::from(near) >= edge)
        };
        let ends: Vec<u32> = edges.iter().map(last_below).chain([u32::MAX]).collect();
        let mut first = Vec::with_capacity(1 << (32 - SHIFT));
        for (bin, end) in ends.iter().enumerate() {
            first.resize((end >> SHIFT) as usize + 1, bin.min(255) as u8);
        }
        Ok(Self { ends, first })
    }

    #[inline(always)]
    pub fn of(&self, value: f32) -> usize {
        let key = key(value);
        let mut bin = usize::from(self.first[(key >> SHIFT) as usize]);
        // One step is common and is taken without a branch; more are rare.
        bin += usize::from(key > self.ends[bin]);
        while key > self.ends[bin] {
            bin += 1;
        }
        bin
    }
}

/// Adding zero makes the two zeros one.
#[inline(always)]
fn key(value: f32) -> u32 {
    sort_key(value + 0.0)
}

/// A whole number that sorts as [`f32::total_cmp`] does.
#[inline(always)]
pub fn sort_key(value: f32) -> u32 {
    let bits = value.to_bits();
    bits ^ (((bits as i32) >> 31) as u32 | 1 << 31)
}

/// The inverse of [`sort_key`].
pub fn from_sort_key(key: u32) -> f32 {
    f32::from_bits(if key >> 31 == 1 { key ^ 1 << 31 } else { !key })
}
