"""The gates that a format cannot state exactly, kept in an element that other programs ignore.

Each is kept beside what was written in its place, and is used only while that is unedited.
"""

import base64
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from cytosift.errors import note
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import GatePath
from cytosift.gates.stored import StoredGates
from cytosift.io.export.compare import same_place, same_scales
from cytosift.io.recorded import RecordedGates
from cytosift.io.xml import Element

_NAMESPACE = "urn:cytosift:gates:1"
ORIGINALS = f"{{{_NAMESPACE}}}originals"
_MAX_BYTES = 256 << 20


class _Record(msgspec.Struct):
    """`gates` has each exact gate, and after it as many written ones as `written` says."""

    gates: StoredGates
    written: list[int]


def originals_element(originals: Sequence[tuple[Gate, Sequence[Gate]]]) -> str:
    """From pairs of a gate and those that were written for it, the one at its own path last."""
    if not originals:
        return ""
    gates = StoredGates.of(gate for exact, written in originals for gate in (exact, *written))
    record = _Record(gates, [len(written) for _, written in originals])
    packed = zlib.compress(msgspec.msgpack.encode(record), 1)
    return f'<originals xmlns="{_NAMESPACE}">{base64.b64encode(packed).decode()}</originals>\n'


def restore_originals(element: Element | None, tree: RecordedGates) -> None:
    """Put back each gate whose stand-in is as it was written. An edited one keeps only its name."""
    if element is None:
        return
    try:
        originals = _decoded(element.text or "")
    except (ValueError, LookupError, zlib.error, msgspec.DecodeError):
        note(f"{tree.source}: cytosift's own record of its gates is damaged, and is not used.")
        return
    added: set[GatePath] = set()
    for exact, written in originals:
        added.update(gate.path for gate in written[:-1])
        if not written and exact.path in tree.gates:
            continue
        if all(_is_unedited(gate, tree.gates) for gate in written):
            with tree.reading(exact.path) as add:
                add(exact)
                tree.exact.add(exact.path)
        elif found := tree.gates.get(exact.path):
            tree.gates[exact.path] = replace(found, name=exact.name, helper=exact.helper)
    needed = {path for gate in tree.gates.values() for path in gate.needs}
    for path in added & tree.gates.keys():
        if path in needed:
            tree.gates[path] = replace(tree.gates[path], helper=True)
        else:
            del tree.gates[path]


def _is_unedited(written: Gate, gates: Mapping[GatePath, Gate]) -> bool:
    found = gates.get(written.path)
    with suppress(ValueError, LookupError):
        return found is not None and same_place(written, found) and same_scales(written, found)
    return False


def _decoded(text: str) -> list[tuple[Gate, list[Gate]]]:
    packed = zlib.decompressobj().decompress(base64.b64decode(text), _MAX_BYTES)
    record = msgspec.msgpack.decode(packed, type=_Record)
    gates, originals, start = record.gates.restored(), [], 0
    if not all(gate.path for gate in gates):
        raise ValueError("a gate has no path")
    for count in record.written:
        originals.append((gates[start], gates[start + 1 : start + 1 + count]))
        start += 1 + count
    return originals
