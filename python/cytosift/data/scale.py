"""Whether a sample's values are linear or transformed already, told from a few thousand events.

The limits here were set on real files of some thirty instruments, and on tables of eight cohorts.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cytosift._util.arrays import Floats, Mask
from cytosift._util.names import is_compensated
from cytosift._util.properties import cached_per_sample
from cytosift.data import keywords as fcs
from cytosift.data.channels import FEWEST_TO_JUDGE
from cytosift.data.header import Header, State

LARGEST_DISPLAYED = 4_200
"""No program's display scale reaches further: FlowJo's has 4,096 channels."""
# No arcsinh, logarithm or logicle exceeds this.
_LARGEST_TRANSFORMED = 16
# On a scale that reaches this far, the noise of a detector alone exceeds any transformed value.
_DIGITAL_RANGE = 2**14
_ANALOGUE = re.compile(r"FACS ?(Calibur|can\b|ort\b|Vantage)", re.IGNORECASE)


@dataclass(frozen=True)
class Channels:
    """Some events of a sample, with a row per channel, and which rows are markers and scatter."""

    header: Header
    values: Floats
    signals: list[int]
    scatter: list[int]
    set_aside: Collection[str] = ()

    @cached_per_sample
    def reach(self) -> Floats:
        return np.asarray(np.abs(self.values).max(axis=1))

    @cached_per_sample
    def lit(self) -> list[int]:
        """The markers that show the scale: they hold more than zeros, and were not set aside."""
        names = self.header.channels
        return [j for j in self.signals if self.reach[j] and names[j] not in self.set_aside]

    @cached_per_sample
    def small(self) -> list[int]:
        return [j for j in self.lit if self.reach[j] <= _LARGEST_TRANSFORMED]

    def transformed(self, done: Sequence[int]) -> State:
        """Scatter and dim channels were transformed with these, if they reach no further."""
        span = float(self.reach[done].max())
        limit = max(2 * span, _LARGEST_TRANSFORMED)
        linear = (j for j in self.signals + self.scatter if self.reach[j] > limit)
        names = frozenset(self.header.channels[j] for j in linear)
        return replace(self.header.state, linear=names, span=span)


def is_marked(header: Header) -> bool:
    """Whether flowCore says that it has transformed some channel."""
    return header.keywords.get("TRANSFORMATION", "").casefold() == "custom"


def instrument_scale(channels: Channels, edited: bool) -> State:
    """The state of an FCS file's values, which are linear unless they plainly are not."""
    header, lit, small = channels.header, channels.lit, channels.small
    state, keywords, marked = header.state, header.keywords, is_marked(header)
    # No transform leaves whole numbers: these are a copy of an instrument's dim integers.
    if small and not marked and not (channels.values[lit] % 1).any():
        small = []
    if not lit or not (small or marked or edited):
        return state
    numbers = fcs.channel_numbers(keywords, header.channels)
    if not edited and any(fcs.datatype(keywords, numbers[j] or 0) == "I" for j in lit):
        return state
    if logs := [j for j in small if fcs.decades(keywords, numbers[j] or 0) and not edited]:
        return _stored_logarithms(channels, logs)
    top = max(fcs.scale_top(keywords, numbers[j]) or _DIGITAL_RANGE for j in lit)
    digital = top >= _DIGITAL_RANGE and not state.mass
    shown = _displayed(channels, digital, marked) if marked or edited else []
    if marked:
        enough = len(lit) / 4 if shown else 1
    elif digital:
        enough = len(lit) / 2
    elif edited or state.mass or top <= 2 * _LARGEST_TRANSFORMED or _below_amplifier(channels):
        enough = len(lit)
    else:
        # Unstained cells on an instrument with a short scale are as small as transformed ones.
        return state
    done = small if len(small) >= enough else shown
    return channels.transformed(done) if done else state


