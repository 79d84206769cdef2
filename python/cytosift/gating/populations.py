"""Which populations to learn, within which parents, and on which markers."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from cytosift._util.names import as_names, listing, population_key, spelled
from cytosift.data.header import Header
from cytosift.errors import GateError, SettingError, note
from cytosift.prepare.markers import required_markers, shared_markers
from cytosift.prepare.panel import locate, panel_of
from cytosift.prepare.preparation import Preparation


def known_populations(headers: Sequence[Header]) -> list[str]:
    """Every population that some sample has a gate for, as first spelled and in that order."""
    spellings: dict[str, dict[str, None]] = {}
    for name in dict.fromkeys(name for header in headers for name in header.populations):
        spellings.setdefault(population_key(name), {})[name] = None
    known = [name for alike in spellings.values() for name in _distinct([*alike], headers)]
    if not known:
        raise GateError(
            f"No sample has gates ({listing((h.source for h in headers), 3)}). Give a FlowJo "
            "workspace, a sheet with a `gates` column, or tables with `gate:` or `label` columns."
        )
    return known


def _distinct(alike: list[str], headers: Sequence[Header]) -> list[str]:
    """Names that differ only in case are one population, unless the samples hold each of them."""
    if len(alike) == 1:
        return alike
    held = {sum(name in header.populations for name in alike): header for header in headers}
    if max(held) == 1:
        return alike[:1]
    if held.keys() <= {0, len(alike)}:
        return alike
    raise GateError(
        f"{held[max(held)].source} has gates whose names differ only in case or spacing "
        f"({listing(map(repr, alike))}), and other samples have only some of them. Spell one "
        "population in one way, and name different ones differently."
    )


def resolve(name: str, known: Sequence[str]) -> str:
    """The known population that a user means, whatever the letter case and outer spaces."""
    alike = [other for other in known if population_key(other) == population_key(str(name))]
    if name in known or len(alike) == 1:
        return name if name in known else alike[0]
    raise GateError(f"No sample has a gate named {name!r}. Choose among: {listing(known, 100)}.")


def chosen(asked: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    """The known populations that a user `asked` for; by default all."""
    wanted = [resolve(name, known) for name in (known if asked is None else as_names(asked))]
    if not wanted:
        raise SettingError(f"populations is empty. Choose among: {listing(known, 100)}.")
    return list(dict.fromkeys(wanted))


def common_parents(populations: Iterable[str], headers: Sequence[Header]) -> dict[str, str]:
    """Each population's nearest ancestor in every sample, where it has one."""
    parents: dict[str, str] = {}
    known = known_populations(headers)
    for name in populations:
        # A gate that a workspace has at its top has no ancestor; a mask alone says nothing.
        placed = [(h, spelled(name, {**h.parents, **h.gate_markers})) for h in headers]
        lines = [
            [spelled(older, known) or older for older in lineage(own, header.parents)[1:]]
            for header, own in placed
            if own is not None
        ]
        common = [older for line in lines[:1] for older in line if all(older in x for x in lines)]
        if common and name not in lineage(common[0], parents):
            parents[name] = common[0]
    return parents


def lineage(name: str, parents: Mapping[str, str]) -> list[str]:
    """A population, its parent, and so on upwards."""
    return [name, *lineage(parents[name], parents)] if name in parents else [name]


def countable(
    populations: list[str], parents: Mapping[str, str], lacks: Mapping[str, Sequence[str]]
) -> list[str]:
    """Those of whose markers a sample `lacks` none; failing any, all, for the error to list."""
    unmet = {
        n: [m for older in lineage(n, parents) for m in lacks.get(older, ())] for n in populations
    }
    kept = [name for name in populations if not unmet[name]]
    if kept and (left := [name for name in populations if unmet[name]]):
        markers = listing(dict.fromkeys(marker for name in left for marker in unmet[name]))
        note(f"Not counted in samples that lack {markers}: {listing(left)}.")
    return kept or populations


def drawn_on(populations: Iterable[str], headers: Sequence[Header]) -> list[str]:
    """The markers that these gates are known to be drawn on."""
    drawn = (marker for name in populations for marker in required_markers(headers, name))
    return list(dict.fromkeys(drawn))


def by_markers(
    populations: Iterable[str], headers: Sequence[Header], markers: Sequence[str] | None
) -> list[tuple[str, ...]]:
    """Groups of populations whose samples share the same markers."""
    groups: dict[frozenset[str], list[str]] = {}

    @cache
    def shared(rows: tuple[int, ...], required: tuple[str, ...]) -> frozenset[str]:
        return frozenset(shared_markers([headers[i] for i in rows], markers, required))

    for name in populations:
        rows = tuple(i for i, header in enumerate(headers) if header.gated(name))
        required = drawn_on([name], [headers[i] for i in rows])
        groups.setdefault(shared(rows, tuple(required)), []).append(name)
    return [tuple(group) for group in groups.values()]


def respelled(headers: Sequence[Header], preparation: Preparation) -> list[str]:
    """In words, the detectors that are not used and that carry several names in these files."""
    names: dict[str, dict[str, list[str]]] = {}
    for header in headers:
        used = locate(preparation.features, header)
        for channel in panel_of(header):
            if channel.label and channel not in used:
                names.setdefault(channel.name, {}).setdefault(channel.marker, []).append(
                    header.name
                )
    return [
        f"{detector} is " + " and ".join(f"{m} in {listing(files, 3)}" for m, files in own.items())
        for detector, own in names.items()
        if len(own) > 1
    ]
