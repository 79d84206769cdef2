//! Exact medians of every feature in every population, with no copy of the events.
//!
//! As in Floyd and Rivest's selection, a sample of a population brackets each median. One pass
//! over the file then counts the values below each bracket, and keeps the few within it.

use fearless_simd::{dispatch, f32x8, i32x8, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::context::Context;
use crate::error::{Result, require};
use crate::gates::bins::{from_sort_key, sort_key};
use crate::gates::mask::{WORD, count, members_at};
use crate::matrix::Matrix;
use crate::prepare::{LARGEST, Recipe, prepare};
use crate::simd::lanes_of;

/// Half a bracket, in standard errors of the sample's median. One that misses is made again, wider.
const FIRST_MARGIN: f64 = 3.5;
/// A population up to this size is its own sample.
const SMALL: usize = 1024;
/// The values that are prepared at once, and that one pass may always keep.
const TILE_VALUES: usize = 1 << 15;
const LEAST_ROOM: usize = 1 << 20;
/// The features that are compared at once. Sixteen would leave more lanes idle in most panels.
const LANES: usize = 8;
const UNUSABLE: &str = "a population holds values that are no measurements";

/// A row of medians per mask; NaN for an empty one.
pub fn medians(
    context: &Context,
    events: Matrix,
    recipe: Recipe,
    masks: &[&[u64]],
) -> Result<Vec<f64>> {
    let (words, spare) = (events.len().div_ceil(WORD), events.len() % WORD);
    let fits = |mask: &&[u64]| mask.len() == words && (spare == 0 || mask[words - 1] >> spare == 0);
    require(masks.iter().all(fits), "a mask needs a bit per event")?;
    let (file, features) = (File { context, events, recipe }, recipe.gains.len());
    let counts: Vec<usize> = masks.iter().map(|mask| count(mask)).collect();
    let mut found = vec![f64::NAN; masks.len() * features];
    let mut pending: Vec<usize> = (0..masks.len()).filter(|&p| counts[p] > 0).collect();
    let mut margin = FIRST_MARGIN;
    // The masks and the values kept share a quarter of the file's size; a word is two values.
    let room = (events.values().len() / 4).saturating_sub(2 * words * masks.len()).max(LEAST_ROOM);
    while !pending.is_empty() {
        let mut missed = Vec::new();
        let kept = |&p: &usize| kept_values(counts[p], margin) * features;
        for batch in batches(&pending, kept, room) {
            let bracket = |&p: &usize| file.bracket(masks[p], counts[p], margin);
            let brackets: Vec<Bracket> = batch.par_iter().map(bracket).collect::<Result<_>>()?;
            let tallies = file.tally(&brackets)?;
            let rows = brackets.par_iter().zip(tallies).map(|(bracket, own)| bracket.medians(own));
            for (&p, row) in batch.iter().zip(rows.collect::<Vec<_>>()) {
                match row {
                    Some(row) => found[p * features..][..features].copy_from_slice(&row),
                    None => missed.push(p),
                }
            }
        }
        (pending, margin) = (missed, 3.0 * margin);
    }
    Ok(found)
}

/// The size that balances the work on the sample against that on the values kept.
fn sample_size(members: usize) -> usize {
    if members <= SMALL { members } else { (members as f64).powf(2.0 / 3.0) as usize }
}

fn kept_values(members: usize, margin: f64) -> usize {
    (members as f64 * (margin / (sample_size(members) as f64).sqrt()).min(1.0)) as usize
}

/// Runs of `items` whose sizes stay within `room`, unless one alone is larger.
fn batches<T>(items: &[T], size: impl Fn(&T) -> usize, room: usize) -> Vec<&[T]> {
    let (mut runs, mut start, mut used) = (Vec::new(), 0, 0);
    for (index, item) in items.iter().enumerate() {
        if used + size(item) > room && index > start {
            runs.push(&items[start..index]);
            (start, used) = (index, 0);
        }
        used += size(item);
    }
    runs.push(&items[start..]);
    runs
}

/// Per feature, two values that very likely hold a population's middle values between them.
struct Bracket<'a> {
    mask: &'a [u64],
    members: usize,
    features: usize,
    /// Both are padded to whole vectors with NaN, which no value lies beside.
    low: Vec<f32>,
    high: Vec<f32>,
}

