// The large plot, in which the chosen gate is dragged.
const editor = { node: document.getElementById("editor"), open: null, drag: null };

// A plot's gates as they now stand. `dragged` has the shapes of those under the pointer.
function standing({ sample, plots, plot, cells }, chosen, dragged = new Map()) {
  const stale = isStale(sample, plots, plot);
  return counted(plot, chosen).map((gate, k) => {
    const edit = dragged.get(plot.gates[k]) ?? pendingEdit(sample, gate), count = edit ? countIn(edit, gate.inside, cells) : gate.count;
    const isExact = !stale && !(edit && gate.curly), text = `${isExact ? "" : "≈"}${percent(count, plot.events)}`;
    if (!edit) return { ...gate, text, isExact };
    return { ...gate, kind: edit.kind, points: edit.points, count, text, isExact, look: `${gate.look} moved`, before: gate };
  });
}

async function openEditor(sample, key) {
  const plots = await loadSample(sample), plot = plotOf(plots, key);
  const side = Math.floor(clamp(Math.min(editor.node.clientWidth - 62, innerHeight - 400), 280, 640));
  const drawn = plot && (await drawPlot(plot, side));
  if (sample !== view.sample || key !== view.key) return;
  editor.open = plot && { ...drawn, sample, plots, plot, key, gate: plot.gates.find((gate) => gate.key === key) };
  editor.node.replaceChildren(plot ? drawn.node : html("p", { class: "absent" }, "This sample has no such gate."));
  drawEditor();
}

function drawEditor() {
  const { open, drag } = editor;
  if (!open) return describe();
  const gates = standing(open, open.key, drag?.shapes), own = gates[open.plot.gates.indexOf(open.gate)];
  drawGates(open, [...(own.before ? [{ points: own.before.points, look: "other" }] : []), ...gates]);
  if (own.kind !== "none") open.overlay.append(...grips(onGrid(open.plot, own), open.side));
  describe(own);
}

function grips({ kind, points }, side) {
  const unit = side / CHANNELS, pixels = points.map(([x, y]) => [x * unit, side - y * unit]);
  const grip = (tag, part, number, attributes) => svg(tag, { class: `grip ${part}`, "data-part": part, "data-number": number, ...attributes });
  const edges = pixels.map(([x1, y1], k) => {
    const [x2, y2] = pixels[(k + 1) % pixels.length];
    return grip("line", "edge", k, { x1, y1, x2, y2 });
  });
  const vertices = pixels.map(([cx, cy], k) => grip("circle", "vertex", k, { cx, cy, r: 4.5 }));
  const sides = edges.filter((_, k) => kind !== "range" || k % 2), body = grip("polygon", "gate", 0, { points: pixels.join(" ") });
  const around = { x: -5, y: -5, width: side + 10, height: side + 10, viewBox: `-5 -5 ${side + 10} ${side + 10}` };
  return [svg("svg", around, body, ...sides), ...vertices.slice(0, { range: 0, quadrant: 1 }[kind])];
}

const shapeOf = (gate) => pendingEdit(editor.open.sample, gate) ?? gate;

function placeOf(event, { node } = editor.open) {
  const box = node.querySelector("canvas").getBoundingClientRect();
  return [((event.clientX - box.left) * CHANNELS) / box.width, ((box.bottom - event.clientY) * CHANNELS) / box.height];
}

// `shapes` are pairs of a gate and its new shape, or undefined to take its edit back.
function changeGates(shapes) {
  const { sample, key } = editor.open, isBroken = (shape) => shape && new Set(shape.points.map(String)).size < 3;
  const edit = ([gate, shape]) => [editKey(sample, gate), shape && { kind: shape.kind, points: shape.points, replaced: gate.points }];
  if (!shapes.some(([, shape]) => isBroken(shape))) commit({ sample, key }, shapes.map(edit));
  refresh();
}

function nudge(step) {
  const { plot, gate } = editor.open ?? {};
  if (gate && gate.kind !== "none") changeGates(changes(plot, gate, shapeOf, { part: "gate" }, step));
}

function resetGate() {
  const { sample, plot, gate } = editor.open ?? {};
  if (!gate || !pendingEdit(sample, gate)) return;
  const together = [...linkedGates(plot, gate, shapeOf), ...plot.gates.filter((other) => other.kind === "range" && meet(gate, other))];
  // A correction that the last run used stays among those that are saved.
  const wasMovedHere = (one) => sourceOf(sample, one.key) === "corrected" && samePoints(onGrid(plot, one).points, one.points);
  changeGates([...new Set(together)].map((one) => [one, wasMovedHere(one) ? onGrid(plot, one) : undefined]));
}

const meet = (a, b) => a.points[0][0] === b.points[2][0] || a.points[2][0] === b.points[0][0];

editor.node.onpointerdown = (event) => {
  if (!editor.open || event.button) return;
  const { part, number } = event.target.dataset;
  editor.drag = { grip: part && { part, number: Number(number) }, from: placeOf(event), shapes: undefined };
  editor.node.setPointerCapture(event.pointerId);
};

editor.node.onpointermove = (event) => {
  const { open, drag } = editor;
  if (!drag?.grip) return;
  const step = placeOf(event).map((at, k) => Math.round(at - drag.from[k]));
  // A hand that shakes during a click moves nothing.
  if (!drag.shapes && Math.hypot(...step) < 2) return;
  drag.shapes = new Map(changes(open.plot, open.gate, shapeOf, drag.grip, step));
  drawEditor();
};

editor.node.onpointerup = () => {
  const { open, drag } = editor;
  editor.drag = null;
  if (drag?.shapes) changeGates([...drag.shapes]);
  else if (drag && (drag.grip?.part ?? "gate") === "gate") {
    const key = gateAt(open, drag.from);
    if (key && key !== open.key) choose(open.sample, key);
  }
};

editor.node.onpointercancel = () => ((editor.drag = null), drawEditor());

// A double click on a polygon's edge adds a vertex, and one on a vertex removes it.
editor.node.ondblclick = (event) => {
  const { part, number } = document.elementFromPoint(event.clientX, event.clientY).dataset, { plot, gate } = editor.open ?? {};
  if (part !== "edge" && part !== "vertex") return;
  const { kind, points } = onGrid(plot, shapeOf(gate)), at = Number(number);
  if (kind !== "polygon") return;
  part === "edge" ? points.splice(at + 1, 0, placeOf(event)) : points.splice(at, 1);
  changeGates(linkedGates(plot, gate, shapeOf).map((one) => [one, onGrid(plot, { kind, points })]));
};

// The smallest gate at a place.
function gateAt({ sample, plot }, [x, y]) {
  const pointsOf = (gate) => (pendingEdit(sample, gate) ?? gate).points;
  const area = (gate) => [0, 1].map((k) => extent(pointsOf(gate), k)).reduce((size, [low, high]) => size * (high - low), 1);
  const found = plot.gates.filter((gate) => holds(pointsOf(gate), x, y)).sort((a, b) => area(a) - area(b));
  return found[0]?.key;
}
