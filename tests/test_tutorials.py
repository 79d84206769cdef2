"""Both tutorials run, and print what they show. Numbers may differ between processors."""

import contextlib
import io
import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import cytosift as cs
from browser import chromium, visit
from cytosift.cli import main

TUTORIALS = Path(__file__).parents[1] / "docs/tutorials"
STEP = r"^```(sh|python)\n((?s:.*?))^```\n(?:\n```text\n((?s:.*?))^```)?"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


def run(language, code, names):
    """What a step prints."""
    if language == "sh":
        arguments = shlex.split(code.replace("\\\n", ""))[1:]
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def wording(text):
    lines = (" ".join(re.sub(r"\d[\d,.]*", "0", line).split()) for line in text.splitlines())
    return set(lines) - {"..."}


def correct_a_gate(picture=None):
    """Step 4 of the first tutorial."""
    with chromium() as browser, visit(browser) as context:
        page = context.new_page()
        page.goto(Path("results/gates.html").absolute().as_uri())
        page.locator("#samples").get_by_text("D05_SEB").click()
        page.locator("#gates").get_by_text("CD3", exact=True).click()
        edges = (edge.bounding_box() for edge in page.locator("#editor .edge").all())
        left = min(edges, key=lambda box: box["x"] + box["width"])
        x, y = left["x"] + left["width"] / 2, left["y"] + left["height"] / 2
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x - 25, y, steps=3)
        page.mouse.up()
        with page.expect_download() as download:
            page.get_by_role("button", name="Save corrections").click()
        download.value.save_as("corrections.json")
        if picture:
            page.screenshot(path=picture)


def test_from_a_workspace_to_a_corrected_study():
    cs.datasets.write_cytokine_study("cytosift-demo/assay")
    text, names = (TUTORIALS / "workspace.md").read_text(encoding="utf-8"), {}
    for language, code, shown in re.findall(STEP, text, re.MULTILINE):
        if "--corrections" in code:
            before = pd.read_csv("results/counts.csv", index_col=["sample", "population"])
            correct_a_gate()
        assert wording(shown) <= wording(run(language, code, names))
    after = pd.read_csv("results/counts.csv", index_col=["sample", "population"])
    corrected = "D05_SEB", "CD3"
    assert after.query("source == 'corrected'").index.tolist() == [corrected]
    assert after["count"][corrected] > before["count"][corrected]
    exported = cs.Cohort.open("results/workspace.wsp")["D05_SEB"]
    assert exported.gates["CD3"].sum() == after["count"][corrected]


def test_from_files_to_named_clusters():
    cells = json.loads((TUTORIALS / "clusters.ipynb").read_text(encoding="utf-8"))["cells"]
    names = {}
    for cell in cells:
        if cell["cell_type"] == "code":
            run("python", "".join(cell["source"]), names)
    names["plt"].close("all")
    truth = cs.datasets.cytokine_tube(2, "control", events=30_000).cells
    found = cs.load("clusters.cytosift").assign(cs.read("study/fcs/D02_control.fcs")).masks
    for lineage in "CD4", "CD8":
        assert cs.metrics.f_measure(truth[lineage], found[f"{lineage} T cells"]) > 0.9