/// One feature of a population's members, against its bracket.
#[derive(Default)]
struct Tally {
    below_low: usize,
    up_to_low: usize,
    up_to_high: usize,
    /// Ties with the ends are only counted, since half of a mass cytometer's values may be zero.
    /// The others are kept as sort keys, among which selection is quicker.
    between: Vec<u32>,
}

impl Bracket<'_> {
    /// The sample was the whole population, so the ends are the middle values themselves.
    fn is_exact(&self) -> bool {
        self.members <= SMALL
    }

    /// None if a bracket missed.
    fn medians(&self, mut tallies: Vec<Tally>) -> Option<Vec<f64>> {
        let median = |k: usize| {
            let [low, high] = [self.low[k], self.high[k]];
            if self.is_exact() {
                return Some(f64::midpoint(low.into(), high.into()));
            }
            let Tally { below_low, up_to_low, up_to_high, between } = &mut tallies[k];
            let [lower, upper] = [(self.members - 1) / 2, self.members / 2];
            if lower < *below_low || upper >= *up_to_high {
                return None;
            }
            let kept = *up_to_low..*up_to_low + between.len();
            let (first, last) = (lower.max(kept.start), (upper + 1).min(kept.end));
            let found = if first < last {
                at_ranks(between, first - kept.start, last - 1 - kept.start)
            } else {
                (low, high)
            };
            let [lower, upper] = [(lower, found.0), (upper, found.1)].map(|(rank, value)| {
                if rank < kept.start {
                    low
                } else if rank < kept.end {
                    value
                } else {
                    high
                }
            });
            Some(f64::midpoint(lower.into(), upper.into()))
        };
        (0..self.features).map(median).collect()
    }
}

/// The values that would stand at `first` and at `last`, if their `keys` were sorted.
fn at_ranks(keys: &mut [u32], first: usize, last: usize) -> (f32, f32) {
    let (below, &mut high, _) = keys.select_nth_unstable(last);
    let low = match last - first {
        0 => high,
        1 => below.iter().fold(0, |most, &key| most.max(key)),
        _ => *below.select_nth_unstable(first).1,
    };
    (from_sort_key(low), from_sort_key(high))
}

struct File<'a> {
    context: &'a Context,
    events: Matrix<'a>,
    recipe: Recipe<'a>,
}

