"""Which transform each marker of a study gets: a divisor, and then arcsinh or nothing."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from cytosift._util.names import listing
from cytosift.data import keywords as fcs
from cytosift.data.channels import is_bookkeeping, is_scatter, names_isotopes, names_mass_cytometer
from cytosift.data.header import Header
from cytosift.errors import SettingError
from cytosift.prepare.panel import Channel, Marker, locate

_SPECTRAL = re.compile(r"aurora|northern|\bnl-|id7000|sa3800|sp6800|discover|xenith", re.IGNORECASE)

MASS_COFACTOR = 5.0
SPECTRAL_COFACTOR = 3000.0
DIGITAL_RANGE = 2.0**18
# By the top of a conventional instrument's scale. One that ends at 32 is a logarithm already.
_COFACTORS = ((32, None), (2e3, 1.0), (2e4, 5.0), (2**19, 150.0), (2**20, 500.0))
_WIDE_COFACTOR = 1000.0
PAPER_COFACTOR = 100.0
# A linear channel's whole scale becomes this many units, about what arcsinh leaves of the others.
_LINEAR_UNITS = 5.0
_UNCHANGED = (1.0, False)

Curve = tuple[float, bool]
"""A divisor, and whether arcsinh follows."""


def is_divisor(value: float) -> bool:
    return 1e-3 <= value <= 1e12


def given_curves(
    features: Sequence[Marker], some: Sequence[Header], transform: str | float
) -> list[Curve]:
    """What the user's `transform` means for each feature, whatever state the values are in."""
    if str(transform).strip().casefold() == "none":
        return [_UNCHANGED] * len(features)
    try:
        cofactor = math.nan if isinstance(transform, bool) else float(transform)
    except (TypeError, ValueError):
        cofactor = math.nan
    if not is_divisor(cofactor):
        raise SettingError(
            f"transform is {transform!r}; give 'none', or an arcsinh cofactor such as 150."
        )
    return _commonest([_curve(h, c, cofactor) for c in locate(features, h)] for h in some)


def default_curves(
    features: Sequence[Marker], headers: Sequence[Header], some: Sequence[Header], paper: bool
) -> tuple[list[Curve], list[str]]:
    """The curves that suit most of `some` of the files, and notes on any that are not the rule."""
    _check_clear(headers)
    linear = [header for header in some if header.raw or header.state.linear]
    if not linear:
        return [_UNCHANGED] * len(features), []
    usual = Counter(map(_instrument_cofactor, linear)).most_common(1)[0][0]
    cofactor = PAPER_COFACTOR if paper else usual
    curves = _commonest(
        [
            _curve(h, channel, cofactor, h.state.span or _LINEAR_UNITS)
            if cofactor and (h.is_linear(channel.name) or channel.name in h.state.auxiliary)
            else _UNCHANGED
            for channel in locate(features, h)
        ]
        for h in some
    )
    pairs = list(zip(features, curves, strict=True))
    notes = []
    done = [header.name for header in headers if header.raw and header.state.span]
    if done and (kept := [feature.name for feature, curve in pairs if curve == _UNCHANGED]):
        notes.append(
            f"Not transformed again, since they are transformed in {listing(done, 3)}: "
            f"{listing(kept)}. Set transform to choose otherwise."
        )
    tables = [header.name for header in headers if not header.raw and header.state.linear]
    if tables and (curved := [feature.name for feature, curve in pairs if curve[1]]):
        notes.append(
            f"Transformed by arcsinh with cofactor {cofactor:g}, since they are linear in "
            f"{listing(tables, 3)}: {listing(curved)}. Set transform to choose otherwise."
        )
    return curves, notes


def _check_clear(headers: Sequence[Header]) -> None:
    raw = next((header for header in headers if header.raw and not header.state.span), None)
    table = next((h for h in headers if not h.raw and not h.state.linear), None)
    if raw and table:
        raise SettingError(
            f"{raw.source} holds instrument values, but {table.source} is a table, which is taken "
            "as already transformed. Set transform to 'none' or a cofactor, to treat all alike."
        )
    unclear = [header for header in headers if header.state.unclear]
    if 2 * len(unclear) > len(headers):
        raise SettingError(
            f"{unclear[0].source}: its values may be linear, or transformed already. Set transform "
            "(--transform) to 'none' to use them as they are, or to an arcsinh cofactor such as 5."
        )


def _commonest(files: Iterable[list[Curve]]) -> list[Curve]:
    return [Counter(options).most_common(1)[0][0] for options in zip(*files, strict=True)]


def _curve(header: Header, channel: Channel, cofactor: float, span: float = _LINEAR_UNITS) -> Curve:
    if any(is_scatter(name) or is_bookkeeping(name) for name in (channel.name, channel.marker)):
        top, logarithmic = _scatter_top(header, channel.column)
        if not logarithmic:
            # Beside values that another program has transformed, scatter spans as much as they do.
            units = _LINEAR_UNITS * 4 ** round(math.log(span / _LINEAR_UNITS, 4))
            return max(top / units, 1e-3), False
    return cofactor, True


def _top(header: Header, column: int, j: int | None) -> float:
    top = fcs.scale_top(header.keywords, j) or header.state.tops.get(header.channels[column], 0)
    return top if 1e-9 < top < 1e12 else DIGITAL_RANGE


def _scatter_top(header: Header, column: int) -> tuple[float, bool]:
    """The top of the part of a scatter channel's scale that cells use, and if it is logarithmic."""
    j = fcs.channel_numbers(header.keywords, header.channels)[column]
    top = _top(header, column, j)
    # Accuri and CytoFLEX record seven decades, and cells lie in the lowest eighth.
    return top / 8 if top == 2**24 else top, j is not None and fcs.is_log(header.keywords, j)


def _instrument_cofactor(header: Header) -> float | None:
    """The arcsinh cofactor that suits this file's instrument; None if it needs no transform."""
    numbers = fcs.channel_numbers(header.keywords, header.channels)
    tops = [
        _top(header, column, numbers[column])
        for column, name in enumerate(header.channels)
        if not (is_scatter(name) or is_bookkeeping(name) or name in header.state.auxiliary)
        if header.is_linear(name)
    ]
    top = max(tops, default=DIGITAL_RANGE)
    cofactor = next((value for limit, value in _COFACTORS if top <= limit), _WIDE_COFACTOR)
    if cofactor is None:
        return None
    named = names_isotopes(header.channels, header.markers)
    if header.state.mass or named or names_mass_cytometer(header.keywords):
        return MASS_COFACTOR
    return SPECTRAL_COFACTOR if _SPECTRAL.search(header.keywords.get("$CYT", "")) else cofactor
