//! How many events every two populations share.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};

/// A row and a column per mask. The diagonal has each one's own events.
pub fn overlaps(context: &Context, masks: &[&[u64]]) -> Result<Vec<i64>> {
    require(masks.iter().all(|mask| mask.len() == masks[0].len()), "the masks differ in length")?;
    let with_earlier = |(i, mask): (usize, &&[u64])| {
        context.check()?;
        let with = |other: &&[u64]| dispatch!(context.level, simd => shared(simd, mask, other));
        Ok(masks[..=i].iter().map(with).collect())
    };
    let lower: Vec<Vec<i64>> =
        masks.par_iter().enumerate().map(with_earlier).collect::<Result<_>>()?;
    let pairs = (0..masks.len()).flat_map(|i| (0..masks.len()).map(move |j| (i, j)));
    Ok(pairs.map(|(i, j)| lower[i.max(j)][i.min(j)]).collect())
}

#[simd]
fn shared<S: Simd>(_: S, first: &[u64], second: &[u64]) -> i64 {
    first.iter().zip(second).map(|(a, b)| i64::from((a & b).count_ones())).sum()
}
