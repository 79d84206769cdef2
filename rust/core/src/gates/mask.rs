//! Masks, which hold a bit per event.

use crate::simd::lanes_of;

/// Events per word of a mask.
pub const WORD: usize = 64;

/// The mask of all of so many events.
pub fn every_event(events: usize) -> Vec<u64> {
    let word = |start: usize| u64::MAX >> (WORD - (events - start).min(WORD));
    (0..events).step_by(WORD).map(word).collect()
}

pub fn count(mask: &[u64]) -> usize {
    mask.iter().map(|word| word.count_ones() as usize).sum()
}

/// The rows whose bits are set.
#[inline(always)]
pub fn rows_of(mask: &[u64], rows: &mut Vec<u32>) {
    rows.clear();
    for (index, &word) in mask.iter().enumerate() {
        rows.extend(lanes_of(word).map(|lane| (index * WORD + lane) as u32));
    }
}

/// The rows of the members with these rising `ranks`, as far as there are members.
pub fn members_at(mask: &[u64], ranks: impl Iterator<Item = usize>) -> Vec<usize> {
    let (mut index, mut before) = (0, 0);
    let row_of = |rank: usize| loop {
        let word = *mask.get(index)?;
        let here = word.count_ones() as usize;
        if rank < before + here {
            return lanes_of(word).nth(rank - before).map(|bit| index * WORD + bit);
        }
        (index, before) = (index + 1, before + here);
    };
    ranks.map_while(row_of).collect()
}
