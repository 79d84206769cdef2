"""What a channel carries, by its keywords, its name, and how its values behave."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from cytosift._util.arrays import Floats
from cytosift._util.names import name_key, without_prefix

_BOOKKEEPING = re.compile(
    r"time(\d|stamp|[ _(-].*)?|hdr-(t|ce|se|v)|unnamed: \d+|__index_level_\d+__|"
    r"(event|cell|row|file|sample)s?[ _.-]?(#|no\.?|nr|num|number|id|index|count)|"
    r"events?|index|id|label|#|gate:.*|"
)
# What instruments, sorters and programs add. Those that this misses are told by their values.
_ADDED = re.compile(
    r"(.*[ _.-]|delta|abs|sys)?time([ _.-].*)?|t[lm]sw|(event[ _]?)?info|"
    r"(index[ _]?)?sort(ed|[ _.-].*|[a-z]*(bits?|word|result|index))?|.*[ _](bits|word)([ _-].*)?|"
    r"drop[ _]?(phase|id).*|(tray|plate|well|index)[ _.]?([xy]|id|row|col(umn)?|location.*)?|"
    r"(event|cell)[ _.]?length|bead[ _.]?dist|bc_separation_dist|mahalanobis_dist|"
    r"remove_from_.*|good_?vs_?bad|original[ _.]?id|residuals?|saturated|"
    r"(t-?sne|opt-?sne|umap)[ _.-]?[xy\d].*|(flowsom|phenograph|(meta)?cluster)([ _.-].*|s|id)?"
)
_GAUSSIAN_PARAMETERS = {"center", "offset", "width", "amplitude"}
_SCATTER = re.compile(
    r"([a-z]{1,6}[ _-]?)?(fsc|ssc)\d*(?![a-z]{2}).*|[fs]s([ _.-].*)?|.*scatter.*|lightloss.*"
)
_DETECTOR = re.compile(r".+[ _.-][ahw]|.*(area|height|log|lin)|fl\d.*|cd\d.*")
_SPECTRAL_DETECTOR = re.compile(r"(uv|v|b|yg|r|imgb)\d\d?( ?\(\d{3}\))?-[ahwt]")
_IMAGE_FEATURE = re.compile(
    r"(size|(max|total) intensity|(long axis|short axis|radial) moment|center of mass|"
    r"eccentricity|diffusivity|correlation|delta com) ?\(.*|.*-t"
)
_ELEMENTS = (
    "Y|Rh|Pd|Cd|In|Sn|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Pb|Bi"
)
_MASS = r"(8\d|1\d\d|20\d)"
_ISOTOPE = re.compile(
    rf"(?<![A-Za-z\d])(({_ELEMENTS})\(?{_MASS}(?!\d)|{_MASS}({_ELEMENTS})(?![a-z]))|"
    r"(?i:^\(?[a-z]{1,2}\d{2,3}\)?d[id]$)"
)
_MASS_CYTOMETER = re.compile(r"cytof(?!l)|dvs|helios", re.IGNORECASE)
# A conventional instrument may call a few detectors B1 or V2; a spectral one has at least these.
_SPECTRAL_DETECTORS = 14
FEWEST_TO_JUDGE = 100
"""Fewer events say nothing about how a channel's values behave."""


class Kind(Enum):
    SIGNAL = auto()
    SCATTER = auto()
    UNMIXED = auto()
    """A dye, in a file that also holds the detectors that it was unmixed from."""
    AUXILIARY = auto()
    """No marker: a clock, a flag, a row number, or a detector beside the unmixed dyes."""
    UNKNOWN = auto()


@lru_cache(4096)
def is_bookkeeping(name: str) -> bool:
    """Time, event numbers and the like, which say nothing about a cell."""
    return _BOOKKEEPING.fullmatch(name_key(name)) is not None


def is_clock(name: str) -> bool:
    """The time at which an event was measured."""
    return name_key(name).startswith(("time", "hdr-t")) and is_bookkeeping(name)


@lru_cache(4096)
def is_scatter(name: str) -> bool:
    return _SCATTER.fullmatch(name_key(name)) is not None


