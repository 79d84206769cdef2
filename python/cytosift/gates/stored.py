"""Gates in a form that msgspec can write and read, with each spillover matrix stored once."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from cytosift.data.spillover import Spillover
from cytosift.gates.gate import Dimension, Gate


class _Matrix(msgspec.Struct, frozen=True, array_like=True):
    channels: tuple[str, ...]
    rows: list[list[float]]
    residuals: tuple[str, ...] = ()

    def restored(self) -> Spillover:
        size = len(self.channels)
        return Spillover(self.channels, np.array(self.rows).reshape(size, size), self.residuals)


class StoredGates(msgspec.Struct, frozen=True):
    """`uses` has, for each dimension of each gate, the number of its matrix if it has one."""

    gates: list[Gate]
    uses: list[list[int | None]]
    matrices: list[_Matrix]

    @classmethod
    def of(cls, gates: Iterable[Gate]) -> "StoredGates":
        numbers: dict[Spillover, int] = {}

        @cache
        def split(dimension: Dimension) -> tuple[Dimension, int | None]:
            if not isinstance(matrix := dimension.compensation, Spillover):
                return dimension, None
            return replace(dimension, compensation=None), numbers.setdefault(matrix, len(numbers))

        bare, uses = [], []
        for gate in gates:
            parts = [*map(split, gate.dimensions)]
            bare.append(replace(gate, dimensions=tuple([dimension for dimension, _ in parts])))
            uses.append([number for _, number in parts])
        return cls(
            bare, uses, [_Matrix(m.channels, m.matrix.tolist(), m.residuals) for m in numbers]
        )

    def restored(self) -> list[Gate]:
        """Raises ValueError or LookupError if the parts do not fit together."""
        matrices = [matrix.restored() for matrix in self.matrices]
        pairs = zip(self.gates, self.uses, strict=True)
        return [_with_matrices(gate, own, matrices) for gate, own in pairs]


def _with_matrices(gate: Gate, uses: list[int | None], matrices: Sequence[Spillover]) -> Gate:
    dimensions = (
        dimension if number is None else replace(dimension, compensation=matrices[number])
        for dimension, number in zip(gate.dimensions, uses, strict=True)
    )
    return replace(gate, dimensions=tuple(dimensions))


def as_json(value: Any) -> Any:
    """Structs as plain JSON, with "inf" for infinity. `msgspec.convert(strict=False)` reads it."""
    return _finite(msgspec.to_builtins(value))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
