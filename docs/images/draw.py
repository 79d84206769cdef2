"""Draw the manual's pictures, all from simulated samples.

Run it as: PYTHONPATH=tests python docs/images/draw.py
"""

import tempfile
from pathlib import Path

from matplotlib import pyplot

import cytosift as cs
from browser import chromium, visit

HERE = Path(__file__).parent
# A simulated donor whose cells lie well away from the gated donor's.
DRIFTED = 17


def tube(donor, stimulation="SEB"):
    return cs.datasets.cytokine_tube(donor, stimulation, events=60_000).sample


def moved_gate(gated, model):
    new, name = tube(DRIFTED), "Lymphocytes"
    panels = {
        "The file that you gated": (gated, gated.gate_tree),
        "Another file, gates copied": (new, gated.gate_tree),
        "That file, gates moved": (new, model.predict(new).gate_tree),
    }
    figure, row = pyplot.subplots(1, 3, figsize=(9.6, 3.3), layout="constrained")
    for ax, (title, (sample, tree)) in zip(row, panels.items(), strict=True):
        cs.plot.gate(sample, tree, name, ax=ax)
        ax.set(xlim=(0, 210_000), ylim=(0, 160_000))
        ax.set_title(title, fontsize="medium")
    figure.savefig(HERE / "moved-gate.png", dpi=130)


def strategy(model):
    new = tube(2)
    figure = cs.plot.strategy(new, model.predict(new).gate_tree, columns=5)
    figure.savefig(HERE / "strategy.png", dpi=100)


def gates_page(model):
    with tempfile.TemporaryDirectory() as out, chromium() as browser, visit(browser) as context:
        cs.run_predict(model, cs.Cohort([tube(donor) for donor in range(2, 14)]), out)
        page = context.new_page()
        page.goto(f"{Path(out, 'gates.html').as_uri()}#view=gate&gate=CD4")
        vertex = page.locator("#editor .vertex").nth(1)
        vertex.hover()
        place = vertex.bounding_box()
        page.mouse.down()
        page.mouse.move(place["x"] + 68, place["y"] + 62)
        page.mouse.up()
        page.wait_for_selector("main figure:nth-child(9) canvas")
        page.screenshot(path=HERE / "gates-page.png")


if __name__ == "__main__":
    gated = [tube(1), tube(20), tube(21)]
    moved_gate(gated[0], cs.GateEnsemble().fit(gated[:1]))
    model = cs.GateEnsemble().fit(gated)
    strategy(model)
    gates_page(model)
