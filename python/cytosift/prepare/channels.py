"""The scale of the instrument that recorded a channel."""

import re

from cytosift.data import keywords as fcs
from cytosift.data.channels import is_bookkeeping, is_scatter, names_isotopes, names_mass_cytometer
from cytosift.data.header import Header

_SPECTRAL = re.compile(r"aurora|northern|\bnl-|id7000|sa3800|sp6800|discover|xenith", re.IGNORECASE)

MASS_COFACTOR = 5.0
SPECTRAL_COFACTOR = 3000.0
DIGITAL_RANGE = 2.0**18
# By the top of a conventional instrument's scale. One that ends at 32 is a logarithm already.
_COFACTORS = ((32, None), (2e3, 1.0), (2e4, 5.0), (2**19, 150.0), (2**20, 500.0))
_WIDE_COFACTOR = 1000.0


def _top(header: Header, column: int, j: int | None) -> float:
    top = fcs.scale_top(header.keywords, j) or header.state.tops.get(header.channels[column], 0)
    return top if 1e-9 < top < 1e12 else DIGITAL_RANGE


def scatter_top(header: Header, column: int) -> tuple[float, bool]:
    """The top of the part of a scatter channel's scale that cells use, and if it is logarithmic."""
    j = fcs.channel_numbers(header.keywords, header.channels)[column]
    top = _top(header, column, j)
    # Accuri and CytoFLEX record seven decades, and cells lie in the lowest eighth.
    return top / 8 if top == 2**24 else top, j is not None and fcs.is_log(header.keywords, j)


def instrument_cofactor(header: Header) -> float | None:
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
