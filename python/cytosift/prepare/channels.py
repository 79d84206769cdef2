"""What kind of signal a channel carries, and the scale of the instrument that recorded it."""

import re
from functools import lru_cache

from cytosift._util.names import name_key
from cytosift.data import keywords as fcs
from cytosift.data.header import Header

_BOOKKEEPING = re.compile(
    r"time(\d|stamp|[ _(-].*)?|hdr-(t|ce|se|v)|unnamed: \d+|__index_level_\d+__|"
    r"(event|cell|row|file|sample)s?[ _.-]?(#|no\.?|nr|num|number|id|index|count)|"
    r"events?|index|id|label|#|gate:.*|"
)
_SCATTER = re.compile(r"([a-z]{1,6}[ _-]?)?(fsc|ssc)\d*(?![a-z]{2}).*|[fs]s([ _.-].*)?|.*scatter.*")
_METAL = re.compile(r"\(?[a-z]{1,2}\d{2,3}\)?d[id]")
_MASS = re.compile(r"cytof(?!l)|dvs|helios", re.IGNORECASE)
_SPECTRAL = re.compile(r"aurora|northern|\bnl-|id7000|sa3800|sp6800|discover|xenith", re.IGNORECASE)

MASS_COFACTOR = 5.0
SPECTRAL_COFACTOR = 3000.0
DIGITAL_RANGE = 2.0**18
# By the top of a conventional instrument's scale. One that ends at 32 is a logarithm already.
_COFACTORS = ((32, None), (2e3, 1.0), (2e4, 5.0), (2**19, 150.0), (2**20, 500.0))
_WIDE_COFACTOR = 1000.0


@lru_cache(4096)
def is_bookkeeping(name: str) -> bool:
    """Time, event numbers and the like, which say nothing about a cell."""
    return _BOOKKEEPING.fullmatch(name_key(name)) is not None


def is_scatter(name: str) -> bool:
    return _SCATTER.fullmatch(name_key(name)) is not None


def _top(header: Header, j: int | None) -> float:
    if j is None or not (stored := fcs.stored_range(header.keywords, j)):
        return DIGITAL_RANGE
    top = float(fcs.to_scale(header.keywords, j, stored))
    return top if 1e-9 < top < 1e12 else DIGITAL_RANGE


def scatter_top(header: Header, column: int) -> tuple[float, bool]:
    """The top of the part of a scatter channel's scale that cells use, and if it is logarithmic."""
    j = fcs.channel_numbers(header.keywords, header.channels)[column]
    top = _top(header, j)
    # Accuri and CytoFLEX record seven decades, and cells lie in the lowest eighth.
    return top / 8 if top == 2**24 else top, j is not None and fcs.is_log(header.keywords, j)


def instrument_cofactor(header: Header) -> float | None:
    """The arcsinh cofactor that suits this file's instrument; None if it needs no transform."""
    numbers = dict(
        zip(header.channels, fcs.channel_numbers(header.keywords, header.channels), strict=True)
    )
    signals = [c for c in header.channels if not is_scatter(c) and not is_bookkeeping(c)]
    top = max((_top(header, numbers[channel]) for channel in signals), default=DIGITAL_RANGE)
    cofactor = next((value for limit, value in _COFACTORS if top <= limit), _WIDE_COFACTOR)
    instrument = header.keywords.get("$CYT", "")
    if cofactor is None:
        return None
    if _MASS.search(instrument) or any(_METAL.fullmatch(name_key(c)) for c in signals):
        return MASS_COFACTOR
    return SPECTRAL_COFACTOR if _SPECTRAL.search(instrument) else cofactor
