"""Each run's report.html. The pages are imported late: a run without one needs no Matplotlib."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytosift._util.names import listing
from cytosift.clustering.clusterer import Clusterer
from cytosift.gating.ensemble import GateEnsemble
from cytosift.plot.scene import scenes
from cytosift.qc.flags import FlagTable
from cytosift.runs.inputs import Inputs, Reading
from cytosift.runs.store.resume import Run

if TYPE_CHECKING:
    from cytosift.evaluation.cross_validation import CrossValidation
    from cytosift.report.page import Page
    from cytosift.similarity.comparison import Comparison
    from cytosift.similarity.difference import Difference

REPORT = "report.html"


def report_labels(
    run: Run,
    model: GateEnsemble | Clusterer,
    counts: pd.DataFrame,
    flags: FlagTable,
    inputs: Inputs,
    reading: Reading,
) -> None:
    from cytosift.report.cluster import cluster_page
    from cytosift.report.page import Page
    from cytosift.report.predict import predict_page

    settings = {key: value for key, value in model.get_params().items() if key != "n_jobs"}
    entries = {entry.name: entry for entry in run.finished}
    if not entries:
        page = Page("No sample could be used", {"samples": 0}, [], [], [])
    elif isinstance(model, GateEnsemble):
        page = predict_page(
            model, counts, flags, lambda n: scenes(run.result(entries[n])["preview"])
        )
        settings["markers"] = list(dict.fromkeys(m for ms in model.markers_.values() for m in ms))
        settings["trained on"] = list(dict.fromkeys(s for g in model.groups_ for s in g.samples))
    else:
        page = cluster_page(model, counts, run.finished)
        settings["markers"] = model.preparation_.markers
    _write(run, page, inputs, {**settings, **reading})


def report_validation(run: Run, check: "CrossValidation", inputs: Inputs, reading: Reading) -> None:
    from cytosift.report.validate import validate_page

    _write(run, validate_page(check), inputs, reading)


def report_comparison(
    run: Run,
    comparison: "Comparison",
    found: Sequence["Difference"],
    inputs: Inputs,
    reading: Reading,
) -> None:
    from cytosift.report.compare import compare_page

    page = compare_page(comparison, run.folder.settings["by"], found)
    _write(run, page, inputs, {"markers": comparison.common.preparation.markers, **reading})


def _write(run: Run, page: "Page", inputs: Inputs, more: Mapping[str, Any]) -> None:
    from cytosift.report.page import About, write_page

    sources = inputs.paths or [entry.path or entry.name for entry in run.entries]
    settings = {**run.folder.settings, "inputs": sources, **more}
    told = {key: _text(value) for key, value in settings.items() if value is not None}
    with run.folder.publishing(REPORT) as staged:
        write_page(staged, page, About({k: text for k, text in told.items() if text}, run.failures))


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{old}={new}" for old, new in value.items()]
    return listing(value, 200) if isinstance(value, list | tuple) else str(value)
