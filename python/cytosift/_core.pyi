from collections.abc import Sequence
from typing import final

from cytosift.arrays import Floats

__version__: str

@final
class Job:
    def __new__(cls, threads: int) -> Job: ...
    @property
    def threads(self) -> int: ...
    def cancel(self) -> None: ...

LARGEST_VALUE: float

def prepare_events(
    job: Job,
    events: Floats,
    sources: Sequence[int],
    mixing: Floats | None,
    gains: Sequence[float],
    curved: Sequence[bool],
    out: Floats,
) -> bool: ...
def all_measurable(job: Job, events: Floats) -> bool: ...
