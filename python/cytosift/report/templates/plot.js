// Drawing one plot of gates. Places run from 0 to 256, as the channels of an axis do.
const CHANNELS = 256, BINS = 257;
const study = JSON.parse(document.getElementById("study").textContent);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const whole = (number) => number.toLocaleString("en");

function percent(count, events) {
  if (!events) return "";
  const value = (100 * count) / events;
  return `${value.toFixed(value ? clamp(2 - Math.floor(Math.log10(value)), 0, 6) : 0)}%`;
}

// Text goes in as text nodes, so that no name is ever read as markup.
function filled(node, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);
const svg = (tag, ...rest) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

// A sample's plots are in the page, or else in a script beside it.
const loaded = new Map(), awaited = new Map();
const receiveSample = (plots) => awaited.get(plots.name)(plots);

function loadSample(sample) {
  const inline = document.getElementById(sample.id);
  const load = (resolve, reject) => {
    if (inline) return resolve(JSON.parse(inline.textContent));
    awaited.set(sample.name, resolve);
    const script = html("script", { src: sample.script });
    const fail = () => reject(new Error(`Its plots are in ${decodeURIComponent(sample.script)}, which must be beside this page.`));
    script.onload = script.onerror = () => (script.remove(), fail());
    document.head.append(script);
  };
  const withAxes = (plots) => {
    for (const plot of plots.plots) for (const gate of plot.gates) gate.axes = plot.axes;
    return plots;
  };
  if (!loaded.has(sample)) loaded.set(sample, new Promise(load).then(withAxes));
  return loaded.get(sample);
}

const plotOf = (plots, key) => plots.plots.find((plot) => plot.gates.some((gate) => gate.key === key));

// The cells that hold events; gates/density.py describes the bytes.
async function cellsOf(encoded) {
  const packed = Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const plane = bytes.length / 4, size = plane / 2;
  const number = (k) => bytes[k] + 256 * (bytes[k + plane] + 256 * (bytes[k + 2 * plane] + 256 * bytes[k + 3 * plane]));
  const cells = { size, x: new Uint16Array(size), y: new Uint16Array(size), counts: new Uint32Array(size), events: 0 };
  for (let k = 0, cell = 0; k < size; k++) {
    cell += number(k);
    cells.x[k] = cell % BINS;
    cells.y[k] = cell / BINS;
    cells.events += cells.counts[k] = number(k + size);
  }
  return cells;
}

// Two passes of a box filter each way come close to a Gaussian.
function smoothed(table, radius) {
  let from = table, to = new Float32Array(table.length);
  for (let pass = 0; pass < 4; pass++) {
    for (let row = 0; row < BINS; row++) {
      for (let k = -radius, sum = 0; k < BINS; k++) {
        if (k + radius < BINS) sum += from[row * BINS + k + radius];
        if (k > radius) sum -= from[row * BINS + k - radius - 1];
        if (k >= 0) to[k * BINS + row] = sum;
      }
    }
    [from, to] = [to, from];
  }
  return from;
}

// Each cell's density from 1 to 255. Events that are piled on an edge do not set the scale.
function levelsOf({ size, x, y, counts, events }) {
  const radius = Math.round(clamp(18 / events ** (1 / 6), 2, 7)), table = new Float32Array(BINS * BINS);
  const isInner = (k) => x[k] > 0 && y[k] > 0 && x[k] < CHANNELS - 1 && y[k] < CHANNELS - 1;
  for (let k = 0; k < size; k++) if (isInner(k)) table[y[k] * BINS + x[k]] = counts[k];
  const density = smoothed(table, radius), area = (2 * radius + 1) ** 2;
  let peak = 6 * area;
  for (let k = 0; k < size; k++) peak = Math.max(peak, density[y[k] * BINS + x[k]]);
  const level = (k) => density[y[k] * BINS + x[k]] + (isInner(k) ? 0 : counts[k] * area);
  return new Uint8Array(size).map((_, k) => clamp(255 * Math.sqrt(level(k) / peak), 1, 255));
}

