"""An FCS file's stored values and keywords, as fcsparser returns them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cytosift._util.arrays import Floats
from cytosift.data import keywords as fcs
from cytosift.data.header import Header
from cytosift.errors import MarkerError


def as_fcs(stored: Header, values: Floats, meta: Mapping[str, Any]) -> tuple[Header, Floats]:
    """The stored values of an FCS file, in whatever column order, as its reader would give them."""
    keywords = fcs.tidy(meta)
    # With reformat_meta=True, fcsparser moves the keywords of each channel into a table.
    for column, cells in meta.get("_channels_", {}).items():
        for j, value in enumerate(cells):
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            keywords = fcs.tidy({column.replace("$Pn", f"$P{j + 1}"): text}) | keywords
    channels, markers = fcs.channel_names(keywords)
    order = list(range(len(channels)))
    if [*stored.channels] not in (channels, markers):
        known = {m: j for j, m in enumerate(markers)} | {c: j for j, c in enumerate(channels)}
        if unknown := [column for column in stored.channels if column not in known]:
            raise MarkerError(
                f"{stored.source}: the keywords name no channel {unknown[0]!r}. Pass the frame "
                "with the columns that it was read with."
            )
        order = [known[column] for column in stored.channels]
    events = np.empty_like(values)
    for at, j in enumerate(order):
        events[:, at] = fcs.to_scale(keywords, j, values[:, at])
    header = replace(
        stored,
        channels=tuple(channels[j] for j in order),
        markers=tuple(markers[j] for j in order),
        keywords=keywords,
        raw=True,
        spillover=fcs.spillover(keywords, channels, stored.source),
    )
    return header, events
