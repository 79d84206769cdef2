//! What is computed from populations' masks, which hold a bit per event.

pub mod clr;
pub mod medians;

use crate::gates::columns::WORD;
use crate::simd::lanes_of;

pub fn count(mask: &[u64]) -> usize {
    mask.iter().map(|word| word.count_ones() as usize).sum()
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
