// The page's two views: one sample's whole strategy, and one gate across all samples.
const TILE = 168;
const byId = (id) => document.getElementById(id);
const gatesByKey = new Map(study.gates.map((gate) => [gate.key, gate]));
const flagsOf = (sample, key) => (sample.flags[gatesByKey.get(key).population] ?? []).map((k) => study.reasons[k]);
const sourceOf = (sample, key) => ({ c: "corrected", m: "manual" })[sample.sources[gatesByKey.get(key).population]];
const isFlagged = (sample) => Object.keys(sample.flags).length > 0;
// `order` has the samples as the view lists them, and `tiles` the small plots that are drawn.
const view = { mode: "sample", sample: null, key: null, order: [], tiles: new Map() };
const gateRows = new Map(), sampleRows = new Map();

function ordered(key) {
  const priority = (sample) => (key ? sample.priorities[gatesByKey.get(key).population] ?? -2 : sample.priority);
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const matches = (sample) => words.every((word) => `${sample.name} ${sample.about}`.toLowerCase().includes(word));
  return study.samples.filter(matches).sort((a, b) => priority(b) - priority(a));
}

// Small plots are drawn as they come near the window, and dropped as they leave it.
const nearby = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    target.isNear = isIntersecting;
    if (isIntersecting) drawTile(target);
    else view.tiles.delete(target), target.lastChild.replaceChildren();
  }
}, { root: byId("tiles"), rootMargin: "400px" });

function tile(sample, key, caption) {
  return Object.assign(html("figure", {}, html("figcaption", { title: caption }, caption), html("div")), { sample, key });
}

async function drawTile(figure) {
  const { sample, key } = figure, say = (text) => figure.lastChild.replaceChildren(html("p", { class: "absent" }, text));
  try {
    const plots = await loadSample(sample), plot = plotOf(plots, key);
    if (!plot) return say("No such gate in this sample.");
    const drawn = { ...(await drawPlot(plot, TILE)), sample, plots, plot };
    if (figure.isNear === false) return;
    figure.lastChild.replaceChildren(drawn.node);
    if (sample.isGated) return drawGates(drawn, counted(plot, key));
    view.tiles.set(figure, drawn);
    redrawTile(figure);
  } catch (error) {
    say(error.message);
  }
}

function redrawTile(figure) {
  const drawn = view.tiles.get(figure), gates = standing(drawn, view.mode === "gate" && figure.key);
  drawGates(drawn, gates);
  const keys = view.mode === "gate" ? [figure.key] : gates.map((gate) => gate.key);
  figure.classList.toggle("flagged", keys.some((key) => flagsOf(figure.sample, key).length));
  figure.classList.toggle("stale", isStale(drawn.sample, drawn.plots, drawn.plot));
  figure.dataset.mark = gates.some((gate) => gate.before) ? "moved" : keys.map((key) => sourceOf(figure.sample, key)).find(Boolean) ?? "";
}

async function fillTiles() {
  const { mode, sample, key } = view;
  let figures = [];
  if (mode === "gate") figures = view.order.map((one) => tile(one, key, one.name));
  else {
    const { plots } = await loadSample(sample).catch(() => ({ plots: [] }));
    if (sample !== view.sample || mode !== view.mode) return;
    for (const plot of plots) {
      const keys = plot.gates.map((gate) => gate.key);
      figures.push(Object.assign(tile(sample, keys[0], `${plot.parent}, n = ${whole(plot.events)}`), { keys }));
    }
  }
  nearby.disconnect();
  view.tiles.clear();
  byId("tiles").replaceChildren();
  for (const figure of figures) byId("tiles").append(figure), nearby.observe(figure);
  markChosen();
}

function fillGated() {
  const rank = (file) => (view.sample.nearest.includes(file.name) ? view.sample.nearest.indexOf(file.name) : study.gated.length);
  const files = study.gated.filter((file) => file.gates.includes(study.gates.indexOf(gatesByKey.get(view.key))));
  const figures = files.sort((a, b) => rank(a) - rank(b)).map((file) => tile(file, view.key, file.name));
  byId("gated").replaceChildren(...figures);
  byId("gated").previousElementSibling.hidden = !figures.length;
  figures.forEach(drawTile);
}