@lru_cache(256)
def names_isotopes(channels: tuple[str, ...], markers: tuple[str, ...]) -> bool:
    """Whether the names are a mass cytometer's. One alone may be a marker, such as Cd103."""
    pairs = zip(channels, markers, strict=True)
    isotopes = [c for c, m in pairs if _ISOTOPE.search(without_prefix(c)) or _ISOTOPE.search(m)]
    if any(name_key(channel).endswith(("di", "dd", "dual")) for channel in isotopes):
        return True
    return sum(not name_key(channel).startswith("cd") for channel in isotopes) >= 3


def names_mass_cytometer(keywords: Mapping[str, str]) -> bool:
    return _MASS_CYTOMETER.search(keywords.get("$CYT", "")) is not None


@lru_cache(256)
def declared_kinds(
    channels: tuple[str, ...],
    markers: tuple[str, ...],
    types: tuple[str, ...],
    features: tuple[str, ...],
    mass: bool,
) -> tuple[Kind, ...]:
    """Each channel's kind, as far as its names, its $PnTYPE and its $PnFEATURE tell."""
    keys = [name_key(channel) for channel in channels]
    types = tuple(text.replace("_", " ").casefold() for text in types)
    kinds = [_kind(*own, mass) for own in zip(channels, markers, types, strict=True)]
    raw = {j for j, text in enumerate(types) if text == "raw fluorescence"}
    unmixed = {j for j, text in enumerate(types) if text == "unmixed fluorescence"}
    derived = {
        j
        for j, feature in enumerate(features)
        if feature.casefold() not in ("", "area", "height", "width")
        or _IMAGE_FEATURE.fullmatch(keys[j])
    }
    if not unmixed:
        raw = {j for j, key in enumerate(keys) if _SPECTRAL_DETECTOR.fullmatch(key)}
        unnamed = {keys[j][:-2] for j in raw if name_key(markers[j]) == keys[j]}
        if len(unnamed) < _SPECTRAL_DETECTORS:
            return tuple(kinds)
        areas = (j for j, key in enumerate(keys) if kinds[j] is Kind.SIGNAL and key[-2:] == "-a")
        unmixed = {j for j in areas if j not in raw and not types[j]}
    unmixed -= derived
    for j, kind in enumerate(kinds):
        if raw and j in unmixed:
            kinds[j] = Kind.UNMIXED
        elif raw and (j in derived or (unmixed and kind is not Kind.SCATTER)):
            kinds[j] = Kind.AUXILIARY
    return tuple(kinds)


def _kind(channel: str, marker: str, declared: str, mass: bool) -> Kind:
    key, names = name_key(channel), (channel, marker)
    if declared in ("time", "index", "classification") or any(map(is_bookkeeping, names)):
        return Kind.AUXILIARY
    if declared.endswith(("scatter", "volume")) or any(map(is_scatter, names)):
        return Kind.SCATTER
    if declared.endswith(("fluorescence", "mass")):
        return Kind.SIGNAL
    if _ADDED.fullmatch(key) or (mass and key in _GAUSSIAN_PARAMETERS):
        return Kind.AUXILIARY
    if _DETECTOR.fullmatch(key) or _ISOTOPE.search(channel):
        return Kind.SIGNAL
    return Kind.AUXILIARY if _ADDED.fullmatch(name_key(marker)) else Kind.UNKNOWN


def added_columns(values: Floats, asked: Sequence[int], in_order: bool) -> list[int]:
    """Those of the `asked` columns whose values behave as no measurement of a cell does.

    `values` has a row per channel, of events in file order. If they are `in_order` of acquisition,
    a measurement cannot rise steadily, as it does in a table that was sorted by it.
    """
    whole = (values == np.rint(values)).all(axis=1)
    own = values[asked]
    steps = np.diff(own, axis=1)
    rises, falls = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
    distinct = 1 + (np.diff(np.sort(own, axis=1), axis=1) != 0).sum(axis=1)
    found = []
    for k, j in enumerate(asked):
        # A clock falls only where it overflows.
        clock = rises[k] > 10 * falls[k] and (in_order or _rises_evenly(own[k]))
        # Where all values are whole, a dim detector has only a few of them too.
        flag = distinct[k] <= (64 if whole[j] and whole.mean() < 0.5 else 3)
        if clock or (flag and (in_order or (whole[j] and own[k].any() and not whole.all()))):
            found.append(j)
    return found


def _rises_evenly(values: Floats) -> bool:
    return bool(np.corrcoef(values, np.arange(len(values)))[0, 1] > 0.99)
