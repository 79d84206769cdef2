"""Which populations to learn, within which parents, and on which markers."""

from collections.abc import Iterable, Mapping, Sequence

from cytosift.errors import GateError
from cytosift.header import Header
from cytosift.names import listing
from cytosift.prepare.markers import required_markers, shared_markers


def known_populations(headers: Sequence[Header]) -> list[str]:
    """Every population that some sample has a gate for, in order of appearance."""
    known = list(dict.fromkeys(name for header in headers for name in header.populations))
    if not known:
        raise GateError(
            f"No sample has gates ({listing((h.source for h in headers), 3)}). Give a FlowJo "
            "workspace, a sheet with a `gates` column, or tables with `gate:` or `label` columns."
        )
    return known


def resolve(name: str, known: Sequence[str]) -> str:
    """The known population that a user means, whatever the letter case and outer spaces."""
    alike = [other for other in known if other.strip().casefold() == str(name).strip().casefold()]
    if name in known or len(alike) == 1:
        return name if name in known else alike[0]
    raise GateError(f"No sample has a gate named {name!r}. Choose among: {listing(known, 100)}.")


def common_parents(populations: Iterable[str], headers: Sequence[Header]) -> dict[str, str]:
    """Each population's nearest ancestor in every sample, where it has one."""
    parents: dict[str, str] = {}
    for name in populations:
        lines = [lineage(name, h.parents)[1:] for h in headers if name in h.parents]
        common = [older for line in lines[:1] for older in line if all(older in x for x in lines)]
        if common and name not in lineage(common[0], parents):
            parents[name] = common[0]
    return parents


def lineage(name: str, parents: Mapping[str, str]) -> list[str]:
    """A population, its parent, and so on upwards."""
    return [name, *lineage(parents[name], parents)] if name in parents else [name]


def drawn_on(populations: Iterable[str], headers: Sequence[Header]) -> list[str]:
    """The markers that these gates are known to be drawn on."""
    drawn = (marker for name in populations for marker in required_markers(headers, name))
    return list(dict.fromkeys(drawn))


def by_markers(
    populations: Iterable[str], headers: Sequence[Header], markers: Sequence[str] | None
) -> list[tuple[str, ...]]:
    """Groups of populations whose samples share the same markers."""
    groups: dict[frozenset[str], list[str]] = {}
    for name in populations:
        gated = [header for header in headers if header.gated(name)]
        shared = shared_markers(gated, markers, drawn_on([name], gated))
        groups.setdefault(frozenset(shared), []).append(name)
    return [tuple(group) for group in groups.values()]