function markChosen() {
  const isChosen = (figure) => figure.sample === view.sample && (figure.keys ?? [figure.key]).includes(view.key);
  const current = [...byId("tiles").children].find(isChosen);
  for (const node of document.querySelectorAll("[aria-current]")) node.removeAttribute("aria-current");
  for (const node of [current, gateRows.get(view.key), sampleRows.get(view.sample)]) {
    node?.setAttribute("aria-current", "true");
    node?.scrollIntoView({ block: "nearest" });
  }
}

function fillLists() {
  const row = (name, flagged, choice) =>
    Object.assign(html("button", { title: name }, html("span", {}, name), html("i", { title: "Flagged" }, flagged)), { onclick: choice });
  sampleRows.clear();
  byId("samples").replaceChildren();
  for (const sample of view.order) {
    sampleRows.set(sample, row(sample.name, isFlagged(sample) ? "⚑" : "", () => choose(sample, view.key)));
    byId("samples").append(sampleRows.get(sample));
  }
  for (const gate of gateRows.size ? [] : study.gates) {
    const flagged = study.samples.filter((sample) => sample.flags[gate.population]).length;
    const node = row(gate.path.at(-1), flagged ? `⚑ ${whole(flagged)}` : "", () => choose(view.sample, gate.key));
    node.style.paddingLeft = `${Math.min(4 + 7 * gate.path.length, 74)}px`;
    gateRows.set(gate.key, node);
    byId("gates").append(node);
  }
}

function choose(sample, key, mode = view.mode, isFiltered = false) {
  const isReordered = isFiltered || !view.sample || mode !== view.mode || (mode === "gate" && key !== view.key);
  const isRefilled = isReordered || (mode === "sample" && sample !== view.sample);
  if (isReordered) view.order = ordered(mode === "gate" && key);
  sample ??= view.order[0] ?? view.sample;
  Object.assign(view, { sample, key, mode });
  editor.open = editor.drag = null;
  if (isReordered) fillLists();
  if (isRefilled) fillTiles();
  for (const name of ["sample", "gate"]) byId(`by-${name}`).setAttribute("aria-pressed", name === mode);
  history.replaceState(null, "", `#${new URLSearchParams({ view: mode, sample: sample.name, gate: gatesByKey.get(key).name })}`);
  markChosen();
  fillGated();
  showWork();
  openEditor(sample, key).catch((error) => (editor.node.replaceChildren(html("p", { class: "absent" }, error.message)), describe()));
}

// The words around the large plot. `gate` is the chosen one as it now stands.
function describe(gate) {
  const { sample, key, open } = { ...view, ...editor }, notes = flagsOf(sample, key).map((text) => html("li", { class: "flagged" }, text));
  const note = (text) => notes.unshift(html("li", {}, text));
  byId("title").replaceChildren(html("b", {}, gatesByKey.get(key).name), ` in ${sample.name}`);
  byId("title").title = sample.about;
  byId("count").replaceChildren();
  if (gate) {
    const rest = ` of ${whole(open.plot.events)} in ${open.plot.parent}: `;
    byId("count").append(html("output", {}, `${gate.isExact ? "" : "≈"}${whole(gate.count)}`), rest, html("b", {}, gate.text));
    const remedy = gate.kind === "none" && open.plot.madeOf.length ? ` To change it, move ${open.plot.madeOf.join(" or ")}.` : "";
    if (gate.kind === "none") note(`No single outline holds this population. Its events are red.${remedy}`);
    if (isStale(sample, open.plots, open.plot)) note("A gate that this one depends on was moved. These are still the old events; the next run counts the new ones.");
    else if (!gate.isExact) note("The count within curved dividers is approximate until the next run.");
    if (gate.before) byId("count").append(html("small", {}, ` was ${percent(gate.before.count, open.plot.events)}`));
    else if (sourceOf(sample, key)) byId("count").append(html("small", {}, ` ${sourceOf(sample, key)}`));
  }
  byId("notes").replaceChildren(...notes);
  byId("reset").disabled = !gate?.before;
}

