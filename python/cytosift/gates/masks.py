"""Populations' masks, kept as a bit per event."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytosift._util.arrays import Mask

Words = NDArray[np.uint64]
WORD = 64


def pack(mask: Mask) -> Words:
    packed = np.zeros(-(-len(mask) // WORD) * 8, np.uint8)
    packed[: -(-len(mask) // 8)] = np.packbits(mask, bitorder="little")
    return packed.view(np.uint64)


def unpack(words: Words, events: int) -> Mask:
    return np.unpackbits(words.view(np.uint8), count=events, bitorder="little").view(bool)


@dataclass(frozen=True, eq=False)
class PackedMasks(Mapping[str, Mask]):
    """Population name to boolean mask. Each is unpacked when it is asked for."""

    words: Mapping[str, Words]
    counts: Mapping[str, int]
    events: int

    def __getitem__(self, name: str) -> Mask:
        return unpack(self.words[name], self.events)

    def __contains__(self, name: object) -> bool:
        return name in self.words

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self.words)
