"""What every result can do: be written, be shown in a notebook, and give its charts."""

import os
from abc import ABC, abstractmethod
from pathlib import Path

from itemlab.report.folder import Output


class Result(ABC):
    __slots__ = ()

    @abstractmethod
    def _output(self) -> Output: ...

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Write the files that the command writes, all or none, and return the folder."""
        return self._output().write(folder)
