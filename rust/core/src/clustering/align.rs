//! Applies the warps that align a sample with its cohort.

use rayon::prelude::*;

use super::CHUNK;
use crate::context::Context;
use crate::error::{Result, require};

/// Moves each value by its marker's `moves`, which lie evenly spaced from `low` to `high`.
pub fn warp(
    context: &Context,
    values: &mut [f32],
    (low, high): (&[f32], &[f32]),
    moves: &[f32],
) -> Result<()> {
    let columns = low.len();
    let knots = moves.len().checked_div(columns).unwrap_or(0);
    let fits = high.len() == columns && moves.len() == knots * columns;
    require(knots > 1 && fits && values.len().is_multiple_of(columns), "a warp is invalid")?;
    values.par_chunks_mut(CHUNK / 8 * columns).try_for_each(|values| {
        for (j, moves) in moves.chunks_exact(knots).enumerate() {
            if moves.iter().all(|&by| by == 0.0) {
                continue;
            }
            let (start, last) = (low[j], (knots - 1) as f32);
            let per_unit = last / (high[j] - start);
            for value in values[j..].iter_mut().step_by(columns) {
                let at = ((*value - start) * per_unit).clamp(0.0, last);
                let knot = (at as u32).min(knots as u32 - 2);
                let (left, right) = (moves[knot as usize], moves[knot as usize + 1]);
                *value += left + (at - knot as f32) * (right - left);
            }
        }
        context.check()
    })
}
