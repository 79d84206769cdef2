"""A cached property for objects that each belong to one sample."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


class cached_per_sample(functools.cached_property[T]):
    """In Python 3.11 all objects share a `cached_property`'s lock, so samples would take turns."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = nullcontext()