function gradient(stops) {
  const parts = stops.map((color) => [1, 3, 5].map((k) => parseInt(color.slice(k, k + 2), 16)));
  const bytes = new Uint8Array(1024);
  for (let level = 1; level < 256; level++) {
    const at = ((level - 1) / 255) * (parts.length - 1), low = parts[Math.floor(at)], high = parts[Math.ceil(at)];
    bytes.set([...low.map((part, k) => part + (at % 1) * (high[k] - part)), 255], 4 * level);
  }
  return new Uint32Array(bytes.buffer);
}

function paintDots(canvas, layers) {
  const side = canvas.width, unit = side / CHANNELS, image = new ImageData(side, side);
  const pixels = new Uint32Array(image.data.buffer);
  for (const { cells, stops } of layers) {
    const levels = levelsOf(cells), colors = gradient(stops), drawn = new Uint8Array(side * side);
    const dot = Math.max(Math.ceil(unit), Math.round(devicePixelRatio * clamp(0.7 + unit / 4 + 7 / cells.events ** 0.3, 1, 3)));
    const start = (channel) => clamp(Math.round((channel + 0.5) * unit - dot / 2), 0, side - dot);
    for (let k = 0; k < cells.size; k++) {
      const corner = start(CHANNELS - 1 - cells.y[k]) * side + start(cells.x[k]);
      for (let row = corner; row < corner + dot * side; row += side) {
        for (let at = row; at < row + dot; at++) {
          if (levels[k] > drawn[at]) pixels[at] = colors[(drawn[at] = levels[k])];
        }
      }
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function barsOf({ size, x, counts }) {
  const bars = new Array(CHANNELS).fill(0);
  for (let k = 0; k < size; k++) bars[Math.min(x[k], CHANNELS - 1)] += counts[k];
  return bars;
}

// Counts are on a log scale, so that rare events show. Returns the ticks of that scale.
function paintBars(canvas, layers) {
  const top = 1.2 * Math.log10(2 * Math.max(5, ...layers.flatMap(({ cells }) => barsOf(cells))));
  const place = (count) => (CHANNELS * Math.log10(2 * count)) / top;
  const pen = canvas.getContext("2d"), unit = canvas.width / CHANNELS;
  for (const { cells, stops } of layers) {
    pen.fillStyle = stops[0];
    pen.beginPath();
    barsOf(cells).forEach((count, x) => count && pen.rect(x * unit, canvas.height, unit, -place(count) * unit));
    pen.fill();
  }
  const ticks = [..."⁰¹²³⁴⁵⁶⁷⁸"].map((power, k) => [place(10 ** k), `10${power}`]);
  return { ticks: ticks.filter(([at]) => at < CHANNELS), minor: [] };
}

// The axes, in pixels, around a square of `side`.
const MARGIN = { left: 46, right: 8, top: 4, bottom: 34 };

function axesOf(labels, scales, side) {
  const [across, up] = scales, unit = side / CHANNELS, short = (text) => (text.length > 30 ? `${text.slice(0, 29)}…` : text);
  const marks = (places, length) => places.map((at) => `M${at * unit} ${side}v${length}`).join("");
  const levels = (places, length) => places.map((at) => `M0 ${side - at * unit}h${-length}`).join("");
  const firsts = (scale) => scale.ticks.map(([at]) => at);
  return svg("g", { class: "axes" },
    svg("rect", { x: -0.5, y: -0.5, width: side + 1, height: side + 1 }),
    svg("path", { d: marks(across.minor, 2.5) + levels(up.minor, 2.5), class: "minor" }),
    svg("path", { d: marks(firsts(across), 4.5) + levels(firsts(up), 4.5) }),
    ...across.ticks.map(([at, text]) => svg("text", { x: Math.min(at * unit, side - 3), y: side + 15 }, text)),
    ...up.ticks.map(([at, text]) => svg("text", { x: -6, y: side - at * unit + 3.5, class: "up" }, text)),
    svg("text", { x: side / 2, y: side + 30, class: "marker" }, short(labels[0])),
    svg("text", { transform: `translate(-34 ${side / 2}) rotate(-90)`, class: "marker" }, short(labels[1])),
  );
}

// A plot without its gates. `overlay` takes those, and `cells` are the parent's.
async function drawPlot(plot, side) {
  const isFlat = plot.axes.length === 1, { density, background } = study.colors;
  const base = { density: plot.density, stops: isFlat || plot.layers.length ? background : density };
  const layers = [base, ...plot.layers.map((layer) => ({ ...layer, stops: [layer.color] }))];
  for (const layer of layers) layer.cells = await cellsOf(layer.density);
  const pixels = Math.round(side * devicePixelRatio), canvas = html("canvas", { width: pixels, height: pixels });
  canvas.style.cssText = `left: ${MARGIN.left}px; top: ${MARGIN.top}px; width: ${side}px; height: ${side}px`;
  // An axis that no gate lies on has ticks of its own.
  const scales = plot.axes.map((axis) => study.scales[axis.scale] ?? axis), labels = plot.axes.map((axis) => axis.label);
  if (isFlat) scales.push(paintBars(canvas, layers)), labels.push("Events");
  else paintDots(canvas, layers);
  const overlay = svg("g"), size = { width: side + MARGIN.left + MARGIN.right, height: side + MARGIN.top + MARGIN.bottom };
  const frame = svg("g", { transform: `translate(${MARGIN.left} ${MARGIN.top})` }, axesOf(labels, scales, side), overlay);
  const picture = svg("svg", { ...size, role: "img", "aria-label": `${plot.parent}: ${labels.join(" against ")}` }, frame);
  return { node: html("div", { class: "plot" }, canvas, picture), overlay, side, cells: base.cells, ink: inkOf(layers[plot.layers.length === 1 ? 1 : 0].cells) };
}

const ruler = html("canvas").getContext("2d");

// `gates` have points, and most a title, which `text` follows; and `look` is a CSS class.
function drawGates({ overlay, side, ink }, gates) {
  const unit = side / CHANNELS, lineHeight = side > 300 ? 15 : 11;
  const outline = ({ points, look }) =>
    svg("polygon", { points: points.map(([x, y]) => `${x * unit},${side - y * unit}`).join(" "), class: `outline ${look}` });
  const fontSize = lineHeight - 1.5;
  ruler.font = `${fontSize}px system-ui, sans-serif`;
  // The second line counts as one width, so that a name stays put while its gate is dragged.
  const widthOf = ({ title }) => (3 + Math.max(...[title, "0.00%"].map((words) => ruler.measureText(words).width))) / unit;
  const label = ([{ title, text, look }, { left, bottom, width, height, across }]) => {
    const x = (left + across * width) * unit, top = side - (bottom + height) * unit, anchor = ["start", "middle", "end"][2 * across];
    const line = (words, k) => svg("tspan", { x, y: top + (k + 0.8) * lineHeight }, words);
    return svg("text", { class: `label ${look}`, "text-anchor": anchor, "font-size": fontSize }, ...[title, text].map(line));
  };
  const leaderLine = ({ left, bottom, width, height, leader: [x, y] }) => {
    const [x1, y1] = [clamp(x, left, left + width), clamp(y, bottom, bottom + height)];
    return svg("line", { class: "leader", x1: x1 * unit, y1: side - y1 * unit, x2: x * unit, y2: side - y * unit });
  };
  const clipped = svg("svg", { width: side, height: side }, ...gates.map(outline));
  const boxes = labelsOf(gates.filter((gate) => gate.title), ink, widthOf, (2 * lineHeight) / unit);
  overlay.replaceChildren(clipped, ...[...boxes.values()].filter((box) => box.leader).map(leaderLine), ...[...boxes].map(label));
}

// The gates of a plot as they were counted. If there is a `chosen` one, its siblings recede.
const counted = (plot, chosen) =>
  plot.gates.map((gate) => ({ ...gate, text: percent(gate.count, plot.events), look: chosen && gate.key !== chosen ? "sibling" : "" }));
