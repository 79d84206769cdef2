"""What `compare` and `suggest` keep of each sample, on a scale that the whole cohort shares."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from cytosift._parallel.mapping import Failure, map_samples
from cytosift._util.arrays import Floats
from cytosift._util.sampling import checked_seed, evenly_spaced, subsample_rows
from cytosift.cohort.cohort import Cohort
from cytosift.cohort.entry import Entry
from cytosift.errors import DataError
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag, compensation_flags
from cytosift.qc.value_range import ValueRange, on_common_scale
from cytosift.similarity.hellinger import read_subsample
from cytosift.similarity.landmarks import POOL_EVENTS, Landmarks

_MOST_READ = 200
# Over the whole cohort: enough to contrast large groups without reading their files again.
_KEPT_EVENTS = 400_000


@dataclass(frozen=True, eq=False)
class SampleSummary:
    """A sample's size and signature, some of its prepared events, and reasons to review it."""

    size: int
    signature: Floats
    events: Floats
    flags: Sequence[Flag]
    has_gates: bool

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "SampleSummary":
        return cls(**{**state, "flags": [Flag(*flag) for flag in state["flags"]]})


@dataclass(frozen=True, eq=False)
class CommonScale:
    """The markers, range and landmarks of a cohort. `kept` is the most events in a summary."""

    preparation: Preparation
    value_range: ValueRange
    landmarks: Landmarks
    seed: int
    kept: int

    @classmethod
    def fit(
        cls,
        cohort: Cohort,
        markers: Sequence[str] | None,
        transform: str | float | None,
        random_state: int,
    ) -> "CommonScale":
        """From samples spread over the cohort. Unusable ones are left for `summarize` to name."""
        require_two(len(cohort))
        headers, seed = cohort.headers(gates=False), checked_seed(random_state)
        preparation = Preparation.plan(headers, markers, transform)
        chosen = evenly_spaced(len(cohort), _MOST_READ)
        work = partial(read_subsample, preparation, seed, -(-POOL_EVENTS // len(chosen)))
        read = list(map_samples(work, (cohort.entries[i] for i in chosen), "Reading", True))
        usable = {i: x for i, x in zip(chosen, read, strict=True) if not isinstance(x, Failure)}
        if isinstance(read[0], Failure) and not usable:
            raise DataError(f"None of the samples can be used. The first: {read[0].message}")
        subsamples = list(usable.values())
        alike = on_common_scale([headers[i] for i in usable], subsamples, preparation, False)
        landmarks = Landmarks.of([subsamples[i] for i in alike], seed)
        kept = -(-_KEPT_EVENTS // len(cohort))
        return cls(preparation, ValueRange.of(subsamples), landmarks, seed, kept)

    def summarize(self, entry: Entry, gates: bool = False) -> SampleSummary:
        """With `gates`, its gate files are read too, to tell whether it has any."""
        sample = entry.load(gates)
        header, landmarks = sample.header, self.landmarks
        events = self.preparation.apply(sample, subsample_rows(header.n_events, self.seed))
        self.value_range.require(header, self.preparation, events)
        return SampleSummary(
            header.n_events,
            landmarks.signature(events),
            events[: self.kept].copy(),
            compensation_flags(header, self.preparation),
            any(mask.any() for mask in sample.gates.values()),
        )

    def state(self) -> dict[str, Any]:
        parts = {"preparation": self.preparation.state(), "value_range": self.value_range.state()}
        return vars(self) | parts | {"landmarks": asdict(self.landmarks)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "CommonScale":
        return cls(
            Preparation.from_state(state["preparation"]),
            ValueRange.from_state(state["value_range"]),
            Landmarks(**state["landmarks"]),
            state["seed"],
            state["kept"],
        )


def require_two(samples: int) -> None:
    if samples < 2:
        raise DataError(f"A comparison needs two usable samples and has {samples}. Give more.")