impl File<'_> {
    fn bracket<'m>(&self, mask: &'m [u64], members: usize, margin: f64) -> Result<Bracket<'m>> {
        let (size, features) = (sample_size(members), self.recipe.gains.len());
        let rows = members_at(mask, (0..size).map(|i| i * members / size));
        let mut stored = Vec::with_capacity(size * self.events.columns());
        rows.iter().for_each(|&row| stored.extend_from_slice(self.events.row(row)));
        let mut sample = vec![0.0; size * features];
        let stored = Matrix::new(&stored, self.events.columns())?;
        require(prepare(self.context, stored, self.recipe, &mut sample)?, UNUSABLE)?;
        let reach =
            if size == members { 0 } else { (margin * (size as f64).sqrt() / 2.0) as usize };
        let mut column = Vec::with_capacity(size);
        let ends = |k: usize| {
            if reach >= size / 2 && reach > 0 {
                return (-LARGEST, LARGEST);
            }
            column.clear();
            column.extend(sample.chunks_exact(features).map(|row| sort_key(row[k])));
            at_ranks(&mut column, (size - 1) / 2 - reach, size / 2 + reach)
        };
        let (mut low, mut high): (Vec<f32>, Vec<f32>) = (0..features).map(ends).unzip();
        for ends in [&mut low, &mut high] {
            ends.resize(features.next_multiple_of(LANES), f32::NAN);
        }
        Ok(Bracket { mask, members, features, low, high })
    }

    /// Per bracket and feature. Neither counts nor medians depend on how threads share the rows.
    fn tally(&self, brackets: &[Bracket]) -> Result<Vec<Vec<Tally>>> {
        let share = self.events.len().div_ceil(rayon::current_num_threads()).next_multiple_of(WORD);
        let task = |(number, events): (usize, Matrix)| {
            self.tally_rows(events, number * share / WORD, brackets)
        };
        let add = |mut all: Vec<Vec<Tally>>, part: Vec<Vec<Tally>>| {
            for (sum, own) in all.iter_mut().flatten().zip(part.into_iter().flatten()) {
                sum.below_low += own.below_low;
                sum.up_to_low += own.up_to_low;
                sum.up_to_high += own.up_to_high;
                sum.between.extend(own.between);
            }
            Ok(all)
        };
        let parts = self.events.par_chunks(share).enumerate().map(task);
        parts.try_reduce_with(add).unwrap_or(Ok(Vec::new()))
    }

    fn tally_rows(
        &self,
        events: Matrix,
        first_word: usize,
        brackets: &[Bracket],
    ) -> Result<Vec<Vec<Tally>>> {
        let features = self.recipe.gains.len();
        let empty = |bracket: &Bracket| {
            let expected =
                kept_values(bracket.members, FIRST_MARGIN) * events.len() / self.events.len();
            let room = if bracket.is_exact() { 0 } else { expected + expected / 4 };
            (0..features)
                .map(|_| Tally { between: Vec::with_capacity(room), ..Tally::default() })
                .collect()
        };
        let mut tallies: Vec<Vec<Tally>> = brackets.iter().map(empty).collect();
        if brackets.iter().all(Bracket::is_exact) {
            return Ok(tallies);
        }
        let height = (TILE_VALUES / features).max(1).next_multiple_of(WORD);
        // Whole vectors are loaded, so the last row may run over by one.
        let (mut values, mut starts) = (vec![0.0; height * features + LANES], Vec::new());
        for (number, tile) in events.chunks(height).enumerate() {
            let prepared = &mut values[..tile.len() * features];
            let all_usable = prepare(self.context, tile, self.recipe, prepared)?;
            for (bracket, own) in brackets.iter().zip(&mut tallies).filter(|b| !b.0.is_exact()) {
                let words = &bracket.mask[first_word + number * height / WORD..];
                starts.clear();
                for (index, &word) in words[..tile.len().div_ceil(WORD)].iter().enumerate() {
                    starts.extend(lanes_of(word).map(|bit| (index * WORD + bit) * features));
                }
                let usable =
                    |&at: &usize| values[at..][..features].iter().all(|v| v.abs() < LARGEST);
                require(all_usable || starts.iter().all(usable), UNUSABLE)?;
                dispatch!(self.context.level, simd => compare(simd, &values, &starts, bracket, own));
            }
        }
        Ok(tallies)
    }
}

/// Adds the rows of `values` that begin at `starts`, eight features at a time.
#[simd]
fn compare<S: Simd>(
    simd: S,
    values: &[f32],
    starts: &[usize],
    bracket: &Bracket,
    tallies: &mut [Tally],
) {
    for (group, tallies) in tallies.chunks_mut(LANES).enumerate() {
        let [low, high] = [&bracket.low, &bracket.high].map(|ends| &ends[group * LANES..][..LANES]);
        let (low, high) = (f32x8::from_slice(simd, low), f32x8::from_slice(simd, high));
        let values = &values[group * LANES..];
        let [zero, one] = [0, 1].map(|value| i32x8::splat(simd, value));
        let [mut below_low, mut up_to_low, mut up_to_high] = [zero; 3];
        // Eight rows share one loop over the values kept, whose end is hard to predict.
        for starts in starts.chunks(WORD / LANES) {
            let mut between = 0;
            for (row, &start) in starts.iter().enumerate() {
                let x = f32x8::from_slice(simd, &values[start..][..LANES]);
                let at_most_low = x.simd_le(low);
                below_low += x.simd_lt(low).select(one, zero);
                up_to_low += at_most_low.select(one, zero);
                up_to_high += x.simd_le(high).select(one, zero);
                between |= (!at_most_low & x.simd_lt(high)).to_bitmask() << (row * LANES);
            }
            for bit in lanes_of(between) {
                let value = values[starts[bit / LANES] + bit % LANES];
                tallies[bit % LANES].between.push(sort_key(value));
            }
        }
        for (lane, tally) in tallies.iter_mut().enumerate() {
            tally.below_low += below_low[lane] as usize;
            tally.up_to_low += up_to_low[lane] as usize;
            tally.up_to_high += up_to_high[lane] as usize;
        }
    }
}
