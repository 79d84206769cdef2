//! The majority vote. A member calls the events that pass both its prefilter and its SVM.
//!
//! The SVMs are cheap, so they go first. A member's prefilter is then worked out only as far as
//! some event's outcome still depends on it.

use fearless_simd::{dispatch, f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::cells::{Cell, Cells};
use super::kde::Kde;
use super::prefilter::Bracket;
use crate::context::Context;
use crate::error::{Result, require};
use crate::simd::{LANES, lanes_of};

/// One training sample's rare events and linear SVM.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub rare: Kde<'a>,
    pub coefficients: &'a [f64],
    pub intercept: f64,
}

/// An event that more than half of the members call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub row: u32,
    /// The members whose SVM accepts it, whether or not their prefilter keeps it.
    pub accepted: u32,
}

/// The calls in row order. A tied vote is no call.
pub fn vote(
    context: &Context,
    cells: &Cells,
    members: &[Member],
    keep: usize,
) -> Result<Vec<Call>> {
    let fits = |member: &Member| member.coefficients.len() == cells.events.columns();
    require(members.iter().all(fits), "the numbers of markers differ")?;
    let majority = members.len() as u32 / 2 + 1;
    let found = cells.cells.par_iter().map(|cell| {
        context.check()?;
        Ok(dispatch!(context.level, simd => candidates(simd, cell, members, majority)))
    });
    let mut ballots: Vec<Ballot> =
        found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    if cells.events.len() > keep {
        Count { context, cells, members, keep, majority }.apply_prefilters(&mut ballots)?;
    }
    let won = ballots.iter().filter(|ballot| ballot.possible >= majority);
    let mut calls: Vec<Call> = won.map(|ballot| ballot.call).collect();
    calls.sort_unstable();
    Ok(calls)
}

/// The state of the vote on an event that most SVMs accept.
struct Ballot {
    call: Call,
    block: usize,
    lane: usize,
    /// Per member, whether its SVM accepts the event.
    supporters: Vec<bool>,
    /// The votes that it has for sure, and those that it may still reach.
    certain: u32,
    possible: u32,
}

#[simd]
fn candidates<S: Simd>(simd: S, cell: &Cell, members: &[Member], majority: u32) -> Vec<Ballot> {
    // The members that accept some corner of the cell's box, with their decision at its centre.
    let (mut active, mut coefficients) = (Vec::new(), Vec::new());
    for (index, member) in members.iter().enumerate() {
        let (mut best, mut central) = (member.intercept, member.intercept);
        for (j, &weight) in member.coefficients.iter().enumerate() {
            best += weight * f64::from(if weight > 0.0 { cell.high[j] } else { cell.low[j] });
            central += weight * f64::from(cell.centre[j]);
        }
        if best > 0.0 {
            active.push((index, central as f32));
            coefficients.extend(member.coefficients.iter().map(|&weight| weight as f32));
        }
    }
    let mut ballots = Vec::new();
    let Some(spare) = active.len().checked_sub(majority as usize) else { return ballots };
    let (columns, mut masks) = (cell.centre.len(), vec![0; members.len()]);
    'blocks: for (block, offsets) in cell.offsets.chunks_exact(columns).enumerate() {
        let (mut votes, mut refusals) = (u32x16::splat(simd, 0), 0);
        for (&(index, central), weights) in active.iter().zip(coefficients.chunks_exact(columns)) {
            let mut decision = f32x16::splat(simd, central);
            for (offset, &weight) in offsets.iter().zip(weights) {
                decision = offset.load(simd).mul_add(weight, decision);
            }
            let accepted = decision.simd_gt(0.0);
            masks[index] = accepted.to_bitmask();
            votes = accepted.select(votes + 1, votes);
            refusals += usize::from(masks[index] == 0);
            if refusals > spare {
                continue 'blocks;
            }
        }
        for lane in lanes_of(votes.simd_ge(majority).to_bitmask() & u64::from(cell.occupied(block)))
        {
            ballots.push(Ballot {
                call: Call { row: cell.rows[block * LANES + lane], accepted: votes[lane] },
                block: cell.first_block + block,
                lane,
                supporters: masks.iter().map(|mask| mask >> lane & 1 == 1).collect(),
                certain: 0,
                possible: votes[lane],
            });
        }
    }
    ballots
}

