"""Compile kernels once, at import, and keep them on disk."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Kernel = Callable[..., Any]  # numba checks its arguments
Function = TypeVar("Function", bound=Kernel)

# Sums may be reordered and fused, but infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "no_cfunc_wrapper": True}
_SCALARS = {"f": "float64", "f4": "float32", "i": "int64", "u1": "uint8", "u4": "uint32", "u": "uint64"}


_ONCE = "itemlab is compiling its numerical code. This happens once and takes about 20 seconds."
_EACH_TIME = (
    "itemlab is compiling its numerical code, which takes about 20 seconds. It has nowhere to keep the result: "
    "set NUMBA_CACHE_DIR to a folder that it can write to."
)


@cache
def _say_once(text: str) -> None:
    print(text, file=sys.stderr)


class _Notice(event.Listener):  # type: ignore[misc]
    def __init__(self, text: str) -> None:
        self.text = text

    def on_start(self, _: object) -> None:
        _say_once(self.text)

    def on_end(self, _: object) -> None:
        pass


def _argument(code: str) -> Any:
    scalar = getattr(numba.types, _SCALARS[code.rstrip("*")])
    return numba.types.Array(scalar, code.count("*"), "C") if "*" in code else scalar


def kernel(arguments: str) -> Callable[[Kernel], Kernel]:
    """Compile a function for these argument types and no others, so that no later call compiles again.

    A type is `f` (float64), `i` (int64), `u` (uint64) or one of those with its size in bytes, then a star for
    each dimension of a C-ordered array: `kernel("i f** u4*")`.
    """
    signature = tuple(map(_argument, arguments.split()))

    def compile_(function: Kernel) -> Kernel:
        try:
            with event.install_listener("numba:compile", _Notice(_ONCE)):
                return numba.njit(signature, cache=True, **_OPTIONS)(function)
        except (RuntimeError, OSError):  # no folder is writable, or its disk is full
            with event.install_listener("numba:compile", _Notice(_EACH_TIME)):
                return numba.njit(signature, **_OPTIONS)(function)

    return compile_


def helper(function: Function) -> Function:
    """A function that only kernels of its own file call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
