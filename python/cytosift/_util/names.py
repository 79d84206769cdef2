"""How names are compared: people and programs spell the same channel or column in several ways."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

_COMPENSATED = re.compile(r"\s*(?:FJ)?Comp-", re.IGNORECASE)


def is_compensated(channel: str) -> bool:
    """Whether the name says that FlowJo has compensated this channel already."""
    return _COMPENSATED.match(channel) is not None


def without_prefix(channel: str) -> str:
    """The detector's own name, without `Comp-` or `FJComp-`."""
    prefix = _COMPENSATED.match(channel)
    return channel[prefix.end() :] if prefix else channel


def plain(name: str) -> str:
    """Without the differences that cannot be seen: kinds of space, and how accents are stored."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def text_key(text: str) -> str:
    """Equal for two spellings of one file, sample, column or value."""
    return unicodedata.normalize("NFKC", " ".join(text.split())).casefold()


@lru_cache(4096)
def name_key(name: str) -> str:
    """Equal for two spellings of one marker or detector. FlowJo writes a slash as `_`."""
    return plain(without_prefix(name)).casefold().replace("/", "_")


@lru_cache(4096)
def r_key(name: str) -> str:
    """Equal for a name and what R makes of it: FITC-A becomes FITC.A, and 530/30-A X530.30.A."""
    dotted = re.sub(r"[\W_]", ".", name_key(name))
    return re.sub(r"^(?:(?:fj)?comp\.)?(?:x(?=[\d.]))?", "", dotted)


@lru_cache(4096)
def population_key(name: str) -> str:
    """Equal for two spellings of one population."""
    return plain(name).casefold()


def spelled(population: str, names: Collection[str]) -> str | None:
    """How `names` spells a population, if it holds it."""
    if population in names:
        return population
    key = population_key(population)
    return next((name for name in names if population_key(name) == key), None)


def as_names(names: object) -> list[str]:
    """One name or several, as a list."""
    if isinstance(names, Iterable) and not isinstance(names, str):
        return [str(name) for name in names]
    return [str(names)]


def unnamed(width: int) -> tuple[str, ...]:
    """What the columns of a bare array are called."""
    return tuple(f"x{j}" for j in range(width))


def source_name(name: str, path: object) -> str:
    """How a message names a sample."""
    return str(path) if path else f"Sample {name!r}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(names: Iterable[object], most: int = 40) -> str:
    """Names for a message."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


class Metadata(dict[str, Any]):
    """Keeps its keys as they were typed, and finds them in any letter case."""

    def _typed(self, key: object) -> Any:
        if super().__contains__(key):
            return key
        return next((k for k in self if str(k).casefold() == str(key).casefold()), key)

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(self._typed(key))

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(self._typed(key), value)

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self._typed(key))

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(self._typed(key), default)
