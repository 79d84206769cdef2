"""Each run's pages. They are imported late, since some need pandas."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from cytosift._util.names import listing
from cytosift._util.writing import writing
from cytosift.data.sample import Sample
from cytosift.gates.density import densities
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.result import GatingResult
from cytosift.io.tables.results import Row
from cytosift.qc.flags import FlagTable
from cytosift.report.sample_plots import PlotIndex, as_script, from_script, sample_plots
from cytosift.runs.inputs import Inputs
from cytosift.runs.store.outputs import PRIVATE
from cytosift.runs.store.resume import Run, Task, estimator_settings

if TYPE_CHECKING:
    from cytosift.assay.design import Design
    from cytosift.clustering.clusterer import Clusterer
    from cytosift.evaluation.cross_validation import CrossValidation
    from cytosift.report.page import Page
    from cytosift.similarity.comparison import Comparison
    from cytosift.similarity.difference import Difference

REPORT, GATES_PAGE = "report.html", "gates.html"
PLOTS = f"{PRIVATE}/plots/{{}}.js"
_MOST_NEAREST = 6


class _Record(msgspec.Struct):
    """The part of a sample's record that the pages need."""

    plots: PlotIndex


def record_plots(task: Task, sample: Sample, result: GatingResult) -> dict[str, Any]:
    """Write one sample's plots, and return what its record keeps of them."""
    found = densities(sample, result.gate_tree, result.packed)
    plots, index = sample_plots(task.name, result.events, result.gate_tree, found)
    index.nearest = list(result.nearest)[:_MOST_NEAREST]
    path = task.path(PLOTS)
    # No need to wait for the disk: the record holds this file's checksum.
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_script(plots))
    return msgspec.structs.asdict(index)


def report_labels(
    run: Run,
    model: "GateEnsemble | Clusterer",
    counts: Sequence[Row],
    flags: FlagTable,
    inputs: Inputs,
    responses: Sequence[Row] = (),
    design: "Design | None" = None,
) -> None:
    """The report of `predict` or `cluster`, and for gates their own page too."""
    from cytosift.report.page import Page

    settings = estimator_settings(model)
    if not run.finished:
        page = Page("No sample could be used", {"samples": 0}, [], [], [])
    elif isinstance(model, GateEnsemble):
        page = _gating_pages(run, model, counts, flags, responses, design)
        settings["markers"] = list(dict.fromkeys(m for ms in model.markers_.values() for m in ms))
        settings["trained on"] = model.training_samples_
    else:
        from cytosift.report.cluster import cluster_page

        page = cluster_page(model, counts, run.finished)
        settings["markers"] = model.preparation_.markers
    _write(run, page, inputs, settings)


def _gating_pages(
    run: Run,
    model: GateEnsemble,
    counts: Sequence[Row],
    flags: FlagTable,
    responses: Sequence[Row],
    design: "Design | None",
) -> "Page":
    """Write gates.html, and return the report."""
    from cytosift.report.gate_page import ShownSample, write_gate_page
    from cytosift.report.predict import Assay, Prediction, predict_page

    folder, shown = run.folder.path, {}
    for entry in run.finished:
        index, script = run.result(entry, _Record).plots, PLOTS.format(run.stems[entry])
        file = str(entry.path.absolute()) if entry.path else ""
        shown[entry.name] = ShownSample(entry.name, file, entry.metadata, index, script)
    gated = model.gated_files()
    with run.folder.publishing(GATES_PAGE) as staged:
        write_gate_page(staged, folder, list(shown.values()), counts, flags, gated)
    control = run.folder.settings.get("control")
    found = Prediction(
        counts,
        flags,
        {name: sample.index for name, sample in shown.items()},
        lambda name: from_script((folder / shown[name].script).read_bytes()),
        Assay(responses, design, control.partition("=")[0].strip()) if design and control else None,
    )
    return predict_page(found, model.populations_, len(model.training_samples_), model.rule_rows())


def report_validation(run: Run, check: "CrossValidation", inputs: Inputs) -> None:
    from cytosift.report.validate import validate_page

    _write(run, validate_page(check), inputs, {})


def report_comparison(
    run: Run,
    comparison: "Comparison",
    found: Sequence["Difference"],
    inputs: Inputs,
) -> None:
    from cytosift.report.compare import compare_page

    page = compare_page(comparison, run.folder.settings["by"], found)
    _write(run, page, inputs, {"markers": comparison.common.preparation.markers})


def _write(run: Run, page: "Page", inputs: Inputs, more: Mapping[str, Any]) -> None:
    from cytosift.report.page import About, write_page

    sources = inputs.paths or [entry.path or entry.name for entry in run.entries]
    settings = {**run.folder.settings, "inputs": sources, **more, **inputs.reading}
    told = {key: _text(value) for key, value in settings.items() if value is not None}
    about = About({key: text for key, text in told.items() if text}, run.failures, run.notes)
    with run.folder.publishing(REPORT) as staged:
        write_page(staged, page, about)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{old}={new}" for old, new in value.items()]
    return listing(value, 200) if isinstance(value, list | tuple) else str(value)
