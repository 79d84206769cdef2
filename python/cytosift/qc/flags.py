"""A reason why a person should look at a result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cytosift.data.header import Header
from cytosift.prepare.compensation import matrix_for
from cytosift.prepare.preparation import Preparation


class Flag(NamedTuple):
    """One reason for review.

    Attributes
    ----------
    kind
        A short fixed name to filter by, such as "swapped_markers".
    text
        The reason in words, as the `review` column gives it.
    markers
        Those that it is about, if it concerns only some.

    Examples
    --------
    >>> cs.Flag("few_events", "too few events").kind
    'few_events'
    """

    kind: str
    text: str
    markers: tuple[str, ...] = ()


FlagTable = Mapping[str, Mapping[str, Sequence[Flag]]]
"""By sample and population. A comparison has no populations, and uses the name ""."""


def review_text(flags: Iterable[Flag]) -> str:
    """A cell of a table's `review` column."""
    return "; ".join(flag.text for flag in flags)


def compensation_flags(header: Header, preparation: Preparation) -> list[Flag]:
    """Where a file is not compensated as the training files were."""
    return [Flag("compensation", text) for text in matrix_for(header, preparation.overrides)[1]]
