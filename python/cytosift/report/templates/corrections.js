// A person's work: moved gates and seen samples, with undo. The browser keeps it between visits.
const STORE = `cytosift corrections ${location.pathname}`;
// `edits` is by sample name and gate; each has its shape, its count, and the shape that it replaced.
const work = { edits: new Map(), seen: new Set(), isSaved: true, isKept: true, undo: [], redo: [] };
// The axes are part of the key, since a shape's places mean nothing on those of another model.
const editKey = (sample, gate) => JSON.stringify([sample.name, sample.events, gate.path, gate.axes]);
const seenKey = (sample) => JSON.stringify([sample.name, sample.events]);
const samePoints = (a, b) => a.length === b.length && a.flat().every((at, k) => Math.abs(at - b[k >> 1][k & 1]) < 0.01);

function recallWork() {
  try {
    const kept = JSON.parse(localStorage.getItem(STORE));
    if (kept) Object.assign(work, { edits: new Map(kept.edits), seen: new Set(kept.seen), isSaved: kept.isSaved });
  } catch {
    work.isKept = false;
  }
}

function keepWork(isSaved) {
  work.isSaved = isSaved;
  try {
    localStorage.setItem(STORE, JSON.stringify({ edits: [...work.edits], seen: [...work.seen], isSaved }));
    work.isKept = true;
  } catch {
    work.isKept = false;
  }
}

// A gate's edit. Once saved, it gives way to a gate that has since been corrected by other means.
function editOf(sample, gate) {
  const edit = work.edits.get(editKey(sample, gate));
  if (!edit || gate.kind === "none") return undefined;
  const isApplied = samePoints(edit.points, gate.points), isOutdated = !samePoints(edit.replaced, gate.points);
  const isPersons = sourceOf(sample, gate.key) === "corrected";
  return !isApplied && isOutdated && edit.isSaved && isPersons ? undefined : { ...edit, isApplied };
}

function pendingEdit(sample, gate) {
  const edit = editOf(sample, gate);
  return edit?.isApplied ? undefined : edit;
}

// Whether a plot's events are about to change, because a gate above it has been moved.
const isStale = (sample, plots, plot) =>
  plots.plots.some((other) => other.gates.some((gate) => plot.needs.includes(gate.number) && pendingEdit(sample, gate)));

// `edits` are pairs of a key and its edit, or undefined for none. Returns what they replace.
function swapEdits(edits) {
  const before = edits.map(([key]) => [key, work.edits.get(key)]);
  for (const [key, edit] of edits) edit ? work.edits.set(key, edit) : work.edits.delete(key);
  keepWork(false);
  return before;
}

function commit(place, edits) {
  work.undo.push({ place, edits: swapEdits(edits) });
  work.redo = [];
}

// Undoes or redoes one step, and returns where that was.
function travel(from, to) {
  const step = from.pop();
  if (step) to.push({ place: step.place, edits: swapEdits(step.edits) });
  return step?.place;
}

function markSeen(sample, isSeen) {
  isSeen ? work.seen.add(seenKey(sample)) : work.seen.delete(seenKey(sample));
  keepWork(false);
}

const editedSamples = () => new Set([...work.edits.keys()].map((key) => JSON.stringify(JSON.parse(key).slice(0, 2))));

async function savedSample(sample, isEdited) {
  const saved = { sample: sample.name, file: sample.file, events: sample.events, seen: work.seen.has(seenKey(sample)), gates: [] };
  const plots = isEdited ? await loadSample(sample) : { plots: [] };
  for (const plot of plots.plots) {
    for (const gate of plot.gates.filter((one) => editOf(sample, one))) {
      const edit = editOf(sample, gate), { name, path, inside, helper } = gate;
      const isExact = !gate.curly && !isStale(sample, plots, plot);
      const count = isExact ? countIn(edit, inside, await cellsOf(plot.density)) : null;
      saved.gates.push({ name, path, count, inside, helper, shape: savedShape(plot, gate, edit), axes: plot.savedAxes });
    }
  }
  return saved.gates.length ? { ...saved, matrices: plots.matrices } : saved;
}

async function saveWork() {
  const edited = editedSamples(), chosen = study.samples.filter((sample) => edited.has(seenKey(sample)) || work.seen.has(seenKey(sample)));
  const all = await Promise.all(chosen.map((sample) => savedSample(sample, edited.has(seenKey(sample)))));
  const file = { format: study.format, version: study.version, samples: all.filter((sample) => sample.seen || sample.gates.length) };
  // A list of numbers goes on one line. No name can match, since JSON has no line break within text.
  const text = JSON.stringify(file, null, 1).replace(/\[\n[-+\d\s.,enul]+\]/g, (list) => list.replace(/\s+/g, ""));
  html("a", { href: URL.createObjectURL(new Blob([`${text}\n`], { type: "application/json" })), download: "corrections.json" }).click();
  for (const edit of work.edits.values()) edit.isSaved = true;
  keepWork(true);
}
