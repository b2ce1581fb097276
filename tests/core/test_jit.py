"""A kernel is compiled for the types of its annotated parameters, and for no others."""

import os
import sys
import textwrap
from typing import NamedTuple

import numpy as np
import pytest

from itemlab.core import jit
from itemlab.core.arrays import Floats
from itemlab.core.jit import Array2D, Float1D, Int1D, kernel
from itemlab.core.rows import Rows
from tests.support.commands import python


class Selection(NamedTuple):
    rows: Int1D
    weight: float


@kernel
def weighted_sum(values: Array2D[np.float32], selection: Selection, column: int, total: Float1D) -> None:
    for row in selection.rows:
        total[0] += selection.weight * values[row, column]


def test_a_kernel_takes_its_annotated_types_alone():
    values, selection, total = (
        np.arange(6, dtype=np.float32).reshape(3, 2),
        Selection(np.array([0, 2]), 0.5),
        np.zeros(1),
    )
    weighted_sum(values, selection, 1, total)
    assert total[0] == 3
    with pytest.raises(TypeError, match="No matching definition"):
        weighted_sum(values.astype(float), selection, 1, total)


def test_an_array_without_its_dimensions_is_refused():
    def vague(values: Floats) -> None: ...

    with pytest.raises(TypeError, match="A kernel cannot take"):
        kernel(vague)


@pytest.mark.skipif(sys.platform == "win32", reason="the cache folder is found in another way")
def test_kernels_run_where_they_cannot_be_cached(tmp_path, monkeypatch):
    """As in a read-only install with no home folder. Files stand where the folders would be, which stops root too."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "example.py").write_text(
        "from itemlab.core.jit import kernel\n@kernel\ndef twice(k: int): return 2 * k\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    run = python("import example; print(example.twice(21))")
    assert run.stdout == "42\n"
    assert "set NUMBA_CACHE_DIR" in run.stderr


@pytest.mark.skipif(sys.platform == "win32" or (os.cpu_count() or 1) < 2, reason="it needs a second core")
def test_threads_and_an_assistant_fill_an_empty_cache(tmp_path, monkeypatch):
    """Of three kernels only one is called, from four threads at once."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    program = """
        import numpy as np
        from concurrent.futures import ThreadPoolExecutor
        from itemlab.core import jit, rows
        del jit._unclaimed[3:]
        some = rows.Rows.of([[0, 1], [1]])
        with ThreadPoolExecutor(4) as threads:
            print({tuple(found.tolist()) for found in threads.map(some.totals, [np.array([2, 3])] * 4)})
        for assistant in jit._assistants:
            assistant.join()
    """
    run = python(textwrap.dedent(program))
    assert run.stdout == "{(5, 3)}\n"
    assert run.stderr.count("compiling") == 1
    assert len(list(tmp_path.rglob("*.nbi"))) == 3


def test_a_stored_kernel_runs_without_the_compiler_being_set_up():
    """This fails if numba renames what `_read_without_compiler` uses, which would slow every command."""
    assert Rows.of([[0, 1]]).totals(np.array([2, 3])).tolist() == [5]
    program = """
        import sys, numpy as np
        from itemlab.core.rows import Rows
        print(Rows.of([[0, 1]]).totals(np.array([2, 3])), "numba.np.arraymath" in sys.modules)
    """
    assert python(textwrap.dedent(program)).stdout == "[5] False\n"


def test_an_occasional_kernel_is_compiled_apart_from_the_usual_ones(monkeypatch):
    def short(k: int) -> int:
        return k

    def longer(k: int) -> int:
        return k * k + k

    monkeypatch.setattr(jit, "_kernels", [])
    usual, occasional = kernel(short), jit.occasional_kernel(longer)
    monkeypatch.setattr(jit, "_unclaimed", [occasional, usual])
    assert [jit._claim(occasional=kind) for kind in (False, False, True)] == [usual, None, occasional]
