"""Compile each kernel when it is first called, and keep it on disk.

A kernel's parameters are annotated with `int`, `float`, the array types below, or a `NamedTuple` of those. It is
compiled for these types and no others, so that no later call compiles again.

numba compiles one function at a time in a process. So once a kernel is found missing, other processes compile the rest
of the imported kernels into the cache. They only save time: what they do not finish is compiled here.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from importlib import import_module
from threading import Lock, Thread, current_thread
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_args, get_origin

import numba
import numpy as np
from numba.core import event
from numba.core.runtime import rtsys

from itemlab.core.arrays import Floats, Ints
from itemlab.core.pool import n_cores

Kernel = Callable[..., Any]  # numba checks its arguments
Function = TypeVar("Function", bound=Kernel)
Element = TypeVar("Element", bound=np.generic)

# C-ordered arrays by their number of dimensions, as in `Array2D[np.float32]`.
Array1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 1]
Array2D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 2]
Array3D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 3]
Array4D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 4]

# The usual ones. Type checkers take them for `arrays.Floats` and `arrays.Ints`, which is what callers hold.
Float1D: TypeAlias = Annotated[Floats, np.float64, 1]
Float2D: TypeAlias = Annotated[Floats, np.float64, 2]
Float3D: TypeAlias = Annotated[Floats, np.float64, 3]
Float4D: TypeAlias = Annotated[Floats, np.float64, 4]
Int1D: TypeAlias = Annotated[Ints, np.int64, 1]
Int2D: TypeAlias = Annotated[Ints, np.int64, 2]
UInt1D: TypeAlias = Annotated[Ints, np.uint32, 1]  # as `Rows.values`

# Sums may be reordered and fused, but infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "no_cfunc_wrapper": True}

_COMPILING = "itemlab is compiling the numerical code that this work needs, which can take 15 seconds."
_ONCE = f"{_COMPILING} That happens once."
_EACH_TIME = f"{_COMPILING} It has nowhere to keep the result: set NUMBA_CACHE_DIR to a folder that it can write to."
_MAX_ASSISTANTS = 3

_kernels: list["_LazyKernel"] = []
_unclaimed: list["_LazyKernel"] = []  # the package's kernels that no thread or assistant has begun on
_assistants: list[Thread] = []


@cache
def _say_once(text: str) -> None:
    print(text, file=sys.stderr)


class _OnCompile(event.Listener):  # type: ignore[misc]
    def __init__(self, *, cached: bool) -> None:
        self.cached = cached

    def on_start(self, _: object) -> None:
        _say_once(_ONCE if self.cached else _EACH_TIME)
        if self.cached:
            _start_assistants()

    def on_end(self, _: object) -> None:
        pass


def _numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        array, *stated_element, n_dimensions = get_args(annotation)
        (element,) = stated_element or get_args(get_args(array)[1])
        return numba.types.Array(_numba_type(element), n_dimensions, "C")
    if hasattr(annotation, "_fields"):
        return numba.types.BaseTuple.from_types(list(map(_numba_type, annotation.__annotations__.values())), annotation)
    if annotation not in (int, float, bool) and not (
        isinstance(annotation, type) and issubclass(annotation, np.generic)
    ):
        raise TypeError(f"A kernel cannot take {annotation}. Use a type that gives the element and the dimensions.")
    return numba.from_dtype(np.dtype(annotation))


class _LazyKernel:
    def __init__(self, function: Kernel) -> None:
        update_wrapper(self, function)
        self.is_occasional = False
        self.function, self.lock = function, Lock()  # the lock is held by whoever is compiling it
        self.signature = tuple(_numba_type(kind) for name, kind in function.__annotations__.items() if name != "return")
        self.compiled: Kernel | None = None

    def __call__(self, *arguments: Any) -> Any:
        return (self.compiled or self.load())(*arguments)

    def load(self) -> Kernel:
        """Read it from the cache, or compile it. While an assistant is compiling it, compile others."""
        while self.lock.locked() and _assistants and (other := _claim(occasional=False)):
            other.load()
        with self.lock:
            with suppress(ValueError):
                _unclaimed.remove(self)
            if self.compiled is None:
                try:
                    self.compiled = self._compile(cached=True)
                except (RuntimeError, OSError):  # no folder is writable, or its disk is full
                    self.compiled = self._compile(cached=False)
            return self.compiled

    def _compile(self, *, cached: bool) -> Kernel:
        dispatcher = numba.njit(cache=cached, **_OPTIONS)(self.function)
        with event.install_listener("numba:compile", _OnCompile(cached=cached)):
            _read_without_compiler(dispatcher)
            dispatcher.compile(self.signature)
        dispatcher.disable_compile()
        return cast(Kernel, dispatcher)


def _read_without_compiler(dispatcher: Any) -> None:
    """Before it reads its cache, numba sets up all that it can compile, which is a tenth of a small command's time.

    Compiled code needs only numba's runtime. This uses private names, and does nothing in a numba that lacks them.
    """
    with suppress(AttributeError):
        stored = dispatcher._cache
        read, guard, start_runtime = stored._load_overload, stored._guard_against_spurious_io_errors, rtsys.initialize

        def load_overload(signature: Any, context: Any) -> Any:
            start_runtime(context)
            with guard():
                return read(signature, context)

        stored.load_overload = load_overload


def _length(function: Any) -> int:
    """The bytes of code in a function and the helpers that it calls, which its time to compile follows."""
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    return len(function.__code__.co_code) + sum(_length(one.py_func) for one in named if hasattr(one, "py_func"))


def _claim(*, occasional: bool) -> _LazyKernel | None:
    """Take the longest kernel of that kind that nobody has begun on."""
    candidates = [one for one in _unclaimed.copy() if one.is_occasional == occasional]
    for candidate in sorted(candidates, key=lambda one: -_length(one.function)):
        with suppress(ValueError):  # another thread was quicker
            _unclaimed.remove(candidate)
            return candidate
    return None


def _start_assistants() -> None:
    has_python = sys.executable and not getattr(sys, "frozen", False)
    if has_python and _unclaimed and not any(thread.is_alive() for thread in _assistants):
        _assistants[:] = [Thread(target=_assist, daemon=True) for _ in range(min(n_cores() - 1, _MAX_ASSISTANTS))]
        for thread in _assistants:
            thread.start()


def _assist() -> None:
    """Hand kernels to another process, one at a time. It ends when its input closes, as it does if this one ends."""
    words = [sys.executable, "-P", "-c", f"import {__name__} as jit; jit._serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with suppress(OSError), subprocess.Popen(words, env=environment, text=True, **pipes) as process:
        assert process.stdin and process.stdout
        while process.stdout.readline() and (claimed := _claim(occasional=False) or _claim(occasional=True)):
            with claimed.lock:
                print(claimed.function.__module__, claimed.function.__name__, file=process.stdin, flush=True)
                process.stdout.readline()


def _serve() -> None:
    """An assistant's loop. It writes a line when it is ready for a kernel's name, and another when that is cached."""
    _assistants.append(current_thread())  # so that it starts none of its own
    gc.disable()
    print("ready", flush=True)
    for line in sys.stdin:
        module, name = line.split()
        getattr(import_module(module), name).load()
        print("cached\nready", flush=True)
    os._exit(0)  # there is nothing to clear up


def _after_fork() -> None:
    """The threads that held kernels' locks are not in the child."""
    _assistants.clear()
    for one in _kernels:
        one.lock = Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def load_imported() -> None:
    """Load the kernels of every file imported so far, so that no call waits for one."""
    for one in _kernels:
        one.load()


def kernel(function: Kernel) -> Kernel:
    """Have a function compiled, on its first call, for the types of its annotated parameters."""
    _kernels.append(lazy := _LazyKernel(function))
    if function.__module__.startswith("itemlab."):
        _unclaimed.append(lazy)
    return lazy


def occasional_kernel(function: Kernel) -> Kernel:
    """A `kernel` that most runs import and do not call. The assistants leave it until the others are compiled."""
    lazy = cast(_LazyKernel, kernel(function))
    lazy.is_occasional = True
    return lazy


def helper(function: Function) -> Function:
    """Compile a function that only kernels of its own file call. Its types follow from those calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
