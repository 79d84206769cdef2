//! The published binning: each marker's range in equal steps, and only the bins that hold events.

use rayon::prelude::*;

use super::CHUNK;
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;

/// The bins that hold events, in lexicographic order.
pub struct Occupied {
    /// Each bin's step along every marker, row by row.
    pub cells: Vec<u16>,
    pub bin_of_event: Vec<i32>,
}

/// Bins `events` with `steps` steps from `low` to `high`; values outside go to the end steps.
pub fn occupied(
    context: &Context,
    events: Matrix,
    (low, high): (&[f32], &[f32]),
    steps: u16,
) -> Result<Occupied> {
    let columns = events.columns();
    require(low.len() == columns && high.len() == columns, "each marker needs a range")?;
    require(steps > 0 && i32::try_from(events.len()).is_ok(), "no steps, or too many events")?;
    let mut steps_of = vec![0; events.values().len()];
    let pieces = events.par_chunks(CHUNK).zip(steps_of.par_chunks_mut(CHUNK * columns));
    pieces.try_for_each(|(events, out)| {
        let ranges = low.iter().zip(high).cycle();
        for ((out, &value), (&low, &high)) in out.iter_mut().zip(events.values()).zip(ranges) {
            let [value, low, high] = [value, low, high].map(f64::from);
            let step =
                if high > low { (value - low) / (high - low) * f64::from(steps) } else { 0.0 };
            *out = (step as u16).min(steps - 1);
        }
        context.check()
    })?;

    let cell = |event: u32| &steps_of[event as usize * columns..][..columns];
    let mut order: Vec<u32> = (0..events.len() as u32).collect();
    order.par_sort_unstable_by_key(|&event| cell(event));
    let mut found = Occupied { cells: Vec::new(), bin_of_event: vec![0; events.len()] };
    for (bin, members) in order.chunk_by(|&a, &b| cell(a) == cell(b)).enumerate() {
        found.cells.extend(cell(members[0]));
        members.iter().for_each(|&event| found.bin_of_event[event as usize] = bin as i32);
    }
    Ok(found)
}
