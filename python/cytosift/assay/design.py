"""Which tubes belong together, and which of them are negative controls."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cytosift._util.names import listing, plain, population_key, spelled
from cytosift.errors import SettingError

SampleMetadata = Mapping[str, Mapping[str, object]]
"""Sample name to column to value."""


class TubeGroup(NamedTuple):
    """Tubes that are compared with the same controls, such as one donor's.

    Attributes
    ----------
    name
        What messages call it, as in "donor D01".
    samples
        The names of all its samples, controls too.
    controls
        The names of its negative controls.

    Examples
    --------
    >>> Design.of({"a": {"stim": "none"}, "b": {"stim": "CMV"}}, control="stim=none").groups[0]
    TubeGroup(name='the study', samples=('a', 'b'), controls=('a',))
    """

    name: str
    samples: tuple[str, ...]
    controls: tuple[str, ...]


@dataclass(frozen=True)
class Design:
    """A study's groups of tubes. Make one with `Design.of`.

    Attributes
    ----------
    groups
        Every sample is in exactly one.
    notes
        What is amiss, such as a group with no control.

    Examples
    --------
    >>> Design.of({"a": {"donor": "D1"}, "b": {"donor": ""}}, together="donor").notes
    ('There is no donor for b. Each is gated alone.',)
    """

    groups: tuple[TubeGroup, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, metadata: SampleMetadata, together: str | None = None, control: str | None = None
    ) -> "Design":
        """Group samples by their metadata. Letter case and extra spaces do not matter.

        Parameters
        ----------
        metadata
            Each sample's name, and its value in each column.
        together
            The column whose value a group shares, or several with commas between them. A sample
            without a value stands alone. By default the whole study is one group.
        control
            "COLUMN=VALUE", which the negative controls have. Commas part several values.

        Returns
        -------
        Design

        Raises
        ------
        SettingError
            A column is missing, or no sample at all is a control.

        Examples
        --------
        >>> tubes = {"a": {"donor": 1, "stim": "none"}, "b": {"donor": 1, "stim": "CMV"}}
        >>> Design.of(tubes, together="donor", control="stim=none").groups
        (TubeGroup(name='donor 1', samples=('a', 'b'), controls=('a',)),)
        """
        controls, notes = (set(), []) if control is None else _controls(metadata, control)
        members, alone = {"the study": list(metadata)}, list[str]()
        if together is not None:
            members, alone = _members(metadata, together)
        groups = [
            TubeGroup(name, tuple(samples), tuple(s for s in samples if s in controls))
            for name, samples in members.items()
        ]
        if control is not None and (bare := [g.name for g in groups if not g.controls]):
            notes.append(
                f"There is no control ({control}) for {listing(bare, 1000)}. "
                "Those samples are counted, but not tested for a response."
            )
        if alone:
            notes.append(
                f"There is no {together} for {listing(alone, 1000)}. Each is gated alone"
                + ("." if control is None else ", and is not tested for a response.")
            )
        groups += [TubeGroup(s, (s,), (s,) if s in controls else ()) for s in alone]
        return cls(tuple(groups), tuple(notes))


def _members(metadata: SampleMetadata, together: str) -> tuple[dict[str, list[str]], list[str]]:
    """The samples of each group by its name, and those without a value."""
    whole = spelled(together, _columns(metadata)) is not None
    names = [together] if whole else together.split(",")
    columns = {plain(name): _values(metadata, name) for name in names}
    members: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    alone = []
    for sample in metadata:
        if all(values[sample] for values in columns.values()):
            name = " ".join(f"{column} {values[sample]}" for column, values in columns.items())
            members.setdefault(spellings.setdefault(name.casefold(), name), []).append(sample)
        else:
            alone.append(sample)
    return members, alone


def _controls(metadata: SampleMetadata, control: str) -> tuple[set[str], list[str]]:
    """The controls' names, and a note on any value that no sample has."""
    column, _, typed = str(control).partition("=")
    if not plain(column) or not plain(typed):
        raise SettingError(
            f"Give the controls as COLUMN=VALUE, such as stim=none; not {control!r}."
        )
    values = _values(metadata, column)
    keys = {sample: _control_key(value) for sample, value in values.items() if value}
    known = set(keys.values())
    wanted = [typed] if _control_key(typed) in known else list(filter(plain, typed.split(",")))
    chosen = {_control_key(value) for value in wanted}
    absent = [repr(plain(value)) for value in wanted if _control_key(value) not in known]
    message = f"No sample has the control value {listing(absent)} in the column {plain(column)!r}."
    if not chosen & known:
        present = dict.fromkeys(filter(None, values.values()))
        raise SettingError(f"{message} Choose among: {listing(present)}.")
    return {sample for sample, key in keys.items() if key in chosen}, [message] if absent else []


def _control_key(value: str) -> str | float:
    """A dose of 0 may be written 0.0, or 0,0."""
    try:
        number = float(value.replace(",", "."))
    except ValueError:
        return population_key(value)
    return number if math.isfinite(number) else population_key(value)


def _columns(metadata: SampleMetadata) -> Collection[str]:
    return dict.fromkeys(str(column) for own in metadata.values() for column in own)


def _values(metadata: SampleMetadata, column: str) -> dict[str, str]:
    """Each sample's value as text, which is empty where it has none."""
    columns = _columns(metadata)
    if spelled(column, columns) is None:
        choice = f"Choose among: {listing(columns)}." if columns else "Give a sheet of metadata."
        raise SettingError(f"The samples have no column {plain(column)!r}. {choice}")
    return {
        sample: _text(own.get(spelled(column, [str(name) for name in own]) or column))
        for sample, own in metadata.items()
    }


def _text(value: object) -> str:
    if isinstance(value, float):
        # A column of whole numbers turns to floats as soon as it has a gap.
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else plain(str(value))
