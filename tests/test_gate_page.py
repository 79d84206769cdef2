"""gates.html in a browser: what it shows is what the next run counts."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cytosift as cs
import small_study
from browser import chromium, visit
from cytosift import gates
from cytosift.gates import Dimension, Gate, GateTree
from cytosift.gates.density import densities
from cytosift.gates.gate import ON_AXIS
from cytosift.io.corrections import read_corrections
from cytosift.qc.flags import Flag
from cytosift.report import gate_page
from cytosift.report.sample_plots import as_script, sample_plots

NAME = "</script><b>x</b> & #1 {{ 7*7 }}"


def scattered(name, seed):
    """Events on both sides of every axis, and beyond both of its ends."""
    values = 300 * np.sinh(np.random.default_rng(seed).normal(2.5, 3, (20_000, 2)))
    return cs.Sample(values.round(), ["<i>A", "B"], name=name)


def every_kind_of_gate():
    def on(transform, limits=ON_AXIS):
        return tuple(Dimension(m, m, None, transform, limits) for m in ("<i>A", "B"))

    biex, log, logicle = on(gates.Biex()), on(gates.Log(1, 5)), on(gates.Logicle())
    free, bare = on(gates.Arcsinh(), (-np.inf, np.inf)), on(gates.Linear(), (-np.inf, np.inf))
    corners = (50, 40), (9e3, 20), (4e5, 9e5), (300, 5e3)
    shapes = {
        "biex polygon": (biex, gates.Polygon(corners, 256)),
        "log polygon": (log, gates.Polygon(corners, 256)),
        "free polygon": (free, gates.Polygon(corners)),
        "box": (biex, gates.Rectangle(((200, np.inf), (-100, 3e3)))),
        "bare box": (bare, gates.Rectangle(((200, 9e3), (-np.inf, 3e3)))),
        "ellipse": (logicle, gates.Ellipse((900, 900), ((0.03, 0.01), (0.01, 0.02)))),
        "low": (log[:1], gates.Rectangle(((-np.inf, 500),))),
        "high": (log[:1], gates.Rectangle(((500, np.inf),))),
    }
    for x, y in (0, 0), (0, 1), (1, 0), (1, 1):
        shapes[f"Q{x}{y}"] = biex[::-1], gates.Quadrant((700, 400), (bool(x), bool(y)))
    return GateTree(
        [
            *(Gate(name, (name,), *drawn) for name, drawn in shapes.items()),
            Gate("outside", ("outside",), *shapes["log polygon"], inside=False),
            Gate(NAME, ("box", NAME), *shapes["high"]),
            Gate("none", ("none",), (), gates.Boolean("and", (("low",), ("high",)))),
            Gate("in none", ("none", "in none"), *shapes["box"]),
        ]
    )


TREE = every_kind_of_gate()
SAMPLES = {name: scattered(name, k) for k, name in enumerate(["first", NAME, "odd"])}


def write_page(folder, tree=TREE):
    shown, rows = [], []
    for k, (name, sample) in enumerate(SAMPLES.items()):
        plots, index = sample_plots(name, len(sample.events), tree, densities(sample, tree))
        (folder / f"{k} #.js").write_bytes(as_script(plots))
        shown.append(gate_page.ShownSample(name, "", {"lab": f"lab{k}"}, index, f"{k} #.js"))
        rows += [
            {"sample": name, "population": gate, "count": mask.sum(), "events": len(mask)}
            for gate, mask in tree.apply(sample).items()
        ]
    flags = {"odd": {"ellipse": [Flag("moved", "<u>far</u>")]}}
    gated = {"gated": (tree, densities(SAMPLES["first"], tree))}
    gate_page.write_gate_page(folder / "gates.html", folder, shown, rows, flags, gated)
    return (folder / "gates.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    return write_page(tmp_path_factory.mktemp("page"))


@pytest.fixture
def page(browser):
    with visit(browser) as context:
        yield context.new_page()


def choose(page, gate, sample=None):
    for part, name in ("samples", sample), ("gates", gate):
        if name:
            page.locator(f"#{part}").get_by_title(name, exact=True).first.click()
    return shown_count(page)


def shown_count(page):
    page.wait_for_function("() => editor.open")
    return page.locator("#count output").inner_text().replace(",", "")


def drag(page, part, number, across, up):
    """From a place on a grip, which for a long line must be within the plot."""
    x, y = (
        page.locator(f"#editor .{part}")
        .nth(number)
        .evaluate(
            """(grip) => {
          const box = editor.node.querySelector("canvas").getBoundingClientRect(), found = [];
          for (let x = box.left; x < box.right; x += 4) for (let y = box.top; y < box.bottom; y += 4) {
            const { left, right, top, bottom } = grip.getBoundingClientRect();
            const isNear = x > left - 4 && x < right + 4 && y > top - 4 && y < bottom + 4;
            if (isNear && document.elementFromPoint(x, y) === grip && found.push([x, y]) > 8) return found[8];
          }
          return found[0];
        }"""  # noqa: E501
        )
    )
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + across, y - up, steps=2)
    during = shown_count(page)
    page.mouse.up()
    assert shown_count(page) == during
    return during


def save(page, path):
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    download.value.save_as(path)
    return read_corrections(path)


def test_every_kind_of_gate_counts_as_the_page_showed(page, address, tmp_path):
    page.goto(address)
    before, shown = TREE.apply(SAMPLES[NAME]), {}
    for gate, *move in [
        ("biex polygon", "vertex", 1, 200, -30),
        ("log polygon", "edge", 0, -90, -140),
        ("free polygon", "gate", 0, -120, 15),
        ("box", "gate", 0, 25, 30),
        ("bare box", "vertex", 2, 300, 20),
        ("ellipse", "vertex", 3, 20, 25),
        ("high", "edge", 1, -40, 10),
        ("Q11", "edge", 0, 30, 30),
    ]:
        assert choose(page, gate, NAME) == str(before[gate].sum())
        shown[gate] = drag(page, *move)
        assert shown[gate] != str(before[gate].sum())
    shown |= {gate: choose(page, gate) for gate in ("outside", "low", "Q00", "Q01", "Q10")}
    ((sample, saved),) = save(page, tmp_path / "saved.json").items()
    after = GateTree(saved.gates).apply(SAMPLES[sample])
    assert {gate: str(mask.sum()) for gate, mask in after.items()} == shown
    for together in ("log polygon", "outside"), ("low", "high"), ("Q00", "Q01", "Q10", "Q11"):
        assert (sum(after[gate] for gate in together) == 1).all()
    dividers = {gate.shape.dividers for gate in saved.gates if gate.kind == "quadrant"}
    ((x, y),) = dividers
    assert x == pytest.approx(700, rel=0.03) and y > 600


def test_undo_stale_children_and_work_that_outlives_the_page(page, address, tmp_path):
    page.goto(address)
    first = choose(page, "box", "first")
    moved = drag(page, "edge", 3, 40, 0)
    assert choose(page, NAME).startswith("≈")
    page.keyboard.press("Control+z")
    assert shown_count(page) == first != moved
    page.keyboard.press("Control+y")
    page.keyboard.press("s")
    context = page.context
    page.close()
    page = context.new_page()
    page.goto(address)
    assert "not saved" in page.locator("#status").inner_text()
    assert choose(page, "box", "first") == moved
    page.keyboard.press("r")
    assert shown_count(page) == first
    assert save(page, tmp_path / "saved.json") == {"first": ([], "", 20_000, True)}


def test_the_doubtful_come_first_and_the_keyboard_steps_on(page, address):
    page.goto(address)
    shown_count(page)
    assert page.locator("#title").inner_text() == "ellipse in odd"
    assert page.locator("#notes").inner_text() == "<u>far</u>"
    page.keyboard.press("v")
    names = page.locator("main figcaption").all_inner_texts()
    assert names[0] == "odd" and sorted(names) == sorted(SAMPLES)
    assert page.locator("#gated figcaption").all_inner_texts() == ["gated"]
    page.keyboard.press("Space")
    assert shown_count(page) == str(TREE.apply(SAMPLES[names[1]])["ellipse"].sum())
    assert page.locator("#samples .seen span").all_inner_texts() == ["odd"]
    page.keyboard.press("ArrowDown")
    shown_count(page)
    assert page.locator("#title b").inner_text() == "low"
    page.fill("#filter", "lab1")
    assert page.locator("main figcaption").all_inner_texts() == [NAME]
    assert choose(page, "in none") == "0"
    assert page.locator("u, main b, svg i").count() == 0


def test_no_name_hides_another_on_a_crowded_plot(page, tmp_path):
    axes = tuple(Dimension(m, m, None, gates.Biex(), ON_AXIS) for m in ("<i>A", "B"))
    boxes = {f"WIDE NAME {k}": ((500 + 90 * k, 2e3), (500, 2e3 + 90 * k)) for k in range(12)}
    tree = GateTree(Gate(name, (name,), axes, gates.Rectangle(box)) for name, box in boxes.items())
    page.goto(write_page(tmp_path, tree))
    choose(page, "WIDE NAME 11")
    page.wait_for_selector("main .label")
    script = """(names) => names.map((name) => {
      const { x, width } = name.getBBox(), line = name.firstChild.y.baseVal[0].value;
      return [x, x + width, line, 2 * (name.lastChild.y.baseVal[0].value - line)];
    })"""
    for plot, least in ("#editor", 12), ("main", 7):
        left, right, top, height = np.transpose(page.locator(f"{plot} .label").evaluate_all(script))
        across = (left[:, None] < right) & (left < right[:, None])
        overlaps = across & (abs(top[:, None] - top) < height - 0.1)
        assert overlaps.sum() == len(left) >= least
    assert page.locator("#editor .leader").count() > 0


def test_plots_beyond_the_budget_come_from_their_own_files(page, tmp_path, monkeypatch):
    monkeypatch.setattr(gate_page, "INLINE_BYTES", 0)
    page.goto(write_page(tmp_path))
    assert page.locator("#s2").count() == 1 and page.locator("#s1").count() == 0
    assert choose(page, "box", NAME) == str(TREE.apply(SAMPLES[NAME])["box"].sum())


def test_a_dragged_gate_is_counted_by_the_next_run_and_no_other_sample_changes(page, tmp_path):
    tubes = [cs.datasets.cytokine_tube(k, "SEB", events=8_000).sample for k in (1, 2, 3, 4)]
    cs.GateEnsemble().fit(tubes[:1]).save(tmp_path / "model")
    for tube in tubes[1:]:
        cs.write_fcs(tmp_path / "new" / f"{tube.name}.fcs", tube)
    out, chosen = tmp_path / "out", tubes[2].name

    def predict(*more):
        command = [sys.executable, "-m", "cytosift", "predict", "model", "new", "--out", "out"]
        subprocess.run([*command, *more], cwd=tmp_path, check=True, capture_output=True)
        return pd.read_csv(out / "counts.csv", index_col=[0, 1]), small_study.contents(out)

    before, files = predict()
    page.goto((out / "gates.html").as_uri())
    assert choose(page, "CD4", chosen) == str(before["count"][chosen, "CD4"])
    shown = drag(page, "gate", 0, 60, 0)
    save(page, tmp_path / "corrections.json")
    after, new_files = predict("--corrections", "corrections.json")
    assert str(after["count"][chosen, "CD4"]) == shown != str(before["count"][chosen, "CD4"])
    assert after.index[after["source"] == "corrected"].tolist() == [(chosen, "CD4")]
    pd.testing.assert_frame_equal(after.drop(chosen), before.drop(chosen))
    others = [name for name in files if "/" in name and chosen not in name]
    assert len(others) == 4 and all(files[name] == new_files[name] for name in others)

    page.reload()
    assert shown_count(page) == shown
    assert page.locator("#count small").inner_text().strip() == "corrected"
    assert not choose(page, "IFNg+").startswith("≈")
    save(page, tmp_path / "again.json")
    first, again = (
        json.loads((tmp_path / f"{n}.json").read_text()) for n in ("corrections", "again")
    )
    assert again["samples"][0]["gates"][0]["shape"] == first["samples"][0]["gates"][0]["shape"]
