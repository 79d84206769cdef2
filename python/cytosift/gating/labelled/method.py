"""What `GateEnsemble` gives to a gating method, and what it expects back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, Self

from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import subsample_rows
from cytosift.data.sample import Sample
from cytosift.gates.masks import WORD, Words, unpack
from cytosift.gating.intervals import Calibration
from cytosift.gating.labelled.training_set import TrainingSet
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag

if TYPE_CHECKING:
    from cytosift.gating.boundaries.shapes import Outline

# A block holds an eighth of its sample's values, within these limits.
_BLOCK_SHARE, _LEAST_BLOCK, _MOST_BLOCK = 8, 2**19, 2**22


@dataclass(frozen=True)
class Prepared:
    """A new sample. `subsample` has up to 10,000 `rows` in random order; a method may alter it."""

    sample: Sample
    preparation: Preparation
    rows: Indices
    subsample: Floats

    @classmethod
    def of(cls, sample: Sample, preparation: Preparation, seed: int) -> "Prepared":
        rows = subsample_rows(len(sample.events), seed)
        return cls(sample, preparation, rows, preparation.apply(sample, rows))


@dataclass(frozen=True, eq=False)
class Block:
    """A sample's `size` events from `start` on; or only those `rows`, which count from there."""

    sample: Sample
    start: int
    size: int
    rows: Indices | None = None
    _prepared: dict[Preparation, Floats] = field(default_factory=dict, init=False)

    @classmethod
    def all(cls, sample: Sample) -> "Iterator[Block]":
        events, markers = sample.events.shape
        values = min(max(events * markers // _BLOCK_SHARE, _LEAST_BLOCK), _MOST_BLOCK)
        step = WORD * (values // markers // WORD + 1)
        return (cls(sample, start, min(step, events - start)) for start in range(0, events, step))

    def only(self, rows: Indices | None) -> "Block":
        return Block(self.sample, self.start, self.size, rows)

    def part_of(self, words: Words) -> Mask:
        """An entry of the sample's packed mask for each of the `size` events."""
        return unpack(words[self.start // WORD :], self.size)

    def events(self, preparation: Preparation) -> Floats:
        if (events := self._prepared.get(preparation)) is None:
            whole = slice(self.start, self.start + self.size)
            rows = whole if self.rows is None else self.start + self.rows
            events = self._prepared[preparation] = preparation.apply(self.sample, rows)
        return events


class Found(Protocol):
    """One population in one sample. It holds no prepared event, and works only when asked."""

    @property
    def outline(self) -> "Outline | None":
        """Its edges, if those explain it."""

    @property
    def calibration(self) -> Calibration | None: ...

    def scores(self, block: Block) -> tuple[Indices, Floats]:
        """The places of some of the block's events, and their scores. The others score 0."""

    def flags(self, called: Words, parent: Words | None) -> list[Flag]:
        """The method's own reasons to review it, given its final mask and its parent's."""


class Prediction(Protocol):
    """A method applied to one sample. `neighbors` are training samples, nearest first."""

    @property
    def neighbors(self) -> Indices: ...

    @property
    def divergences(self) -> Doubles: ...

    def find(self, numbers: Sequence[int], parent: Words | None) -> Sequence[Found]:
        """Some populations that have the same parent, by their places in the method."""


class Method(Protocol):
    """A fitted way to transfer gates. It sees prepared events only."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self: ...

    def predict(self, prepared: Prepared, eligible: Mask | None) -> Prediction:
        """With neighbours among the `eligible` training samples, or all if `match` is not set."""

    def rivals(self, number: int) -> Sequence[int]:
        """The exclusive siblings that keep an event which this population calls too."""

    def state(self) -> dict[str, Any]: ...

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...
