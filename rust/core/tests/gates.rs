//! Trees of gates against one event at a time in double precision, at every vector width.

use std::sync::Arc;

use cytosift_core::context::Context;
use cytosift_core::gates::columns::Parameter;
use cytosift_core::gates::shape::{Dimension, Shape};
use cytosift_core::gates::transform::Transform;
use cytosift_core::gates::tree::{Gate, Rule, apply};
use cytosift_core::matrix::Matrix;

/// More than one piece of parallel work, and no whole number of words.
const EVENTS: usize = 8_192 + 1_111;
const CHANNELS: [Parameter; 2] = [Parameter::Channel(0, 1.0), Parameter::Channel(1, 1.0)];
const UNLIMITED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
const ON_AXIS: [f64; 2] = [1e-6, 1.0 - 1e-6];
/// Concave, and past two ends of the plot.
const CORNERS: [[f64; 2]; 6] =
    [[-0.07, 0.21], [0.52, 0.13], [0.41, 0.47], [0.93, 0.33], [0.77, 1.08], [0.18, 0.69]];

fn transforms() -> Vec<Arc<Transform>> {
    let kinds: [(&str, &[f64]); 6] = [
        ("linear", &[-50.0, 1_000.0]),
        ("log", &[3.0, 5.0]),
        ("biex", &[262_144.0, 4.42, 0.0, -100.0]),
        ("arcsinh", &[1e4, 3.0, 1.0]),
        ("logicle", &[262_144.0, 0.7, 4.5, 0.0]),
        ("hyperlog", &[1e4, 1.0, 4.5, 0.5]),
    ];
    kinds.iter().map(|(kind, given)| Arc::new(Transform::new(kind, given).unwrap())).collect()
}

/// Spread evenly over the plot and a little beyond it.
fn events(transform: &Transform) -> Vec<f32> {
    let position = |i: usize| ((i / 2) as f64 * [0.754_877_666, 0.569_840_291][i % 2]).fract();
    (0..2 * EVENTS).map(|i| transform.inverse(1.3 * position(i) - 0.15) as f32).collect()
}

fn drawn(transform: &Arc<Transform>, limits: [f64; 2], shape: Shape) -> Gate {
    let axis = |parameter| Dimension { parameter, transform: transform.clone(), limits };
    Gate { parent: None, rule: Rule::Shape(vec![axis(0), axis(1)], shape), inside: true }
}

/// Each gate's mask, which must be the same at every vector width.
fn masks(values: &[f32], parameters: &[Parameter], gates: &[Gate]) -> Vec<Vec<bool>> {
    let events = Matrix::new(values, 2).unwrap();
    let words = events.len().div_ceil(64);
    let at_level = |context: &Context| {
        let mut out = vec![u64::MAX; gates.len() * words];
        assert!(apply(context, events, parameters, gates, &mut out).unwrap());
        out
    };
    let found: Vec<Vec<u64>> = Context::every_level().iter().map(at_level).collect();
    assert!(found.iter().all(|other| other == &found[0]));
    let unpacked = |row: &[u64]| {
        let mut bits: Vec<bool> =
            (0..words * 64).map(|i| row[i / 64] >> (i % 64) & 1 == 1).collect();
        assert!(!bits.split_off(events.len()).contains(&true));
        bits
    };
    found[0].chunks(words).map(unpacked).collect()
}

fn assert_holds(values: &[f32], mask: &[bool], oracle: impl Fn([f64; 2]) -> bool) {
    assert!(mask.contains(&true) && mask.contains(&false));
    for (event, &held) in values.chunks(2).zip(mask) {
        assert_eq!(held, oracle([event[0].into(), event[1].into()]), "{event:?}");
    }
}

/// By the angle that the outline sweeps around the point; the outline itself is inside.
fn in_polygon(corners: &[[f64; 2]], [x, y]: [f64; 2]) -> bool {
    let mut angle = 0.0;
    for (i, to) in corners.iter().enumerate() {
        let from = corners[(i + corners.len() - 1) % corners.len()];
        let ([a, b], [c, d]) = ([from[0] - x, from[1] - y], [to[0] - x, to[1] - y]);
        let (cross, dot) = (a * d - b * c, a * c + b * d);
        if cross == 0.0 && dot <= 0.0 {
            return true;
        }
        angle += cross.atan2(dot);
    }
    angle.abs() > 3.0
}

