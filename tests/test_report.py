import base64
import io
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cytosift as cs
from browser import opened
from cytosift.plot.scene import Kind, against_gate
from cytosift.prepare.preparation import Preparation
from cytosift.report import gallery, tables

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


def decoded(address):
    return base64.b64decode(address.partition(",")[2])


@pytest.mark.parametrize("command", ["predict", "validate", "compare", "cluster"])
def test_names_stay_text_and_the_page_needs_nothing_else(pages, command):
    page = Parsed(pages[command])
    tags = [tag for tag, _ in page.tags]
    assert tags.count("script") == 1
    assert not {"u", "em", "br"} & set(tags)
    assert f"{NAME}3" in page.texts
    places = {f"#{name}" for name in page.values("*", "id")}
    for address in page.values("*", "href") + page.values("*", "src"):
        assert address.startswith("data:image/") or address in places
    drawn = [ElementTree.fromstring(decoded(source)) for source in page.values("img", "src")]
    texts = {text.strip() for figure in drawn for text in figure.itertext()} | set(page.texts)
    assert {*MARKERS} & texts
    assert "$x_1$<br>" in {text.strip() for figure in drawn for text in figure.itertext()}
    assert f"cytosift {cs.__version__}" in page.texts


def test_sections_are_in_order_with_flagged_and_skipped_samples_named(pages):
    html = pages["predict"].read_text("utf-8")
    sections = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', html, re.DOTALL))
    assert list(sections)[:6] == ["Summary", "Flagged", "Skipped", "Counts", "Plots", "Gates"]
    assert list(sections)[-1] == "Settings"
    assert "}}6</b>" in sections["Flagged"] and "}}0</b>" not in sections["Flagged"]
    assert "gone.fcs" in sections["Skipped"]


def test_chromium_sorts_and_filters_the_table_and_asks_for_nothing(pages, tmp_path):
    counts = pd.read_csv(pages["predict"].with_name("counts.csv"))
    column = "[...document.querySelectorAll('#Counts tbody tr')].map(r => r.cells[2].textContent)"
    click = "document.querySelectorAll('#Counts th button')[2].click();"
    with opened(pages["predict"], tmp_path) as (evaluate, events):
        expected = [f"{count:,}" for count in sorted(counts["count"])]
        assert evaluate(column) != expected != sorted(expected)
        assert evaluate(click + column) == expected
        assert evaluate(click + column) == expected[::-1]
        faint = evaluate("[...document.querySelectorAll('td.faint')].map(c => +c.textContent)")
        below = counts["count"][counts["count"] < counts["detection_limit"]]
        assert sorted(faint) == sorted(below) != []
        search = "const box = document.querySelector('#Counts input'); box.value = '}}3';"
        search += "box.dispatchEvent(new Event('input'));"
        assert evaluate(search + "document.querySelectorAll('tbody tr[hidden]').length") == 6
        assert evaluate("document.title") == "Predicted populations · cytosift"
        assert evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    methods = [(event.get("method"), event.get("params")) for event in events]
    asked = [p["request"]["url"] for method, p in methods if method == "Network.requestWillBeSent"]
    assert [url for url in asked if not url.startswith("data:")] == [pages["predict"].as_uri()]
    assert not [p for m, p in methods if m in ("Log.entryAdded", "Runtime.exceptionThrown")]


def test_thumbnails_show_the_called_events_where_they_are(pages):
    html = pages["predict"].read_text("utf-8").partition('id="Gates"')[2]
    first = dict(re.findall(r'}}(\d)</b>.*?<image [^>]*href="([^"]+)"', html))
    rich, empty = (np.array(Image.open(io.BytesIO(decoded(first[k])))) for k in "42")
    assert not (empty == Kind.CALLED).any()
    across = {kind: np.nonzero(rich == kind)[1] for kind in (Kind.CALLED, Kind.OTHER)}
    assert across[Kind.CALLED].min() > np.quantile(across[Kind.OTHER], 0.99)


def test_mistakes_are_thinned_as_much_as_agreement():
    events = cs.Sample(np.arange(40_000.0).reshape(-1, 1))
    gate, mistakes = np.arange(40_000) < 9_000, np.arange(8_500, 9_250)
    scene = against_gate(Preparation.plan([events.header]), events, gate, mistakes, 1.0)
    called, missed, extra = (
        scene.events[scene.kinds == Kind[k]] for k in ("CALLED", "MISSED", "EXTRA")
    )
    assert called.max() < 8_500 <= missed.min() <= missed.max() < 9_000 <= extra.min()
    assert (len(missed) + len(extra)) / len(called) == pytest.approx(750 / 8_500, rel=0.02)


def test_a_large_run_keeps_its_flagged_samples_and_a_bounded_page():
    names = [f"s{k}" for k in range(20_000)]
    chosen = gallery.pictured(names, names[-3:], populations=2)
    assert chosen[:3] == names[-3:] and len(set(chosen)) == len(chosen) == 600
    assert "s0" in gallery.pictured(names, names[10_000:], populations=2)
    shown = tables.table(pd.DataFrame({"sample": names, "review": [""] * 19_999 + ["clog"]}))
    assert shown.rows[0].cells == ("s19999", "clog")
    assert (len(shown.rows), shown.left_out) == (5_000, 15_000)


def test_no_report_loads_no_matplotlib_and_a_report_can_follow(model, tmp_path):
    model.save(tmp_path / "model")
    pd.DataFrame(sample(0, 0).events, columns=MARKERS).to_parquet(tmp_path / "a.parquet")
    script = "import sys; from cytosift.cli.app import main; main(standalone_mode=False);"
    script += "assert 'matplotlib' not in sys.modules"
    arguments = ["predict", "model", "a.parquet", "--out", "out", "--no-report"]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    assert not (tmp_path / "out/report.html").exists()
    assert cs.run_predict(model, tmp_path / "a.parquet", tmp_path / "out").reused == 1
    assert "0 events" in (tmp_path / "out/report.html").read_text("utf-8")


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
        assert page.values("img", "src") and not re.search(r"\bnan\b", " ".join(page.texts))
