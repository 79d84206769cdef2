"""What a comparison keeps of each sample, and the common ground on which that is measured."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from cytosift._parallel.mapping import Failure, map_samples
from cytosift._util.arrays import Floats
from cytosift._util.sampling import checked_seed, evenly_spaced, probe_rows
from cytosift.cohort.cohort import Cohort
from cytosift.data.sample import Sample
from cytosift.errors import DataError
from cytosift.prepare.preparation import Preparation
from cytosift.prepare.value_range import Scale
from cytosift.similarity.hellinger import read_probe
from cytosift.similarity.landmarks import POOL_EVENTS, Landmarks

_MOST_SURVEYED = 200
# Over the whole cohort: enough to contrast large groups without reading their files again.
_KEPT_EVENTS = 400_000


@dataclass(frozen=True, eq=False)
class Sketch:
    """A sample's size and signature, some of its prepared events, and reasons to review it."""

    size: int
    signature: Floats
    events: Floats
    concerns: Sequence[str]


@dataclass(frozen=True, eq=False)
class Ground:
    """The markers, scale and landmarks of a cohort. `kept` is the most events in a sketch."""

    preparation: Preparation
    scale: Scale
    landmarks: Landmarks
    seed: int
    kept: int

    @classmethod
    def survey(
        cls,
        cohort: Cohort,
        markers: Sequence[str] | None,
        transform: str | float | None,
        random_state: int,
    ) -> "Ground":
        """From samples spread over the cohort. Unusable events are left for `sketch` to name."""
        require_two(len(cohort))
        headers, seed = cohort.headers(gates=False), checked_seed(random_state)
        preparation = Preparation.plan(headers, markers, transform)
        chosen = evenly_spaced(len(cohort), _MOST_SURVEYED)
        work = partial(read_probe, preparation, seed, -(-POOL_EVENTS // len(chosen)))
        read = list(map_samples(work, (cohort.entries[i] for i in chosen), "Reading", True))
        probes = {i: x for i, x in zip(chosen, read, strict=True) if not isinstance(x, Failure)}
        if isinstance(read[0], Failure) and not probes:
            raise DataError(f"None of the samples can be used. The first: {read[0].message}")
        # One file on another scale would leave a single landmark for all the rest.
        scale, sound = Scale.of(probes.values()), []
        for i, probe in probes.items():
            with suppress(DataError):
                scale.check(headers[i], preparation, probe, may_be_dim=True)
                sound.append(probe)
        if not sound:
            raise DataError("No two samples are on the same scale. Transform them all alike.")
        kept = -(-_KEPT_EVENTS // len(cohort))
        return cls(preparation, scale, Landmarks.of(sound, seed), seed, kept)

    def sketch(self, sample: Sample) -> Sketch:
        header, marks = sample.header, self.landmarks
        probe = self.preparation.apply(sample, probe_rows(header.n_events, self.seed))
        self.scale.check(header, self.preparation, probe, may_be_dim=True)
        signature = marks.signature(marks.standardised(probe))
        concerns = self.preparation.concerns(header)
        return Sketch(header.n_events, signature, probe[: self.kept].copy(), concerns)

    def state(self) -> dict[str, Any]:
        parts = {"preparation": self.preparation.state(), "scale": self.scale.state()}
        return vars(self) | parts | {"landmarks": asdict(self.landmarks)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Ground":
        return cls(
            Preparation.from_state(state["preparation"]),
            Scale.from_state(state["scale"]),
            Landmarks(**state["landmarks"]),
            state["seed"],
            state["kept"],
        )


def require_two(samples: int) -> None:
    if samples < 2:
        raise DataError(f"A comparison needs two usable samples and has {samples}. Give more.")
