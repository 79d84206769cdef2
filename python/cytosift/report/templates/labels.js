// Where each gate's name stands: near its gate, and clear of events, lines and other names.
const extent = (points, k) => [Math.min, Math.max].map((end) => clamp(end(...points.map((point) => point[k])), 0, CHANNELS));

// The even-odd rule, with the outline inside.
function holds(points, x, y) {
  let odd = false;
  for (let k = 0, j = points.length - 1; k < points.length; j = k++) {
    const fromX = x - points[j][0], fromY = y - points[j][1], toX = x - points[k][0], toY = y - points[k][1];
    const cross = fromX * toY - fromY * toX;
    if (cross === 0 && fromX * toX + fromY * toY <= 0) return true;
    if (fromY < 0 !== toY < 0 && cross > 0 !== fromY < 0) odd = !odd;
  }
  return odd;
}

// How full of events each square of 8 channels is, from 0 to 1.
function inkOf({ size, x, y }) {
  const ink = new Float32Array(33 * 33);
  for (let k = 0; k < size; k++) ink[(y[k] >> 3) * 33 + (x[k] >> 3)]++;
  const most = Math.max(1, ...ink);
  return ink.map((cells) => Math.sqrt(cells / most));
}

// In order of preference. Each is an x and a y, and the point of the text, from 0 to 1, that lies there.
function placesFor({ kind, points }, height) {
  const [[left, right], [bottom, top]] = [0, 1].map((k) => (points.length ? extent(points, k) : [0, CHANNELS]));
  const middle = (left + right) / 2, level = (bottom + top) / 2, gap = 4;
  if (kind === "quadrant") return [[left ? CHANNELS : 0, bottom ? CHANNELS : 0, left ? 1 : 0, bottom ? 1 : 0]];
  if (kind === "range") return [0, 1, 2, 3].map((k) => [middle, top - k * height, 0.5, 1]);
  const sides = [[right - gap, 1], [left + gap, 0]], ends = [[top - gap, 1], [bottom + gap, 0]];
  return [
    ...ends.flatMap(([y, up]) => sides.map(([x, across]) => [x, y, across, up])),
    ...[[middle, 0.5], ...sides].flatMap(([x, across]) => [[x, top + gap, across, 0], [x, bottom - gap, across, 1]]),
    [right + gap, level, 0, 0.5],
    [left - gap, level, 1, 0.5],
  ];
}

// Every place on a coarse grid, nearest first.
function placesAround([x, y], height) {
  const across = Array.from({ length: 17 }, (_, k) => 16 * k), up = Array.from({ length: CHANNELS / height + 1 }, (_, k) => 3 + k * height);
  const distance = (place) => Math.hypot(place[0] - x, place[1] + height / 2 - y);
  return across.flatMap((i) => up.map((j) => [i, j, 0.5, 0])).sort((a, b) => distance(a) - distance(b));
}

const SPOTS = [0, 0.25, 0.5, 0.75, 1].flatMap((i) => [0, 0.5, 1].map((j) => [i, j]));
const share = (list, test) => list.filter(test).length / list.length;

// What a box of text hides, and how likely it is to be read as another gate's name.
function costOf({ left, bottom, width, height, rank }, gate, gates, neighbors, ink) {
  const text = SPOTS.map(([i, j]) => [left + i * width, bottom + j * height]);
  const within = ({ points }) => share(text, (point) => holds(points, ...point));
  let cost = 0.002 * rank;
  for (const [i, j] of text) cost += (ink[(j >> 3) * 33 + (i >> 3)] ?? 0) / text.length;
  for (const other of gates) cost += 0.5 * (within(other) % 1 > 0);
  for (const other of neighbors) cost += 0.6 * within(other) * (2 - within(gate));
  // The corner of a slanted gate's box may be far from the gate.
  return cost + (rank < 4 && gate.points.length && !within(gate) ? 0.2 : 0);
}

// A box of text for each gate, by the gate, with sizes in channels. No two overlap: a name that finds no room
// at its gate has a `leader` line to it, and one that finds none at all has no box. Siblings choose last.
function labelsOf(gates, ink, widthOf, height) {
  const boxes = new Map();
  const overlap = (a, b) => a.left < b.left + b.width && b.left < a.left + a.width && Math.abs(a.bottom - b.bottom) < height - 0.01;
  const isFree = (box) => ![...boxes.values()].some((other) => overlap(box, other));
  const boxesAt = (places, width) => places.map(([x, y, across, up], rank) => {
    const left = clamp(x - across * width, 3, CHANNELS - 3 - width), bottom = clamp(y - up * height, 3, CHANNELS - 3 - height);
    return { left, bottom, width, height, across, rank };
  });
  const isSibling = (gate) => gate.look.includes("sibling");
  for (const gate of [...gates].sort((a, b) => isSibling(a) - isSibling(b))) {
    const options = boxesAt(placesFor(gate, height), widthOf(gate)).filter(isFree);
    // Among very many gates no place is clear, and the search would be slow.
    if (options.length && gates.length <= 30) {
      const neighbors = gates.filter((other) => other !== gate && share(gate.points, (point) => holds(other.points, ...point)) < 0.75);
      for (const box of options) box.cost = costOf(box, gate, gates, neighbors, ink);
      options.sort((a, b) => a.cost - b.cost);
    }
    const leader = [0, 1].map((k) => extent(gate.points, k)).map(([low, high]) => (low + high) / 2);
    const box = options[0] ?? boxesAt(placesAround(leader, height), widthOf(gate)).find(isFree);
    if (box) boxes.set(gate, options.length ? box : { ...box, leader });
  }
  return boxes;
}