function showWork() {
  const edited = editedSamples();
  let moved = 0, seen = 0;
  for (const sample of study.samples) {
    const isMoved = edited.has(seenKey(sample)) || sample.sources.includes("c"), isSeen = work.seen.has(seenKey(sample));
    sampleRows.get(sample)?.classList.toggle("edited", isMoved);
    sampleRows.get(sample)?.classList.toggle("seen", isSeen);
    (moved += isMoved), (seen += isSeen);
  }
  const unsaved = work.isSaved ? "" : work.isKept ? " · not saved yet" : " · not saved, and this browser keeps nothing";
  byId("status").textContent = `${whole(seen)} of ${whole(study.samples.length)} seen · ${whole(moved)} corrected${unsaved}`;
  byId("save").classList.toggle("due", !work.isSaved);
  byId("seen").checked = work.seen.has(seenKey(view.sample));
  for (const name of ["undo", "redo"]) byId(name).disabled = !work[name].length;
}

function refresh() {
  for (const figure of view.tiles.keys()) if (figure.sample === view.sample) redrawTile(figure);
  drawEditor();
  showWork();
}

function revisit(place) {
  if (place && (place.sample !== view.sample || place.key !== view.key)) choose(place.sample, place.key);
  refresh();
}

const after = (list, item, step) => list[clamp(list.indexOf(item) + step, 0, list.length - 1)];
const stepSample = (step) => choose(after(view.order, view.sample, step), view.key);
const stepGate = (step) => choose(view.mode === "gate" ? null : view.sample, after([...gatesByKey.keys()], view.key, step));
const actions = {
  undo: () => revisit(travel(work.undo, work.redo)),
  redo: () => revisit(travel(work.redo, work.undo)),
  reset: resetGate,
  save: () => saveWork().then(showWork, (error) => alert(`Nothing was saved. ${error.message}`)),
  "by-sample": () => choose(view.sample, view.key, "sample"),
  "by-gate": () => choose(view.sample, view.key, "gate"),
};
const keys = {
  arrowright: () => stepSample(1),
  arrowleft: () => stepSample(-1),
  arrowdown: () => stepGate(1),
  arrowup: () => stepGate(-1),
  "shift arrowright": () => nudge([1, 0]),
  "shift arrowleft": () => nudge([-1, 0]),
  "shift arrowup": () => nudge([0, 1]),
  "shift arrowdown": () => nudge([0, -1]),
  " ": () => (markSeen(view.sample, true), stepSample(1)),
  s: () => byId("seen").click(),
  v: () => choose(view.sample, view.key, view.mode === "gate" ? "sample" : "gate"),
  r: actions.reset,
  "control z": actions.undo,
  "control shift z": actions.redo,
  "control y": actions.redo,
  "control s": actions.save,
};

for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
byId("seen").onchange = () => (markSeen(view.sample, byId("seen").checked), showWork());
byId("filter").oninput = () => choose(null, view.key, view.mode, true);
byId("tiles").onclick = (event) => {
  const figure = event.target.closest("figure"), drawn = view.tiles.get(figure);
  if (figure) choose(figure.sample, (drawn && view.mode === "sample" && gateAt(drawn, placeOf(event, drawn))) || figure.key);
};
onkeydown = (event) => {
  const name = `${event.ctrlKey || event.metaKey ? "control " : ""}${event.shiftKey ? "shift " : ""}${event.key.toLowerCase()}`;
  if (!Object.hasOwn(keys, name) || event.altKey || editor.drag) return;
  if (event.target === byId("filter") && name !== "control s") return;
  event.preventDefault();
  document.activeElement.blur();
  keys[name]();
};
onbeforeunload = (event) => void (!work.isSaved && !work.isKept && event.preventDefault());
// Another tab of this page shares the work, so that neither overwrites the other's.
onstorage = (event) => event.key === STORE && (recallWork(), [...view.tiles.keys()].forEach(redrawTile), refresh());
onresize = () => choose(view.sample, view.key);

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1)), named = (list, name) => list.find((one) => one.name === asked.get(name));
  const sample = named(study.samples, "sample") ?? ordered()[0];
  const helped = study.gates.find((gate) => study.populations[gate.population] === asked.get("gate"));
  const gate = named(study.gates, "gate") ?? helped ?? study.gates.find((one) => sample.flags[one.population]) ?? study.gates[0];
  if (asked.get("view") === "gate") choose(named(study.samples, "sample"), gate.key, "gate");
  else choose(sample, gate.key, "sample");
}

recallWork();
followAddress();
onhashchange = followAddress;
