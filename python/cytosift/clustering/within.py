"""The population to which a clustering is confined."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cytosift._util.arrays import Indices
from cytosift.data.sample import Sample
from cytosift.errors import SettingError, UnknownGateError

if TYPE_CHECKING:
    from cytosift.gating.ensemble import GateEnsemble


@dataclass(frozen=True, eq=False)
class Parent:
    """A population that `gating` predicts, or without one, a gate that each sample brings.

    With no name, it is all events.
    """

    name: str | None
    gating: "GateEnsemble | None"

    @classmethod
    def of(cls, within: str | None, gating: "GateEnsemble | None") -> "Parent":
        if gating is None:
            return cls(within, None)
        from cytosift.gating.populations import resolve

        if not hasattr(gating, "populations_"):
            raise SettingError("The gating model must be a fitted one, as `cytosift train` saves.")
        if within is None:
            raise SettingError("A gating model was given; name one of its populations in within.")
        return cls(resolve(within, gating.populations_), gating)

    @property
    def needs_gates(self) -> bool:
        return self.name is not None and self.gating is None

    def rows(self, sample: Sample) -> Indices | None:
        """Of the population's events; None for all."""
        if self.name is None:
            return None
        if self.gating is not None:
            return np.flatnonzero(self.gating.predict(sample, [self.name]).packed[self.name])
        try:
            return np.flatnonzero(sample.gate(self.name))
        except UnknownGateError as error:
            raise UnknownGateError(
                f"{error} The clusters lie within it: give the file with its gates, or cluster "
                "with a gating model that finds them (--model; in Python, gating)."
            ) from None

    @classmethod
    def from_state(cls, within: str | None, gating: Mapping[str, Any] | None) -> "Parent":
        if gating is None:
            return cls(within, None)
        from cytosift.gating.ensemble import GateEnsemble

        return cls.of(within, GateEnsemble.from_state(dict(gating)))
