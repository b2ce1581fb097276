"""Time every command and public function, and print the tables of docs/speed.md. Linux only.

    python -m benchmarks.commands [--only analyze,dif] [--shapes plain,adaptive] [--timeout 120] [--seed 4]

Every run is a process of its own, on one core. Progress goes to standard error and the tables to standard output.
"""

import argparse
import compileall
import json
import os
import select
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])  # before any library counts the cores

import itemlab  # noqa: E402
from benchmarks.inputs import SHAPES, Inputs  # noqa: E402
from benchmarks.jobs import JOBS  # noqa: E402
from itemlab.core import jit  # noqa: E402

UNUSUAL = ("long", "graded", "adaptive")
ON_ANY_SHAPE = ("analyze", "fit", "rasch", "dif", "score", "link", "simulate")
# Persons do not change the work of these.
ONE_SIZE = ("demo", "demo --project", "export", "read-calibration", "write-calibration", "scale", "assemble")
SAMPLED = ("fit --method bayes", "loo")  # their large input is ten times the small one


@dataclass
class Run:
    """A process: its peak memory, and the seconds of its steps. `trouble` says why it has none."""

    megabytes: float
    seconds: dict
    trouble: str = ""

    def cell(self, step):
        return self.trouble or f"{self.seconds[step]:.3g}"

    @property
    def memory(self):
        return "" if self.trouble else f"{self.megabytes:,.0f}"


def forked(work, timeout):
    """Run `work` in a child, which has this process's imports. It returns the seconds of its steps, if it has any."""
    reader, writer = os.pipe()
    os.set_inheritable(writer, True)  # so that the pipe closes when a command ends
    began = time.perf_counter()
    if not (child := os.fork()):
        try:
            os.write(writer, json.dumps(work() or {}).encode())
        except Exception:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        if late := not select.select([pipe], [], [], timeout)[0]:
            os.kill(child, signal.SIGKILL)
        steps = json.loads(pipe.read() or "{}")
    _, status, usage = os.wait4(child, 0)
    trouble = f"over {timeout:g}" if late else "failed" if status else ""
    return Run(usage.ru_maxrss / 1024, steps | {"process": time.perf_counter() - began}, trouble)


def in_python(call, folder):
    function = call.prepare(folder)
    began = time.perf_counter()
    result = function()
    called = time.perf_counter()
    if hasattr(result, "write"):
        result.write(folder / call.output)
    return {"call": called - began, "written": time.perf_counter() - began}


def in_shell(call, folder):
    for stream in sys.stdout, sys.stderr:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    os.execv(sys.executable, [sys.executable, "-m", "itemlab", *call.words(folder)])


def timed(folder, seed, timeout, name, shape, scale, way):
    files, job = Inputs(folder, shape, scale, seed), JOBS[name]

    def make_files():
        job(files)

    if forked(make_files, None).trouble:  # in a child, so that this process stays small and starts no threads
        return Run(0, {}, "no input")
    if way is in_shell and not job(files).has_command:
        return Run(0, {}, "-")
    with tempfile.TemporaryDirectory() as out:
        run = forked(lambda: way(job(files), Path(out)), timeout)
    print(f"{name}, {shape} x {scale}, {way.__name__}: {run.cell('process')} s, {run.memory} MB", file=sys.stderr)
    return run


def figures(time_one, name, shape, scale):
    """The cells for Python's call, the same with its files written, the command, and the command's memory."""
    python, shell = (time_one(name, shape, scale, way) for way in (in_python, in_shell))
    return python, [python.cell("call"), python.cell("written"), shell.cell("process"), shell.memory or python.memory]


def growth(before, after):
    if before.trouble or after.trouble:
        return ["", ""]
    return [f"{after.seconds['written'] / before.seconds['written']:.1f}", f"{after.megabytes / before.megabytes:.1f}"]


def print_table(title, header, rows):
    if rows:
        rule = ["---" if name in ("Job", "Shape") else "--:" for name in header]
        print(f"### {title}\n", *(f"| {' | '.join(row)} |" for row in (header, rule, *rows)), "", sep="\n", flush=True)


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join(JOBS), help="jobs, separated by commas")
    parser.add_argument("--shapes", default=",".join(SHAPES))
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each run")
    parser.add_argument("--seed", type=int, default=4)
    parser.add_argument("--folder", type=Path, default=scratch, help="keeps the inputs for another run")
    options = parser.parse_args()
    names, shapes = options.only.split(","), options.shapes.split(",")
    if unknown := {*names} - {*JOBS} | {*shapes} - {*SHAPES}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    compileall.compile_dir(Path(itemlab.__file__).parent, quiet=1)  # as pip does
    for name in itemlab.__all__:
        getattr(itemlab, name)
    jit.load_imported()
    time_one = cache(partial(timed, options.folder / f"seed-{options.seed}", options.seed, options.timeout))
    columns = ["Call, s", "Written, s", "Command, s", "Memory, MB"]
    tenfold = ["Written at a tenth, s", "Time grows", "Memory grows"]

    def large(name, shape):
        tenth, (whole, cells) = time_one(name, shape, 1, in_python), figures(time_one, name, shape, 10)
        return [*cells, tenth.cell("written"), *growth(tenth, whole)]

    if "short" in shapes:
        rows = [[f"`{name}`", *figures(time_one, name, "short", 1)[1]] for name in names]
        print_table("Small inputs", ["Job", *columns], rows)
    if "plain" in shapes:
        rows = [
            [f"`{name}`", *large(name, "short" if name in SAMPLED else "plain")]
            for name in names
            if name not in ONE_SIZE
        ]
        print_table("Large inputs", ["Job", *columns, *tenfold], rows)
    rows = [
        [shape, f"`{name}`", *large(name, shape)]
        for shape in UNUSUAL
        for name in names
        if shape in shapes and name in ON_ANY_SHAPE
    ]
    rows += [
        ["adaptive", f"`{name}`", *figures(time_one, name, "adaptive", 1)[1], "", "", ""]
        for name in names
        if "adaptive" in shapes and name in ONE_SIZE[2:]
    ]
    print_table("Unusual shapes", ["Shape", "Job", *columns, *tenfold], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
