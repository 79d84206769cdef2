import base64
import io
import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cytosift as cs
import small_study
from browser import chromium, visit
from cytosift.assay.design import Design
from cytosift.gates.density import cells_of
from cytosift.report import gallery, tables
from cytosift.report.page import About, Page, write_page
from cytosift.report.predict import Assay, count_plots
from cytosift.report.validate import validate_page

MARKERS = ["<b>CD3</b>", r"$\frac{$", "_CD8 & 细胞", '"><i>IL2']
POPULATION, COLUMN = "</h3><u>rare</u>", "<em>lab"
NAME = "<script>document.title='x'</script>{{ 7*7 }}"


def sample(k, rare, events=4_000):
    rng = np.random.default_rng(k)
    X = rng.normal(size=(events, 4))
    X[: events // 2, 0] += 5
    X[:rare, 3] += 8
    gates, metadata = {POPULATION: np.arange(events) < rare}, {COLUMN: f"$x_{k % 2}$<br>"}
    return cs.Sample(X + k % 2 * 0.5, MARKERS, gates, f"{NAME}{k}", metadata)


def cohort():
    return cs.Cohort.of([sample(k, rare) for k, rare in enumerate([1_200, 90, 0, 30, 200, 8])])


@pytest.fixture(scope="module")
def model():
    return cs.GateEnsemble().fit(cohort())


@pytest.fixture(scope="module")
def pages(model, tmp_path_factory):
    out = tmp_path_factory.mktemp("reports")
    odd = sample(6, 50)
    odd.events[:, 1] += 30
    cs.run_predict(model, [cohort(), cs.Cohort.of(odd), out / "gone.fcs"], out / "predict")
    cs.run_validate(cs.GateEnsemble(), cohort(), out / "validate", by=COLUMN)
    cs.run_compare(cohort(), out / "compare")
    cs.run_cluster(cs.Floptics(), cohort(), out / "cluster")
    return {folder.name: folder / "report.html" for folder in out.iterdir()}


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def values(self, tag, attribute):
        return [a[attribute] for name, a in self.tags if tag in (name, "*") and attribute in a]


@pytest.mark.parametrize("command", ["predict", "validate", "compare", "cluster"])
def test_names_stay_text_and_the_page_needs_nothing_else(pages, command):
    page = Parsed(pages[command])
    tags = [tag for tag, _ in page.tags]
    assert tags.count("script") == 1 + len(page.values("script", "type"))
    assert not {"u", "em", "br"} & set(tags)
    assert f"{NAME}3" in page.texts
    places = {"gates.html", *(f"#{name}" for name in page.values("*", "id"))}
    for address in page.values("*", "href") + page.values("*", "src"):
        assert address.startswith("data:image/") or address in places
    texts = set(page.texts)
    texts |= {str(json.loads(text)) for text in page.texts if text.startswith('{"name"')}
    assert any(marker in text for marker in MARKERS for text in texts)
    assert any(text.endswith("$x_1$<br>") for text in texts)
    assert f"cytosift {cs.__version__}" in page.texts


def test_sections_are_in_order_with_flagged_and_skipped_samples_named(pages):
    html = pages["predict"].read_text("utf-8")
    sections = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', html, re.DOTALL))
    sections.pop("Notes", None)
    assert list(sections)[:6] == ["Summary", "Flagged", "Skipped", "Counts", "Plots", "Gates"]
    assert list(sections)[-1] == "Settings"
    assert "}}6</b>" in sections["Flagged"] and "}}0</b>" not in sections["Flagged"]
    assert "gone.fcs" in sections["Skipped"]


def test_chromium_sorts_and_filters_the_table_and_draws_the_gates(pages):
    counts = pd.read_csv(pages["predict"].with_name("counts.csv"))
    with chromium() as browser, visit(browser) as context:
        page = context.new_page()
        page.goto(pages["predict"].as_uri())
        column = page.locator("#Counts td:nth-child(3)")
        expected = [f"{count:,}" for count in sorted(counts["count"])]
        assert column.all_text_contents() != expected != sorted(expected)
        for order in expected, expected[::-1]:
            page.locator("#Counts th").nth(2).click()
            assert column.all_text_contents() == order
        below = counts["count"][counts["count"] < counts["detection_limit"]]
        faint = page.locator("td.faint").all_text_contents()
        assert sorted(map(int, faint)) == sorted(below) != []
        page.fill("#Counts input", "}}3")
        assert page.locator("tbody tr[hidden]").count() == 6
        assert page.title() == "Predicted populations · cytosift"
        tile = page.locator(page.locator("#Counts tr:not([hidden]) a").get_attribute("href"))
        assert tile.locator("b").text_content() == f"{NAME}3"
        called = counts.set_index("sample")["percent"][f"{NAME}3"]
        assert tile.locator(".label tspan").last.text_content() == f"{called:.3f}%"


def test_a_long_table_is_laid_out_as_it_is_scrolled_and_is_sorted_and_filtered_whole(tmp_path):
    rows = tables.table([{"name": f"{'ab'[k % 2]}{k}", "k": k} for k in range(450)])
    write_page(tmp_path / "report.html", Page("Long", {}, [rows], [], []), About({}))
    with chromium() as browser, visit(browser) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        cells = page.locator("td.n:visible")
        assert cells.count() == 100
        page.fill("input", "b")
        for _ in range(2):
            page.locator("th").nth(1).click()
        odd = [str(k) for k in range(449, 0, -2)]
        for shown in 100, 200:
            assert cells.all_text_contents() == odd[:shown]
            cells.last.scroll_into_view_if_needed()
            cells.nth(shown).wait_for()
        assert cells.all_text_contents() == odd
        page.fill("input", "")
        page.emulate_media(media="print")
        assert cells.all_text_contents() == [str(k) for k in range(449, -1, -1)]


def test_validation_shows_the_events_on_which_the_two_gates_differ(tmp_path):
    tubes = [cs.datasets.cytokine_tube(k, "SEB", events=4_000).sample for k in (1, 2, 3)]
    scores = cs.run_validate(cs.GateEnsemble(["CD4"]), cs.Cohort.of(tubes), tmp_path).table
    html = (tmp_path / "report.html").read_text("utf-8")
    pieces = [json.loads(text) for text in re.findall(r'id="s\d+">(.*?)</script>', html)]
    assert len(pieces) == 3
    for piece in pieces:
        row = scores.set_index(["sample", "population"]).loc[piece["name"], "CD4"]
        (plot,) = (plot for plot in piece["plots"] if plot["gates"][0]["name"] == "CD4")
        missed, extra = (cells_of(base64.b64decode(k["density"]))[2].sum() for k in plot["layers"])
        assert missed == round(row["true"] * (1 - row["recall"]))
        assert extra == round(row["predicted"] * (1 - row["precision"]))
        assert len(plot["others"]) == 1


def test_frequencies_are_of_the_parent_and_join_each_control_to_its_stimulations():
    percents = {"a": {"SEB": 10, "none": 0.01, "pp65": 1}, "b": {"none": 0, "pp65": 0.1, "SEB": 1}}
    metadata = {d + s: {"donor": d, "stim": s} for d, own in percents.items() for s in own}
    row = {"population": "IFNg", "parent": "CD4", "parent_count": 50, "count": 5, "percent": 50.0}
    counts = [
        {"sample": name, **row, "percent_of_parent": percents[own["donor"]][own["stim"]], **own}
        for name, own in metadata.items()
    ]
    responses = [{"sample": "app65", "population": "IFNg", "responder": True}]
    assay = Assay(responses, Design.of(metadata, "donor", "stim=none"), "STIM")
    (plot,) = count_plots(counts, [], assay)[1]
    assert (plot.y.title, list(plot.x.ticks.values())) == ("% of CD4", ["none", "SEB", "pp65"])
    heights = {text: (1 - place) * plot.height for place, text in plot.y.ticks.items()}
    assert list(heights) == ["0", "0.01", "0.1", "1", "10"]
    joining, _, responders, _ = plot.marks
    expected = [
        [heights[f"{own[s]:g}"] for s in ("none", "SEB", "pp65")] for own in percents.values()
    ]
    np.testing.assert_allclose(points(joining)[:, 1], np.ravel(expected), atol=0.1)
    assert points(responders)[:, 1].tolist() == [round(heights["1"])]
    (linear,) = count_plots([row for row in counts if row["percent_of_parent"] >= 1], [])[1]
    assert list(linear.y.ticks.values()) == ["0", "2", "4", "6", "8", "10"]


def points(mark):
    """Of a chart's path, in pixels from the top left."""
    return np.array(re.findall(r"[ML](\S+) ([-\d.]+)", mark.attributes["d"]), float)


def test_agreement_has_manual_counts_across_and_predicted_ones_up():
    check = cs.cross_validate(cs.GateEnsemble(), cohort())
    check.table["predicted"], check.table["true"] = 10, [1, 10, 100, 1_000, 0, 10]
    _, (chart, _) = next(s for s in validate_page(check).sections if s.title == "Plots").blocks
    places = {text: place for place, text in chart.x.ticks.items()}
    drawn = np.concatenate([points(m) for m in chart.marks if "stroke-linecap" in m.attributes])
    assert set(drawn[:, 0]) == {round(chart.width * place) for place in places.values()}
    assert set(drawn[:, 1]) == {round(chart.height * (1 - places["10"]))}


def test_a_cluster_is_drawn_where_its_events_are(tmp_path):
    values = np.random.default_rng(0).normal(np.repeat([[0, 0], [9, 0]], [700, 300], axis=0))
    cs.run_cluster(cs.Floptics(), cs.Cohort.of(cs.Sample(values, ["A", "B"])), tmp_path)
    html = (tmp_path / "report.html").read_text("utf-8")
    (plot,) = json.loads(re.search(r'id="s1">(.*?)</script>', html)[1])["plots"]
    x, _, counts = cells_of(base64.b64decode(plot["layers"][0]["density"]))
    ticks = [
        (at, float(text.replace("\N{MINUS SIGN}", "-"))) for at, text in plot["axes"][0]["ticks"]
    ]
    middle = np.interp(np.average(x + 0.5, weights=counts), *np.transpose(ticks))
    assert counts.sum() == 300 and middle == pytest.approx(values[700:, 0].mean(), abs=0.05)
    image = Image.open(io.BytesIO(base64.b64decode(re.search(r'png;base64,(.*?)"', html)[1])))
    assert np.array(image)[0, 0] == 0 and np.array(image)[1, 0] > 180


def test_no_report_loads_matplotlib_nor_that_of_clusters_pandas(tmp_path):
    small_study.write(tmp_path / "in", range(3), gates=True)
    script = """
import sys, cytosift as cs
from cytosift.clustering.clusterer import Clusterer
cs.run_cluster(Clusterer(), "in", "a")
assert "pandas" not in sys.modules
cs.run_compare("in", "b")
cs.run_validate(cs.GateEnsemble(["Th17"]), "in", "c")
assert "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_every_population_has_its_plot_and_every_note_is_shown(tmp_path):
    tubes = [cs.datasets.cytokine_tube(1, t, events=3_000).sample for t in ("SEB", "control")]
    lone = cs.datasets.cytokine_tube(2, "SEB", events=3_000).sample
    result = cs.run_predict(
        cs.GateEnsemble().fit(tubes[:1]),
        cs.Cohort.of([*tubes, lone]),
        tmp_path,
        together="donor",
        control="stimulation=control",
        combine="IFNg,IL2,TNFa",
    )
    page = Parsed(tmp_path / "report.html")
    assert page.values("svg", "aria-label") == list(result.counts["population"].unique())
    notes = json.loads((tmp_path / "run.json").read_text("utf-8"))["notes"]
    assert notes and all(note["note"] in page.texts for note in notes)
    assert "Responses" in page.values("section", "id")


def test_a_large_run_keeps_its_flagged_samples_and_a_bounded_page():
    names = [f"s{k}" for k in range(20_000)]
    chosen = gallery.pictured(names, names[-3:], plots=2)
    assert chosen[:3] == names[-3:] and len(set(chosen)) == len(chosen) == 200
    assert "s0" in gallery.pictured(names, names[10_000:], plots=2)
    shown = tables.table(pd.DataFrame({"sample": names, "review": [""] * 19_999 + ["clog"]}))
    assert shown.rows[0] == '<tr class="flagged"><td>s19999<td>clog</tr>'
    assert (len(shown.rows), shown.left_out) == (5_000, 15_000)


def test_predicts_pages_load_no_slow_library_and_can_follow_a_run_without_them(model, tmp_path):
    model.save(tmp_path / "model")
    cs.write_fcs(tmp_path / "a.fcs", sample(0, 0))
    assert cs.run_predict(model, tmp_path / "a.fcs", tmp_path / "out", report=False).count_rows
    assert not list(tmp_path.glob("out/*.html"))
    script = "import sys, cytosift; run = cytosift.run_predict('model', 'a.fcs', 'out');"
    script += "assert run.reused == 1 and not {'matplotlib', 'pandas'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("out/*.html"))) == 2


def test_a_run_with_no_usable_sample_says_why(model, tmp_path):
    cs.run_predict(model, tmp_path / "gone.fcs", tmp_path / "out")
    assert "gone" in Parsed(tmp_path / "out/report.html").texts


def test_the_published_methods_and_a_single_marker_get_pages(tmp_path):
    few = cs.Cohort.of([sample(k, 40, 600) for k in range(2)])
    one = {"markers": MARKERS[3:], "method": "paper"}
    cs.run_predict(cs.GateEnsemble(**one).fit(few), few, tmp_path / "a")
    cs.run_validate(cs.GateEnsemble(**one), few, tmp_path / "b")
    cs.run_cluster(cs.Floptics(**one), few, tmp_path / "c")
    cs.run_compare(few, tmp_path / "d", markers=MARKERS[3:])
    for folder in "abcd":
        page = Parsed(tmp_path / folder / "report.html")
        assert page.values("svg", "aria-label")
        assert not re.search(r"\bnan\b", " ".join(page.texts))
