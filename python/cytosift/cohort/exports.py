"""Giving gates back to other programs: a FlowJo workspace, or Gating-ML."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from cytosift._util.files import as_path
from cytosift._util.names import listing
from cytosift._util.writing import atomic_path
from cytosift.cohort.cohort import Cohort, PathLike, Source, Sources
from cytosift.cohort.entry import Entry
from cytosift.data.sample import Sample
from cytosift.errors import GateError, OutputError, SettingError, note
from cytosift.gates.kernel import evaluate
from cytosift.gates.tree import GateTree
from cytosift.io.flowjo.writer import WorkspacePart, join_workspace, workspace_part
from cytosift.io.gatingml.writer import GatingMLPlan
from cytosift.qc.flags import review_text


class HasGates(Protocol):
    """A `GatingResult`, or a `Sample` that was read with its gates."""

    @property
    def gate_tree(self) -> GateTree | None: ...


Gates = GateTree | HasGates
Samples: TypeAlias = Sources | Iterable[tuple[Source, Gates]] | Mapping[Source, Gates]


def write_workspace(
    path: PathLike,
    samples: Samples,
    gates: Gates | Iterable[Gates] | Mapping[str, Gates] | None = None,
) -> None:
    """Write a FlowJo 10 workspace, with each sample's matrix, axes, gates and counts.

    The workspace points to the samples' files, and holds no events. Samples with a flagged result
    are also in the group "Flagged". No such workspace has been opened in FlowJo itself.

    Parameters
    ----------
    path
        The .wsp file. One that exists is replaced.
    samples
        A Sample, a Cohort, a path or a list of them. Pairs of a sample and its gates, or a
        mapping from the one to the other, need no `gates`.
    gates
        A `GatingResult` or a `GateTree` for each sample, in order or by sample name; or one tree
        for all. By default, each sample's own `gate_tree`.

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> cs.write_fcs("tube.fcs", tube)
    >>> write_workspace("study.wsp", ["tube.fcs"], [tube.gate_tree])
    >>> cs.Cohort.open("study.wsp")[0].gate_tree["CD4"].kind
    'polygon'
    """
    target = as_path(path)
    if gates is not None and _are_gates(samples) and not _are_gates(gates):
        samples, gates = gates, samples
    cohort, paired = _unpaired(samples)
    _check_is_no_input(target, cohort.entries)
    chosen = _for_each(cohort, paired if gates is None else gates)
    parts = [_part(entry, own) for entry, own in zip(cohort.entries, chosen, strict=True)]
    join_workspace(target, parts)
    _note_left_out(target, "FlowJo", [name for part in parts for name in part.left_out])


def write_gating_ml(path: PathLike, tree: Gates, sample: Sample | None = None) -> None:
    """Write one sample's gates as Gating-ML 2.0.

    Parameters
    ----------
    path
        The .xml file. One that exists is replaced.
    tree
        A `GateTree`, or a `GatingResult` or `Sample` that has one.
    sample
        The sample that the gates are for. With it, the file names that sample's own channels and
        holds its matrix.

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> write_gating_ml("tube.xml", tube.gate_tree)
    """
    target = as_path(path)
    if sample is None and isinstance(tree, Sample):
        sample = tree
    entries = [] if sample is None else Cohort.of(sample).entries
    _check_is_no_input(target, entries)
    header = entries[0].header(gates=False) if entries else None
    plan = GatingMLPlan(_tree_of(tree, "tree"), header)
    with atomic_path(target) as temporary:
        temporary.write_bytes(plan.text().encode())
    _note_left_out(target, "Gating-ML", plan.left_out)


def _is_gates(item: object) -> bool:
    return isinstance(item, GateTree) or (
        hasattr(item, "gate_tree") and not isinstance(item, Sample)
    )


def _are_gates(items: object) -> bool:
    if isinstance(items, list | tuple) and items:
        return all(map(_is_gates, items))
    return _is_gates(items)


def _unpaired(samples: Any) -> tuple[Cohort, list[Any] | None]:
    """The samples, and their gates if those came with them."""
    if _are_gates(samples):
        raise SettingError(
            "A workspace needs the samples as well as their gates. "
            "Call write_workspace(path, samples, results)."
        )
    if isinstance(samples, Mapping) and all(map(_is_gates, samples.values())):
        samples = list(samples.items())
    elif isinstance(samples, Mapping) and all(isinstance(v, tuple) for v in samples.values()):
        named = Cohort.of({name: pair[0] for name, pair in samples.items()})
        return named, [pair[1] for pair in samples.values()]
    elif isinstance(samples, tuple) and len(samples) == 2 and _is_gates(samples[1]):
        samples = [samples]
    elif isinstance(samples, Iterator | ItemsView):
        samples = list(samples)
    if isinstance(samples, list | tuple) and samples and all(map(_is_pair, samples)):
        pairs = [pair[::-1] if _is_gates(pair[0]) else pair for pair in samples]
        return Cohort(pair[0] for pair in pairs), [pair[1] for pair in pairs]
    return Cohort.of(samples), None


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and any(map(_is_gates, item))


def _for_each(cohort: Cohort, gates: Any) -> Iterator[Any]:
    """Each sample's gates in turn, so that results can be made one at a time."""
    if not len(cohort):
        raise SettingError("There are no samples to write. Give at least one.")
    if gates is None or isinstance(gates, GateTree):
        yield from [gates] * len(cohort)
    elif isinstance(gates, Mapping):
        if absent := [name for name in cohort.names if name not in gates]:
            raise GateError(f"No gates are given for {listing(absent)}, only for {listing(gates)}.")
        yield from (gates[name] for name in cohort.names)
    else:
        each = iter(gates if isinstance(gates, Iterable) else [gates])
        given = 0
        for given, own in enumerate(each, 1):
            if given <= len(cohort):
                yield own
        if given != len(cohort):
            raise GateError(
                f"There are {len(cohort)} samples and gates for {given}. Give gates for each."
            )


