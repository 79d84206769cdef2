"""A spillover matrix, of a conventional or a spectral instrument."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from cytosift._util.arrays import Doubles
from cytosift._util.names import name_key, r_key, without_prefix

IMPLAUSIBLE = 10
"""A dye this many times as bright in another detector as in its own is a mistake of units."""


@dataclass(frozen=True, eq=False)
class Spillover:
    """The share of each row's signal that each column's detector sees.

    Two are equal if they hold the same numbers for the same channels, in whatever order.

    Attributes
    ----------
    residuals
        The detectors whose place no dye takes. Unmixing leaves in them what no dye explains.
    """

    channels: tuple[str, ...]
    matrix: Doubles
    residuals: tuple[str, ...] = ()

    @classmethod
    def of_spectra(
        cls,
        detectors: Sequence[str],
        columns: Sequence[int],
        spectra: Doubles,
        weights: Doubles | None = None,
    ) -> "Spillover":
        """From a row of `spectra` per dye. Each dye takes the place of the detector in `columns`.

        With fewer dyes than detectors, further rows make the matrix square. Its inverse then
        unmixes the dyes by least squares, in which each detector counts by its `weights`.
        """
        matrix = np.eye(len(detectors))
        if len(spectra) < len(detectors):
            roots = np.ones(len(detectors)) if weights is None else np.sqrt(weights)
            matrix -= (roots[:, None] * np.linalg.pinv(spectra * roots)) @ spectra
        matrix[list(columns)] = spectra
        residuals = tuple(name for j, name in enumerate(detectors) if j not in columns)
        return cls(tuple(detectors), matrix, residuals)

    def spelled_as(self, channels: Sequence[str]) -> "Spillover":
        """With a sample's names for the channels that R has respelled."""
        held = {*map(name_key, channels)}
        if all(name_key(name) in held for name in self.channels):
            return self
        own = {r_key(channel): without_prefix(channel) for channel in channels}
        names = (n if name_key(n) in held else own.get(r_key(n), n) for n in self.channels)
        return replace(self, channels=tuple(names))

    @property
    def inverse(self) -> Doubles | None:
        """None if the matrix cannot be inverted."""
        return _inverse(self.matrix.astype(np.float64).tobytes(), len(self.channels))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the matrix to five decimals; empty if it changes nothing."""
        steps = np.rint(np.clip(self.matrix, -1e9, 1e9) * 1e5).astype("<i8")
        mixed = steps != np.eye(len(steps)) * 1e5
        keys = [name_key(channel) for channel in self.channels]
        order = sorted(np.flatnonzero(mixed.any(0) | mixed.any(1)), key=keys.__getitem__)
        if not order:
            return ""
        content = repr([keys[j] for j in order]).encode() + steps[np.ix_(order, order)].tobytes()
        return hashlib.sha256(content).hexdigest()[:32]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spillover) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"Spillover({len(self.channels)} channels)"


NO_COMPENSATION = Spillover((), np.eye(0))


@lru_cache(16)
def _inverse(values: bytes, size: int) -> Doubles | None:
    matrix = np.frombuffer(values).reshape(size, size)
    with np.errstate(all="ignore"):
        if not np.linalg.cond(matrix, 1) < 1e8 or np.abs(matrix).max() < 1e-9:
            return None
    return np.linalg.inv(matrix).astype(np.float64)