struct Count<'a> {
    context: &'a Context,
    cells: &'a Cells<'a>,
    members: &'a [Member<'a>],
    keep: usize,
    majority: u32,
}

/// What a member's prefilter does with the ballots that were put to it, by their index.
#[derive(Default)]
struct Answers {
    settled: Vec<(usize, bool)>,
    /// The log densities of those that are too near its threshold for the bracket to tell.
    close: Vec<(usize, f32)>,
}

impl Count<'_> {
    /// Leaves no ballot open. Each answer is exact, so the size of a batch changes no outcome.
    fn apply_prefilters(&self, ballots: &mut [Ballot]) -> Result<()> {
        let mut cheapest_first: Vec<usize> = (0..self.members.len()).collect();
        cheapest_first.sort_by_key(|&index| self.members[index].rare.points.len());
        let batch = rayon::current_num_threads();
        let mut postponed = Vec::new();
        for indices in cheapest_first.chunks(batch) {
            let asked = indices.par_iter().map(|&index| self.ask(index, ballots));
            for (&index, answer) in indices.iter().zip(asked.collect::<Result<Vec<_>>>()?) {
                if let Some((bracket, Answers { settled, close })) = answer {
                    record(ballots, settled);
                    postponed.push((&self.members[index].rare, bracket, close));
                }
            }
        }
        for members in postponed.chunks(batch) {
            let needed = members
                .par_iter()
                .filter(|(_, _, close)| close.iter().any(|&(k, _)| self.is_open(&ballots[k])));
            let settled = needed.map(|(rare, bracket, close)| {
                let (threshold, _) = bracket.settle(self.context, self.cells, rare, self.keep)?;
                Ok(close.iter().map(move |&(k, log)| (k, log >= threshold)))
            });
            let settled = settled.collect::<Result<Vec<_>>>()?;
            record(ballots, settled.into_iter().flatten());
        }
        Ok(())
    }

    fn is_open(&self, ballot: &Ballot) -> bool {
        ballot.certain < self.majority && self.majority <= ballot.possible
    }

    /// Puts to one member the open ballots that its SVM accepts, if there are any.
    fn ask(&self, index: usize, ballots: &[Ballot]) -> Result<Option<(Bracket, Answers)>> {
        let concerns = |ballot: &Ballot| self.is_open(ballot) && ballot.supporters[index];
        if !ballots.iter().any(concerns) {
            return Ok(None);
        }
        let rare = &self.members[index].rare;
        let bracket = Bracket::new(self.context, self.cells, rare, self.keep)?;
        let (mut answers, mut unsure) = (Answers::default(), Vec::new());
        for (k, ballot) in ballots.iter().enumerate().filter(|(_, ballot)| concerns(ballot)) {
            let is_in = |masks: &[u16]| masks[ballot.block] >> ballot.lane & 1 == 1;
            if is_in(&bracket.open) {
                unsure.push(k);
            } else {
                answers.settled.push((k, is_in(&bracket.kept)));
            }
        }
        let rows: Vec<u32> = unsure.iter().map(|&k| ballots[k].call.row).collect();
        let logs = rare.log_sums(self.context, self.cells.events, &rows)?;
        for (k, log) in unsure.into_iter().zip(logs) {
            if (bracket.floor..=bracket.ceiling).contains(&log) {
                answers.close.push((k, log));
            } else {
                answers.settled.push((k, log > bracket.ceiling));
            }
        }
        Ok(Some((bracket, answers)))
    }
}

fn record(ballots: &mut [Ballot], answers: impl IntoIterator<Item = (usize, bool)>) {
    for (k, kept) in answers {
        ballots[k].certain += u32::from(kept);
        ballots[k].possible -= u32::from(!kept);
    }
}
