//! A tree of gates applied to events, each gate to its parent's events only.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::columns::{Columns, Parameter, require_valid};
use super::mask::{WORD, every_event};
use super::shape::{Dimension, Region, Scratch, Shape};
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;

/// Events whose columns stay in the cache from gate to gate, and those in a piece of parallel work.
const TILE: usize = 16 * WORD;
const TASK: usize = 8 * TILE;

/// What a gate takes of its parent's events.
#[derive(Clone, Debug)]
pub enum Rule {
    Shape(Vec<Dimension>, Shape),
    /// Those in all of some earlier gates, or in any. True marks an operand that is complemented.
    Boolean {
        all: bool,
        operands: Vec<(usize, bool)>,
    },
    /// Those whose bits are set.
    Mask(Vec<u64>),
}

#[derive(Clone, Debug)]
pub struct Gate {
    /// An earlier gate.
    pub parent: Option<usize>,
    pub rule: Rule,
    /// If not, the gate holds the parent's events that its rule leaves.
    pub inside: bool,
}

/// A gate made ready to test events.
pub struct Compiled<'a> {
    gate: &'a Gate,
    region: Option<Region>,
}

pub fn require_ordered(gates: &[Gate], parameters: &[Parameter], events: Matrix) -> Result<()> {
    require_valid(parameters, events.columns())?;
    let valid = |(index, gate): (usize, &Gate)| {
        gate.parent.is_none_or(|parent| parent < index)
            && match &gate.rule {
                Rule::Shape(dimensions, _) => {
                    dimensions.iter().all(|dimension| dimension.parameter < parameters.len())
                }
                Rule::Boolean { operands, .. } => operands.iter().all(|&(other, _)| other < index),
                Rule::Mask(words) => words.len() == events.len().div_ceil(WORD),
            }
    };
    require(gates.iter().enumerate().all(valid), "a gate lacks what it rests on")
}

/// Fills `masks`, a row of words per gate, and tells whether every value used was a measurement.
pub fn apply(
    context: &Context,
    events: Matrix,
    parameters: &[Parameter],
    gates: &[Gate],
    masks: &mut [u64],
) -> Result<bool> {
    let words = events.len().div_ceil(WORD);
    require_ordered(gates, parameters, events)?;
    require(masks.len() == gates.len() * words, "each gate needs a row of words")?;
    let compiled: Vec<Compiled> = gates.iter().map(Compiled::new).collect::<Result<_>>()?;
    let mut pieces: Vec<Vec<&mut [u64]>> = Vec::new();
    pieces.resize_with(events.len().div_ceil(TASK), Vec::new);
    for row in masks.chunks_mut(words.max(1)) {
        pieces.iter_mut().zip(row.chunks_mut(TASK / WORD)).for_each(|(all, one)| all.push(one));
    }
    let task = |(number, (events, mut rows)): (usize, (Matrix, Vec<&mut [u64]>))| {
        context.check()?;
        let first = number * TASK / WORD;
        Ok(dispatch!(context.level, simd => {
            apply_tiles(simd, events, first, parameters, &compiled, &mut rows)
        }))
    };
    events.par_chunks(TASK).zip(pieces).enumerate().map(task).try_reduce(|| true, |a, b| Ok(a && b))
}

#[simd]
fn apply_tiles<S: Simd>(
    simd: S,
    events: Matrix,
    first_word: usize,
    parameters: &[Parameter],
    gates: &[Compiled],
    rows: &mut [&mut [u64]],
) -> bool {
    let (mut columns, mut scratch) = (Columns::new(parameters, events), Scratch::default());
    let mut masks = vec![Vec::new(); gates.len()];
    let mut measurable = true;
    for (number, tile) in events.chunks(TILE).enumerate() {
        let (start, all) = (number * TILE / WORD, every_event(tile.len()));
        columns.load(tile);
        for (index, gate) in gates.iter().enumerate() {
            let (earlier, rest) = masks.split_at_mut(index);
            let parent = gate.gate.parent.map_or(&all, |parent| &earlier[parent]);
            if let Rule::Shape(dimensions, _) = &gate.gate.rule {
                for dimension in dimensions {
                    columns.compute(simd, dimension.parameter);
                }
            }
            let within = Within { parent, earlier, first_word: first_word + start };
            gate.select(simd, &columns, within, &mut rest[0], &mut scratch);
            rows[index][start..][..all.len()].copy_from_slice(&rest[0]);
        }
        measurable &= columns.are_measurable(simd);
    }
    measurable
}

/// The masks that a gate rests on, for events that begin at `first_word` of their sample.
#[derive(Clone, Copy)]
pub struct Within<'a> {
    pub parent: &'a [u64],
    pub earlier: &'a [Vec<u64>],
    pub first_word: usize,
}

impl<'a> Compiled<'a> {
    pub fn new(gate: &'a Gate) -> Result<Self> {
        let region = match &gate.rule {
            Rule::Shape(dimensions, shape) => Some(Region::new(dimensions, shape)?),
            _ => None,
        };
        Ok(Self { gate, region })
    }

    /// Makes `mask` that of this gate. Its parameters must have been computed in `columns`.
    #[inline(always)]
    pub fn select<S: Simd>(
        &self,
        simd: S,
        columns: &Columns,
        Within { parent, earlier, first_word }: Within,
        mask: &mut Vec<u64>,
        scratch: &mut Scratch,
    ) {
        mask.clear();
        mask.extend_from_slice(parent);
        match (&self.gate.rule, &self.region) {
            (Rule::Boolean { all, operands }, _) => {
                for (index, word) in mask.iter_mut().enumerate() {
                    let bits = operands.iter().map(|&(gate, complemented)| {
                        if complemented { !earlier[gate][index] } else { earlier[gate][index] }
                    });
                    *word &=
                        if *all { bits.fold(!0, |a, b| a & b) } else { bits.fold(0, |a, b| a | b) };
                }
            }
            (Rule::Mask(words), _) => {
                mask.iter_mut().zip(&words[first_word..]).for_each(|(word, bits)| *word &= bits);
            }
            (_, Some(region)) => region.select(simd, columns, mask, scratch),
            (_, None) => {}
        }
        if !self.gate.inside {
            mask.iter_mut().zip(parent).for_each(|(word, parent)| *word ^= parent);
        }
    }
}
