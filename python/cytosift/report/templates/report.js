// A report's plots of events. Those in sight are drawn first, and then the rest, so that all can be printed.
const sources = new Map(), waiting = new Set(document.querySelectorAll("[data-plot]"));

const PLOTS_AT_ONCE = 12, PAUSE_MS = 60;

async function plotFor(figure) {
  const { source, side } = figure.dataset;
  if (!sources.has(source)) sources.set(source, { id: source });
  const plot = (await loadSample(sources.get(source))).plots[figure.dataset.plot], drawn = await drawPlot(plot, Number(side));
  drawGates(drawn, [...(plot.others ?? []).map((points) => ({ points, look: "other" })), ...counted(plot)]);
  return drawn.node;
}

// They go into the page together, since each change of it costs more than a plot does.
async function drawFigures(figures) {
  const own = figures.filter((figure) => waiting.delete(figure)), plots = await Promise.all(own.map(plotFor));
  own.forEach((figure, k) => figure.append(plots[k]));
}

const inSight = new IntersectionObserver((entries) => drawFigures(entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target)));
for (const figure of waiting) inSight.observe(figure);
(async () => {
  while (waiting.size) {
    await drawFigures([...waiting].slice(0, PLOTS_AT_ONCE));
    // Scrolling and clicks get their turn.
    await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  }
})();
