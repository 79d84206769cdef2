//! What is asked for when a tree is placed in one file.

use std::collections::HashSet;

use super::panel_tree::{Drawing, PanelTree};
use crate::gates::shape::Shape;
use crate::gates::tree::{Gate, Rule};

pub struct Request<'a> {
    /// The new file's parameter for each axis that it has.
    pub parameters: &'a [Option<usize>],
    /// Per node, a gate to use as it is.
    pub given: &'a [Option<Gate>],
    /// Per gated file, whether to prefer it. The others serve only gates that these lack.
    pub preferred: &'a [bool],
    /// If not, each gate is the nearest file's.
    pub moving: bool,
    /// The file is a declared negative control.
    pub is_control: bool,
}

impl Request<'_> {
    /// The parameters of the gates that may be applied to the events while the tree is placed.
    pub fn applied_parameters(&self, panel_tree: &PanelTree) -> Vec<usize> {
        let is_polygon = |drawing: &Drawing| matches!(drawing.shape, Shape::Polygon { .. });
        let mut parameters = Vec::new();
        let nodes = panel_tree.nodes.iter().zip(self.needed(panel_tree));
        for ((node, needed), given) in nodes.zip(self.given) {
            if let Some(Gate { rule: Rule::Shape(dimensions, _), .. }) = given {
                parameters.extend(dimensions.iter().map(|dimension| dimension.parameter));
            } else if needed || node.drawings.iter().any(is_polygon) {
                parameters.extend(node.axes.iter().filter_map(|&axis| *self.parameters.get(axis)?));
            }
        }
        parameters.sort_unstable();
        parameters.dedup();
        parameters
    }

    /// Per node, whether another gate rests on it.
    pub(super) fn needed(&self, panel_tree: &PanelTree) -> Vec<bool> {
        let mut needed: HashSet<usize> = panel_tree.nodes.iter().filter_map(|n| n.parent).collect();
        for gate in self.given.iter().flatten() {
            if let Rule::Boolean { operands, .. } = &gate.rule {
                needed.extend(operands.iter().map(|operand| operand.0));
            }
        }
        (0..panel_tree.nodes.len()).map(|index| needed.contains(&index)).collect()
    }
}
