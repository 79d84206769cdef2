"""Every sample of a cohort gated at once, for notebooks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from cytosift._parallel.mapping import map_samples
from cytosift._util.names import listing
from cytosift.assay.design import Design
from cytosift.cohort.cohort import Cohort
from cytosift.cohort.entry import Entry
from cytosift.data.sample import Sample
from cytosift.errors import SettingError, note
from cytosift.gates.tree import GateTree
from cytosift.gating.fitted_model import FittedModel
from cytosift.gating.result import GatingResult, settled

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult:
    """What `GateEnsemble.predict` found in a cohort.

    Iterating gives each sample's `GatingResult`, and so does indexing, by position or by name.

    Attributes
    ----------
    results
        Those results, in the cohort's order.
    together, control
        As they were given.
    counts, table, responses
        DataFrames, as in `counts.csv`, `table.csv` and `responses.csv`.

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(1, t, events=5_000).sample for t in ("control", "SEB")]
    >>> model = cs.GateEnsemble().fit(tubes[1:])
    >>> study = model.predict(tubes, together="donor", control="stimulation=control")
    >>> len(study.table), bool(study.responses["responder"].any())
    (2, True)
    """

    results: Sequence[GatingResult]
    together: str | None = None
    control: str | None = None

    @cached_property
    def counts(self) -> "pd.DataFrame":
        import pandas as pd

        from cytosift.assay.tables import with_detection_limits

        counts = pd.DataFrame([row for result in self.results for row in result.count_rows()])
        return (
            with_detection_limits(counts, self.control, self.together) if self.control else counts
        )

    @cached_property
    def table(self) -> "pd.DataFrame":
        from cytosift.assay.tables import table

        return table(self.counts)

    @cached_property
    def responses(self) -> "pd.DataFrame":
        from cytosift.assay.tables import responses

        if self.control is None:
            raise SettingError('Responses need controls. Predict with control="COLUMN=VALUE".')
        return responses(self.counts, self.control, self.together)

    def __getitem__(self, key: int | str) -> GatingResult:
        if not isinstance(key, str):
            return self.results[key]
        by_name = {result.sample: result for result in self.results}
        if key not in by_name:
            raise KeyError(f"There is no sample {key!r}. There are {listing(by_name)}.")
        return by_name[key]

    def __iter__(self) -> Iterator[GatingResult]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __repr__(self) -> str:
        return f"StudyResult({listing((result.sample for result in self.results), 5)})"


@dataclass(frozen=True)
class Tubes:
    """Samples without their gates, which are read afresh in each pass over them."""

    entries: Sequence[Entry]

    def __iter__(self) -> Iterator[Sample]:
        return (entry.load(gates=False) for entry in self.entries)


def predict_study(
    model: FittedModel,
    cohort: Cohort,
    populations: Sequence[str] | None,
    together: str | None,
    control: str | None,
    combine: str | Sequence[str] | None,
) -> StudyResult:
    entries = {entry.name: entry for entry in cohort.entries}
    design = Design.of({name: entry.metadata for name, entry in entries.items()}, together, control)
    for text in design.notes:
        note(text)
    shared: dict[str, GateTree] = {}
    for group in (g for g in design.groups if together and len(g.samples) > 1):
        tubes = Tubes([entries[name] for name in group.samples if name not in group.controls])
        controls = Tubes([entries[name] for name in group.controls])
        shared |= dict.fromkeys(group.samples, model.shared_gates(tubes, controls))
    predict = partial(_predict, model, populations, combine, shared)
    results = map_samples(partial(_without_events, predict), cohort.entries, "Predicting")
    return StudyResult(list(results), together, control)


def _predict(
    model: FittedModel,
    populations: Sequence[str] | None,
    combine: str | Sequence[str] | None,
    shared: Mapping[str, GateTree],
    entry: Entry,
) -> GatingResult:
    return model.predict(entry.load(gates=False), populations, (), shared.get(entry.name), combine)


def _without_events(predict: Callable[[Entry], GatingResult], entry: Entry) -> GatingResult:
    """So that a cohort's results take a bit for each event and population, and no more."""
    return settled(predict(entry), partial(predict, entry))