#[test]
fn every_shape_on_every_axis() {
    for (transform, limits) in transforms().iter().flat_map(|t| [(t, UNLIMITED), (t, ON_AXIS)]) {
        let values = events(transform);
        let value = |position: f64| transform.inverse(position);
        let placed =
            |event: [f64; 2]| event.map(|v| transform.forward(v).clamp(limits[0], limits[1]));
        let shapes = [
            Shape::Rectangle(vec![[-0.05, 0.4].map(value), [0.3, 1.05].map(value)]),
            Shape::Polygon { vertices: CORNERS.map(|c| c.map(value)).into(), resolution: 0 },
            Shape::Ellipse {
                centre: vec![value(0.9), value(0.4)],
                precision: vec![30.0, -12.0, -12.0, 20.0],
            },
            Shape::CurlyQuadrant { centre: [0.3, 0.4].map(value), above: [true, false] },
        ];
        let found = masks(&values, &CHANNELS, &shapes.map(|shape| drawn(transform, limits, shape)));
        assert_holds(&values, &found[0], |event| {
            let [x, y] = placed(event);
            (-0.05..0.4).contains(&x) && (0.3..1.05).contains(&y)
        });
        assert_holds(&values, &found[1], |event| in_polygon(&CORNERS, placed(event)));
        assert_holds(&values, &found[2], |event| {
            let [x, y] = [placed(event)[0] - 0.9, placed(event)[1] - 0.4];
            30.0 * x * x - 24.0 * x * y + 20.0 * y * y <= 1.0
        });
        assert_holds(&values, &found[3], |event| {
            let [x, y] = [256.0 * (placed(event)[0] - 0.3), 256.0 * (placed(event)[1] - 0.4)];
            x >= 0.012 * y.max(0.0).powf(1.5) && y < 0.012 * x.max(0.0).powf(1.5)
        });
    }
}

#[test]
fn polygons_on_flowjos_grid() {
    for (kind, transform) in transforms()[..3].iter().enumerate() {
        for resolution in [16, 256, 1024] {
            let (values, last) = (events(transform), f64::from(resolution));
            let channel = |value: f64, is_event: bool| match transform.forward(value) * last {
                biex if kind == 2 => biex.floor().clamp(0.0, last),
                other if is_event => (other + 0.5).floor().clamp(0.0, last - 1.0),
                other => (other + 0.5).floor(),
            };
            let vertices = CORNERS.map(|corner| corner.map(|position| transform.inverse(position)));
            let corners = vertices.map(|vertex| vertex.map(|value| channel(value, false)));
            let gate =
                drawn(transform, ON_AXIS, Shape::Polygon { vertices: vertices.into(), resolution });
            assert_holds(&values, &masks(&values, &CHANNELS, &[gate])[0], |event| {
                in_polygon(&corners, event.map(|value| channel(value, true)))
            });
        }
    }
}

#[test]
fn parents_booleans_masks_and_derived_parameters() {
    let values: Vec<f32> = (0..2 * EVENTS).map(|i| (i * i % 101) as f32).collect();
    let parameters = [
        Parameter::Channel(0, 0.5),
        Parameter::Sum(vec![(0, 1.0), (1, -0.25)]),
        Parameter::Ratio([0, 1], [2.0, 1.0, -100.0]),
    ];
    let transform = transforms().remove(0);
    let range = |parameter, bounds| {
        let axis = Dimension { parameter, transform: transform.clone(), limits: UNLIMITED };
        Rule::Shape(vec![axis], Shape::Rectangle(vec![bounds]))
    };
    let gate = |parent, rule, inside| Gate { parent, rule, inside };
    let gates = [
        gate(None, range(0, [10.0, 40.0]), true),
        gate(Some(0), range(1, [30.0, 50.0]), false),
        gate(None, range(2, [0.3001, f64::INFINITY]), true),
        gate(None, Rule::Boolean { all: false, operands: vec![(1, false), (2, true)] }, true),
        gate(Some(2), Rule::Boolean { all: true, operands: vec![(0, false), (1, true)] }, false),
        gate(
            Some(0),
            Rule::Mask((0..EVENTS.div_ceil(64)).map(|word| 1 << (word % 7)).collect()),
            true,
        ),
    ];
    let found = masks(&values, &parameters, &gates);
    for (i, event) in values.chunks(2).enumerate() {
        let (half, sum) = (0.5 * event[0], event[0] - 0.25 * event[1]);
        let first = (10.0..40.0).contains(&half);
        let second = first && !(30.0..50.0).contains(&sum);
        let third = 2.0 * (half - 1.0) / (sum + 100.0) >= 0.3001;
        let listed = first && i % 64 == i / 64 % 7;
        let expected =
            [first, second, third, second || !third, third && (second || !first), listed];
        assert_eq!(found.iter().map(|mask| mask[i]).collect::<Vec<_>>(), expected, "{event:?}");
    }
}

#[test]
fn what_cannot_be_applied_is_refused_and_a_missing_value_is_noticed() {
    let transform = transforms().remove(0);
    let valid = drawn(&transform, UNLIMITED, Shape::Rectangle(vec![UNLIMITED; 2]));
    let run = |values: &[f32], gate: Gate| {
        apply(&Context::default(), Matrix::new(values, 2).unwrap(), &CHANNELS, &[gate], &mut [0])
    };
    assert!(!run(&[1.0, f32::NAN], valid.clone()).unwrap());
    for gate in [
        Gate { parent: Some(0), ..valid.clone() },
        Gate { rule: Rule::Mask(vec![]), ..valid },
        drawn(&transform, UNLIMITED, Shape::Polygon { vertices: vec![[0.0; 2]; 2], resolution: 0 }),
        drawn(&transform, UNLIMITED, Shape::Ellipse { centre: vec![0.0; 2], precision: vec![1.0] }),
    ] {
        assert!(run(&[1.0, 2.0], gate).is_err());
    }
}
