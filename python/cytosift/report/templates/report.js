// A report's plots of events. Those in sight are drawn first, and then the rest, so that all can be printed.
const sources = new Map(), waiting = new Set(document.querySelectorAll("[data-plot]"));

async function drawFigure(figure) {
  if (!waiting.delete(figure)) return;
  const { source, side } = figure.dataset;
  if (!sources.has(source)) sources.set(source, { id: source });
  const plot = (await loadSample(sources.get(source))).plots[figure.dataset.plot], drawn = await drawPlot(plot, Number(side));
  drawGates(drawn, [...(plot.others ?? []).map((points) => ({ points, look: "other" })), ...counted(plot)]);
  figure.append(drawn.node);
}

const inSight = new IntersectionObserver((entries) => entries.forEach((entry) => entry.isIntersecting && drawFigure(entry.target)));
for (const figure of waiting) inSight.observe(figure);
(async () => {
  for (const figure of waiting) await drawFigure(figure);
})();
