"""How quickly gates.html and report.html open for 400 files of 24 gates."""

import time

import pytest

import cytosift as cs
from browser import chromium, visit
from reference_data import shared

FILES = 400


@pytest.mark.filterwarnings("ignore::cytosift.errors.CytosiftWarning")
def test_opening_the_pages(tmp_path):
    workspace = shared("data/flowatlas_tissue_t/raw/workspace.wsp")
    tubes = sorted(cs.Cohort.open(workspace), key=lambda tube: -len(tube.events))
    model = cs.GateEnsemble().fit(tubes[1:4])
    # As the workspace compensates and names it, or its plots would be nearly empty.
    cs.write_fcs(tmp_path / "tube.fcs", tubes[0])
    (tmp_path / "files").mkdir()
    for k in range(FILES):
        (tmp_path / f"files/{k}.fcs").symlink_to(tmp_path / "tube.fcs")
    out = cs.run_predict(model, tmp_path / "files", tmp_path / "out").folder
    print(f"\n{FILES} files of {len(tubes[0].events):,} events, {len(model.populations_)} gates")

    def timed(name, action, drawn):
        start = time.perf_counter()
        action()
        page.wait_for_selector(drawn)
        print(f"  {name}: {time.perf_counter() - start:.2f} s")

    with chromium() as browser, visit(browser) as context:
        page = context.new_page()
        gates, report = out / "gates.html", out / "report.html"
        name = f"gates.html, {gates.stat().st_size / 1e6:.0f} MB, to its first gate (target 2 s)"
        timed(name, lambda: page.goto(gates.as_uri()), "#editor .grip")
        timed("the other view", lambda: page.keyboard.press("v"), "main figure:nth-child(9) canvas")
        last = page.locator("main figure").last
        timed("its last plot", last.scroll_into_view_if_needed, f"figure:nth-child({FILES}) canvas")
        name = f"report.html, {report.stat().st_size / 1e6:.0f} MB"
        timed(name, lambda: page.goto(report.as_uri()), "canvas")