def _below_amplifier(channels: Channels) -> bool:
    """Whether an analogue instrument's markers mostly go below 1, where its amplifiers begin."""
    is_analogue = _ANALOGUE.search(channels.header.keywords.get("$CYT", "")) is not None
    values = channels.values[channels.lit]
    return is_analogue and bool(((values > 0) & (values < 1)).any(axis=1).mean() >= 0.5)


def _stored_logarithms(channels: Channels, logs: list[int]) -> State:
    """Guava stores the logarithm of each detector, mostly beside its linear value."""
    names, state = channels.header.channels, channels.header.state
    twins = {name for name in names if "Log" in name and name.replace("Log", "Lin") in names}
    if all(names[j] in twins for j in logs):
        return replace(state, auxiliary=state.auxiliary | twins)
    return channels.transformed(logs)


def _displayed(channels: Channels, digital: bool, marked: bool) -> list[int]:
    """The markers that are on a display's scale, as FlowJo's biexponential leaves them."""
    lit = channels.lit
    within = [j for j in lit if channels.values[j].max() <= LARGEST_DISPLAYED]
    own = channels.values[within]
    if 2 * len(within) <= len(lit) or own.shape[1] < FEWEST_TO_JUDGE:
        return []
    # It puts zero well up the scale, where no linear channel has its dimmest events.
    lifted = own.min() > 200
    # It ends at 0, which the noise of a digital instrument does not.
    bounded = digital and own.min() >= 0 and np.median(own.max(axis=1)) > 1_500
    if (lifted or bounded) and (len(within) == len(lit) or not _long_tailed(own).any()):
        return within
    return within if marked and digital and _long_tailed(own).mean() < 0.5 else []


def table_scale(channels: Channels) -> State:
    """The state of a table's values, which are taken as they are unless they are plainly linear."""
    header, values, signals = channels.header, channels.values, channels.signals
    state = header.state
    large = [j for j in signals if channels.reach[j] > 100]
    if not large or (not state.mass and _fills_channels(values[large])):
        return state
    tailed = _long_tailed(values[large]).mean()
    beyond = (values[large].max(axis=1) > LARGEST_DISPLAYED).mean() >= 0.5
    exported = channels.scatter or any(map(is_compensated, header.channels))
    if tailed < 0.5 and not (beyond and (tailed >= 0.25 or exported)):
        return state
    small_share = len(channels.small) / len(signals)
    if not state.mass and channels.reach[large].max() <= 1_024:
        return replace(state, unclear=small_share < 0.5)
    tops = {header.channels[j]: _top(values[j]) for j in signals + channels.scatter}
    if small_share > (0.75 if state.mass else 0.5):
        return replace(channels.transformed(channels.small), tops=tops)
    return replace(state, linear=frozenset(tops), tops=tops)


def counts_ions(values: Floats) -> bool:
    """A mass cytometer sees no ion of most markers in most cells, and has no noise below that."""
    if values.min() < -1 or values.max() > 50_000 or (values == np.rint(values)).all():
        return False
    return bool((values <= 0).mean() > 0.1) and not _fills_channels(values)


def _fills_channels(values: Floats) -> bool:
    """Whether values are the channel numbers of a display: within its scale, and spread over it."""
    if values.min() < 0 or values.max() > LARGEST_DISPLAYED:
        return False
    return bool(np.median(np.median(values, axis=1) / values.max(axis=1).clip(min=1)) > 0.04)


def _long_tailed(values: Floats) -> Mask:
    """Per channel, whether many events are squeezed against zero by the bright ones."""
    ordered = np.sort(np.abs(values), axis=1)
    low, top = ordered[:, (np.array([0.15, 0.998]) * ordered.shape[1]).astype(int)].T
    return np.asarray((top > 100) & (low < 0.03 * top))


def _top(values: Floats) -> float:
    """The likely end of the scale of a column that has no $PnR."""
    reach = float(values.max())
    # Only an analogue instrument has a short scale, and it gives no value below zero.
    short = (1_024, 10_000) if values.min() >= 0 else ()
    return next((top for top in (*short, 2**18, 2**20, 2**22) if reach <= 1.1 * top), reach)
