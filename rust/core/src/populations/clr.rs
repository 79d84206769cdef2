//! Masks as the text of a CLR file: a line per event, with a 0 or a 1 for each population.

use std::array;
use std::io::{self, Write};

use crate::context::Context;
use crate::error::{Result, require};
use crate::gates::mask::WORD;

/// The text of eight populations is copied at once, so a line may run over by this many bytes.
const SLACK: usize = 16;
/// So much text is written while it is still in the cache.
const BLOCK_BYTES: usize = 1 << 18;

/// Writes a line for each of so many `events`. The inner error is the file's.
pub fn write(
    context: &Context,
    masks: &[&[u64]],
    events: usize,
    mut file: impl Write,
) -> Result<io::Result<()>> {
    let whole = !masks.is_empty() && masks.iter().all(|mask| mask.len() * WORD >= events);
    require(whole, "a mask is shorter than its file")?;
    let length = line_length(masks);
    let step = WORD * (BLOCK_BYTES / (WORD * length)).max(16);
    let mut text = vec![0; step.min(events) * length + SLACK];
    for start in (0..events).step_by(step) {
        context.check()?;
        let lines = step.min(events - start);
        fill(masks, start / WORD, lines, &mut text);
        if let Err(error) = file.write_all(&text[..lines * length]) {
            return Ok(Err(error));
        }
    }
    Ok(Ok(()))
}

/// A digit and a comma per population, with two bytes that end the line for the last comma.
fn line_length(masks: &[&[u64]]) -> usize {
    2 * masks.len() + 1
}

/// Puts so many `lines` into `text`, for the events from `first_word` on.
fn fill(masks: &[&[u64]], first_word: usize, lines: usize, text: &mut [u8]) {
    let length = line_length(masks);
    let bits_as_bytes: [u64; 256] =
        array::from_fn(|bits| u64::from_le_bytes(array::from_fn(|i| (bits >> i & 1) as u8)));
    let cells: [[u8; SLACK]; 256] = array::from_fn(|bits| {
        array::from_fn(|i| if i % 2 == 0 { b'0' + (bits >> (i / 2) & 1) as u8 } else { b',' })
    });
    // Per eight populations, a byte for each of a word's events.
    let mut groups = vec![[0u8; WORD]; masks.len().div_ceil(8)];
    for (word, first_line) in (first_word..).zip((0..lines).step_by(WORD)) {
        for (group, masks) in groups.iter_mut().zip(masks.chunks(8)) {
            let mut eights = [0u64; 8];
            for (population, mask) in masks.iter().enumerate() {
                for (eight, bits) in eights.iter_mut().zip(mask[word].to_le_bytes()) {
                    *eight |= bits_as_bytes[usize::from(bits)] << population;
                }
            }
            group.copy_from_slice(eights.map(u64::to_le_bytes).as_flattened());
        }
        for event in 0..WORD.min(lines - first_line) {
            let line = &mut text[(first_line + event) * length..];
            for (number, group) in groups.iter().enumerate() {
                line[number * SLACK..][..SLACK].copy_from_slice(&cells[usize::from(group[event])]);
            }
            line[length - 2..length].copy_from_slice(b"\r\n");
        }
    }
}
