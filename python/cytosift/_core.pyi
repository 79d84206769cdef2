from typing import final

__version__: str

@final
class Job:
    def __new__(cls, threads: int) -> Job: ...
    @property
    def threads(self) -> int: ...
    def cancel(self) -> None: ...
