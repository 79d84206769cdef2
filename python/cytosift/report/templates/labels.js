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

// A place for each gate's two lines of text, whose `height` is in channels.
function labelsOf(gates, ink, height) {
  const taken = [], spots = [0, 0.25, 0.5, 0.75, 1].flatMap((i) => [0, 0.5, 1].map((j) => [i, j]));
  const share = (list, test) => list.filter(test).length / list.length;
  return gates.map((gate) => {
    const width = 0.27 * height * Math.max(gate.title.length, 6);
    const neighbors = gates.filter((other) => other !== gate && share(gate.points, (point) => holds(other.points, ...point)) < 0.75);
    // Among very many gates no place is clear, and the search would be slow.
    const options = placesFor(gate, height).slice(0, gates.length > 30 ? 1 : undefined).map(([x, y, across, up], rank) => {
      const left = clamp(x - across * width, 3, CHANNELS - 3 - width), bottom = clamp(y - up * height, 3, CHANNELS - 3 - height);
      const text = spots.map(([i, j]) => [left + i * width, bottom + j * height]);
      const within = ({ points }) => share(text, (point) => holds(points, ...point));
      const overlaps = (other) => left < other.left + other.width && other.left < left + width && Math.abs(bottom - other.bottom) < height;
      let cost = 0.002 * rank + 3 * taken.filter(overlaps).length;
      for (const [i, j] of text) cost += (ink[(j >> 3) * 33 + (i >> 3)] ?? 0) / text.length;
      for (const other of gates) cost += 0.5 * (within(other) % 1 > 0);
      for (const other of neighbors) cost += 0.6 * within(other) * (2 - within(gate));
      // The corner of a slanted gate's box may be far from the gate.
      if (rank < 4 && gate.points.length && !within(gate)) cost += 0.2;
      return { cost, left, bottom, width, label: [left + across * width, bottom + up * height, across, up] };
    });
    taken.push(options.reduce((best, option) => (option.cost < best.cost ? option : best)));
    return taken.at(-1).label;
  });
}
