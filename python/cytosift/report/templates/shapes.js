// Moving a gate. A moved gate lies on the plot's grid, so its count here is the count of the next run.

// Polygons have their vertices in the middle of channels, and other gates their sides between channels.
function onGrid(plot, gate) {
  const { kind, points } = gate, last = plot.axes.map((axis) => study.scales[axis.scale].last);
  if (kind === "polygon" || kind === "ellipse") {
    const vertices = points.filter((_, k) => kind === "polygon" || k % 6 === 0);
    return { kind: "polygon", points: vertices.map((point) => point.map((at, k) => clamp(Math.floor(at), 0, last[k]) + 0.5)) };
  }
  if (kind === "quadrant") {
    const centre = points[0].map((at) => clamp(Math.round(at), 1, CHANNELS - 1));
    return { kind, points: points.map((point) => point.map((at, k) => at - points[0][k] + centre[k])) };
  }
  const low = points[0].map((at) => clamp(Math.round(at), 0, CHANNELS - 1));
  const [[left, bottom], [right, top]] = [low, points[2].map((at, k) => clamp(Math.round(at), low[k] + 1, CHANNELS))];
  return { kind, points: [[left, bottom], [right, bottom], [right, top], [left, top]] };
}

// `part` is "gate", or "vertex" or "edge" with its number; the step is in whole channels.
function moved(plot, { kind, points }, { part, number }, step) {
  const next = (number + 1) % points.length, isBox = kind === "rectangle" || kind === "range";
  const held = part === "vertex" ? [number] : [number, next];
  const shift = (point, j) => point.map((at, k) => {
    if (kind === "quadrant") return at + (part === "edge" && isUpright(points, number) === (k === 1) ? 0 : step[k]);
    if (kind === "range" && k === 1) return at;
    if (!isBox) return at + (part === "gate" || held.includes(j) ? step[k] : 0);
    // An open side stays open when the whole gate moves.
    if (part === "gate") return at === 0 || at === CHANNELS ? at : at + step[k];
    if (!held.every((corner) => points[corner][k] === at)) return at;
    const [low, high] = [points[0][k], points[2][k]];
    return at === low ? Math.min(at + step[k], high - 1) : Math.max(at + step[k], low + 1);
  });
  return onGrid(plot, { kind, points: points.map(shift) });
}

// A quadrant's line runs out along its level arm, round its far corner, and back along the upright one.
function isUpright(points, edge) {
  const [x, y] = points[edge].map((at, k) => Math.abs(at - points[0][k]));
  return y > x;
}

function countIn({ kind, points }, inside, { size, x, y, counts, events }) {
  const last = kind === "polygon" ? CHANNELS : CHANNELS - 1;
  let count = 0;
  for (let k = 0; k < size; k++) if (holds(points, Math.min(x[k], last) + 0.5, Math.min(y[k], last) + 0.5)) count += counts[k];
  return inside ? count : events - count;
}

// A shape on the grid, in the instrument's units, as the file of corrections has it.
function savedShape(plot, gate, { kind, points }) {
  const value = (at, k) => study.scales[plot.axes[k].scale].values[Math.round(2 * at)];
  if (kind === "polygon") return { type: kind, vertices: points.map((point) => point.map(value)) };
  if (kind === "quadrant") return { type: kind, dividers: points[0].map(value), above: gate.above, curly: gate.curly };
  const bound = (at, k) => (at === 0 || at === CHANNELS ? null : value(at, k));
  return { type: "rectangle", bounds: plot.axes.map((_, k) => [bound(points[0][k], k), bound(points[2][k], k)]) };
}

// The other gates that move with one: those with the same dividers, and the outside of the same shape.
function linkedGates(plot, gate, shapeOf) {
  const mark = (one) => JSON.stringify(one.kind === "quadrant" ? [one.curly, shapeOf(one).points[0]] : shapeOf(one).points);
  return plot.gates.filter((other) => other === gate || (mark(other) === mark(gate) && (gate.kind === "quadrant" || other.inside !== gate.inside)));
}

// Two ranges that meet stay together: the other's side is put where this one's has gone.
function followingRanges(plot, gate, shapeOf, after) {
  const found = [], before = shapeOf(gate).points;
  for (const other of plot.gates.filter((one) => one !== gate && one.kind === "range")) {
    for (const [own, theirs, number] of [[0, 2, 1], [2, 0, 3]]) {
      if (shapeOf(other).points[theirs][0] !== before[own][0]) continue;
      const start = onGrid(plot, shapeOf(other)), step = [after.points[own][0] - start.points[theirs][0], 0];
      if (after.points[own][0] !== before[own][0]) found.push([other, moved(plot, start, { part: "edge", number }, step)]);
    }
  }
  return found;
}

// Pairs of a gate and its new shape.
function changes(plot, gate, shapeOf, grip, step) {
  const start = (one) => onGrid(plot, shapeOf(one)), after = moved(plot, start(gate), grip, step);
  const travelled = after.points[0].map((at, k) => at - start(gate).points[0][k]);
  const shape = (one) => (gate.kind === "quadrant" ? moved(plot, start(one), { part: "gate" }, travelled) : after);
  const linked = linkedGates(plot, gate, shapeOf).map((one) => [one, shape(one)]);
  return gate.kind === "range" ? [...linked, ...followingRanges(plot, gate, shapeOf, after)] : linked;
}