def _part(entry: Entry, gates: Any) -> WorkspacePart:
    sample = entry.load(gates=gates is None)
    if gates is None and sample.gate_tree is None:
        raise GateError(
            f"{sample.source} has no drawn gates. Give its result too: "
            "write_workspace(path, samples, results)."
        )
    if _is_gates(gates) and getattr(gates, "events", len(sample.events)) != len(sample.events):
        raise GateError(
            f"The result for {gates.sample!r} is not one of {sample.source}. "
            "Give the results in the order of the samples."
        )
    tree = _tree_of(sample if gates is None else gates, sample.source)
    counts = evaluate(tree.gates, sample.header, sample.events)[0].counts
    review = {name: review_text(flags) for name, flags in getattr(gates, "flags", {}).items()}
    return workspace_part(sample.header, tree, counts, review)


def _tree_of(gates: object, source: str) -> GateTree:
    tree = getattr(gates, "gate_tree", gates)
    if not isinstance(tree, GateTree):
        raise GateError(
            f"{source}: {gates!r:.60} has no drawn gates. Give a GateTree, or a GatingResult."
        )
    return tree


def _check_is_no_input(target: Path, entries: Sequence[Entry]) -> None:
    files = {file for entry in entries for file in entry.files}
    files |= {entry.sample.path for entry in entries if entry.sample and entry.sample.path}
    if target.exists() and any(file.exists() and target.samefile(file) for file in files):
        raise OutputError(f"{target} is one of the inputs. Choose another name.")


def _note_left_out(path: Path, program: str, names: Iterable[str]) -> None:
    if distinct := dict.fromkeys(names):
        note(
            f"{path}: {program} has no shape for {listing(distinct, 10)}, or for a gate above, so "
            "only cytosift finds them there. Give other programs their labels, with write_clr."
        )
