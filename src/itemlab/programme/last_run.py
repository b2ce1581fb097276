"""What a run's folder says of one test: whether it is done, what it waits for, and whether its inputs have changed."""

import tomllib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import polars as pl

from itemlab.core.errors import InputError
from itemlab.core.manifest import MANIFEST, EarlierRun, digest
from itemlab.programme.decisions import read_decisions
from itemlab.programme.project import read_project
from itemlab.responses.decisions import Decision
from itemlab.tables.files import read_document, split_sheet


@dataclass(frozen=True, slots=True)
class Waiting:
    """A doubt with the decision that would settle it, or a refusal, which has none."""

    step: str
    message: str
    proposal: Decision | None


@dataclass(frozen=True, slots=True)
class LastRun:
    test: str
    status: str
    steps: list[str]
    calibration: str | None  # as a path within the run's folder
    waiting: list[Waiting]
    inputs: dict[str, Any]

    @classmethod
    def read(cls, folder: Path, test: str) -> Self | None:
        """None if the folder holds no run of this test."""
        run = EarlierRun.of(folder)
        if run.command != "run" or test not in (summary := read_document(folder / MANIFEST)[0])["tests"]:
            return None
        waiting = []
        if run.is_unchanged("waiting.csv"):
            rows = pl.read_csv((folder / "waiting.csv").read_bytes(), infer_schema=False).filter(test=test)
            waiting = [
                Waiting(step, text, _proposal(lines, test))
                for step, text, lines in rows["step", "in_words", "lines"].rows()
            ]
        outcome = summary["tests"][test]
        return cls(test, outcome["status"], outcome["steps"], outcome["calibration"], waiting, summary["inputs"])

    def is_current(self, project_file: Path) -> bool:
        """Whether the project file, and the files that it names for this test, are still those that were read."""
        try:
            if _file_digest(project_file) != self.inputs["project"]["sha256"]:
                return False
            planned = next(test for test in read_project(project_file, 0).tests if test.name == self.test)
            files = {f"{self.test}: {role}": split_sheet(path)[0] for role, path in planned.files.items()}
            return all(
                _file_digest(path) == self.inputs[role]["sha256"] for role, path in files.items() if role in self.inputs
            )
        except (InputError, OSError):
            return False


def _proposal(lines: str | None, test: str) -> Decision | None:
    return read_decisions(tomllib.loads(lines)["tests"][test]["decisions"], "waiting.csv")[0] if lines else None


def _file_digest(path: Path) -> str:
    status = path.stat()
    return _remembered_digest(path, status.st_mtime_ns, status.st_size, status.st_ino)


@lru_cache(maxsize=64)
def _remembered_digest(path: Path, *_version: int) -> str:
    return digest(path)
