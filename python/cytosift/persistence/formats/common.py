"""What schemas are made of, and the parts that both kinds of model have."""

from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec
import numpy as np

from cytosift.persistence.container import State


class Schema(msgspec.Struct, forbid_unknown_fields=True):
    """The keys of a part of a model's state, and the type of each."""


class Array:
    """Stands for a NumPy array whose type is one of `codes`."""

    codes: ClassVar[tuple[str, ...]] = ()


class Floats(Array):
    codes = ("f4",)


class Doubles(Array):
    codes = ("f8",)


class Integers(Array):
    codes = ("u1", "u2", "u4", "i4", "i8")


class Booleans(Array):
    codes = ("b1",)


def validate(state: Mapping[str, Any], schema: type[Schema]) -> None:
    """Raise ValueError unless `state` has exactly the keys and types of `schema`."""
    msgspec.convert(_plain(state), schema, dec_hook=_array)


def renamed(state: State, **old_names: str) -> State:
    """`state` with some keys renamed, given as new="old"."""
    new_names = {old: new for new, old in old_names.items()}
    return {new_names.get(key, key): value for key, value in state.items()}


def _plain(value: Any) -> Any:
    """With Python's numbers for NumPy's, as they are stored."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return value.item() if isinstance(value, np.generic) else value


def _array(kind: type[Array], value: Any) -> Array:
    if not isinstance(value, np.ndarray) or value.dtype.str[1:] not in kind.codes:
        raise TypeError(f"expected an array of {kind.__name__.lower()}")
    return kind()


class MarkerV1(Schema):
    name: str
    names: list[str]
    detectors: list[str]


class OverrideV1(Schema):
    fingerprint: str
    unanimous: bool
    channels: list[str] | None = None
    matrix: Doubles | None = None


class PreparationV1(Schema):
    markers: list[MarkerV1]
    divisors: list[float]
    curved: list[bool]
    precedents: list[OverrideV1]


class PreparationV2(Schema):
    markers: list[MarkerV1]
    divisors: list[float]
    curved: list[bool]
    overrides: list[OverrideV1]


def preparation_to_v2(state: State) -> State:
    return renamed(state, overrides="precedents")


class ValueRangeV1(Schema):
    size: Doubles
    low: Doubles
    high: Doubles
    narrowest: Doubles


class StainingV1(Schema):
    profiles: Floats
    limits: Doubles


class ReviewV1(Schema):
    staining: StainingV1
    least_events: int
    usual_events: int
