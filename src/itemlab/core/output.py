"""Write a folder of results whole, or leave it as it was."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from itemlab.core.errors import InputError, listing

MANIFEST = "summary.json"
_KEPT = {"calibration.json"}  # stands on its own, and may be the only copy, so another command leaves it


def write_json(document: Mapping[str, Any], path: Path) -> None:
    path.write_text(json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n", encoding="utf-8")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def earlier_run(folder: Path) -> dict[str, Any]:
    """The summary that itemlab last wrote there, if any."""
    try:
        summary = json.loads((folder / MANIFEST).read_bytes())
        return summary if "itemlab_version" in summary and isinstance(summary["files"], dict) else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _earlier_files(folder: Path) -> dict[str, str]:
    if not (summary := earlier_run(folder)):
        return {}
    return {name: digest for name, digest in summary["files"].items() if Path(name).name == name} | {MANIFEST: ""}


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(
        f"{folder} cannot be written: {error.strerror or error}. Close any open result, free some space "
        "or choose another folder."
    )


def require_writable(folder: Path) -> None:
    """Find out before a long job, and not after it. Nothing is left behind."""
    try:
        nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        tempfile.TemporaryDirectory(prefix=".itemlab-", dir=nearest).cleanup()
    except OSError as error:
        raise _unwritable(folder, error) from None


def write_folder(
    folder: Path, files: Mapping[str, Callable[[Path], object]], summary: Mapping[str, Any], inputs: Iterable[Path]
) -> None:
    """Put `files` and the summary, which lists them with their hashes, in the place of an earlier run's.

    An earlier file that is not replaced is removed, unless it was edited since. Inputs and other people's files are
    never touched.
    """
    earlier, sources, names = _earlier_files(folder), [path for path in inputs if path.exists()], {*files, MANIFEST}
    try:
        present = {name for name in {*names, *earlier} if (folder / name).exists()}
        read = {name for name in present if any((folder / name).samefile(path) for path in sources)}
        if clash := read & names:
            raise InputError(
                f"{folder / min(clash)} is an input, and a result would overwrite it. Choose another output folder."
            )
        if foreign := present - earlier.keys():
            raise InputError(
                f"{folder} holds {listing(sorted(foreign))}, which itemlab did not write. Choose another output folder."
            )
        unchanged = {
            name for name in present - names if (folder / name).is_file() and digest(folder / name) == earlier[name]
        }
        with _made(folder), tempfile.TemporaryDirectory(prefix=".itemlab-", dir=folder) as staging:
            for name, write in files.items():
                write(Path(staging, name))
            listed = {name: digest(Path(staging, name)) for name in files} | {
                name: earlier[name] for name in unchanged & (_KEPT | read)
            }
            write_json({**summary, "files": dict(sorted(listed.items()))}, Path(staging, MANIFEST))
            leaving = [name for name in present & names | unchanged - _KEPT - read if (folder / name).is_file()]
            moves = [(folder / name, Path(staging, f"old-{name}")) for name in leaving]
            _move_all(moves + [(Path(staging, name), folder / name) for name in [*files, MANIFEST]])
    except OSError as error:
        raise _unwritable(folder, error) from None


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make the folder, and unmake it if the block fails."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        with suppress(OSError):
            for path in new:
                path.rmdir()
        raise


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    done = 0
    try:
        for done, (source, target) in enumerate(moves):  # noqa: B007
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves[: done + 1]):
            if not source.exists():
                target.replace(source)
        raise
