"""Time whole commands beside another release of itemlab, and print the tables of docs/speed.md. Linux only.

    python -m benchmarks.waiting OTHER_PYTHON [--parts release,first-run,cores,growth] [--only "rasch pool,tree"]

OTHER_PYTHON has the release installed, as by `pip install git+REPOSITORY@8d8ef78` for 0.3.0. Every run is a process of
its own, with its kernels compiled beforehand. The parts are:

release    each job on one core, beside the release
first-run  `itemlab demo` with nothing compiled, on two cores, beside the release
cores      each job on one core and on two, and whether the files hold the same digits
growth     a pool of 2,000 items and one of 20,000, with as many responses to an item, under a 4 GB cap on memory
"""

import argparse
import compileall
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PARTS = ("release", "first-run", "cores", "growth")
CORES = sorted(os.sched_getaffinity(0))
MEMORY_CAP = 4 * 2**30
LONG_JOB = 5  # seconds on one core, from which two cores should give 1.6 times the speed
TARGETS = {  # each job's least ratio to 0.3.0. A job is a command and a workload or shape.
    "analyze pool": 6,
    "fit pool": 6,
    "rasch pool": 6,
    "dif dif": 5,
    "rasch state": 2,
    "fit long": 3,
    "fit graded": 3,
    "dif long": 3,
    "dif graded": 3,
    "compare plain": 3,
    "tree plain": 3,
}
SHAPES = ("plain", "long", "graded")


def make_inputs(folder, name, seed):
    """Write a workload, a shape at ten times its persons, or `pool-N`, a pool of N items. This runs in a child."""
    import numpy as np

    from benchmarks import workloads
    from benchmarks.inputs import Inputs

    rng = np.random.default_rng(seed)
    if name in SHAPES:
        files = Inputs(folder, name, 10, seed)
        assert files.responses and files.items and files.persons and files.cases
        files.folder.rename(folder / name)
    elif name.startswith("pool-"):
        share = int(name.removeprefix("pool-")) / 4000
        workloads.write(workloads.pool(rng, share, share), folder / name)
    else:
        workloads.write(workloads.WORKLOADS[name](rng, 1), folder / name)


@dataclass
class Run:
    seconds: float
    megabytes: float
    output: Path
    progress: int  # the lines that told how far it had got
    failed: bool

    @property
    def cells(self):
        size = sum(path.stat().st_size for path in self.output.rglob("*") if path.is_file()) / 1e6
        return ["failed", "", ""] if self.failed else [f"{self.seconds:.1f}", f"{self.megabytes:,.0f}", f"{size:,.0f}"]

    def over(self, other, figure="seconds"):
        return "" if self.failed or other.failed else f"{getattr(self, figure) / getattr(other, figure):.1f}"


def run(python, words, output, n_cores, *, cap=None, empty_cache=None):
    """Time a command. One that had to compile is run again, unless it was given an `empty_cache`."""

    def confine():
        os.sched_setaffinity(0, CORES[:n_cores])
        if cap:  # on the memory that it writes to. The libraries reserve far more addresses than they use
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    environment = os.environ | ({"NUMBA_CACHE_DIR": str(empty_cache)} if empty_cache else {})
    if python != sys.executable:
        environment.pop("PYTHONPATH", None)
    command, began = [python, "-m", "itemlab", *map(str, words), "-o", output], time.perf_counter()
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, preexec_fn=confine, **streams) as process:
        said = process.stderr.read().splitlines()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if not status and not empty_cache and any("happens once" in line for line in said):
        return run(python, words, output, n_cores, cap=cap)
    print(f"{output.name}: {seconds:.1f} s", *(said[-1:] if status else ()), file=sys.stderr)
    return Run(seconds, usage.ru_maxrss / 1024, output, sum(line.startswith("[") for line in said), bool(status))


class Bench:
    def __init__(self, other_python, folder, scratch, seed):
        self.other_python, self.folder, self.scratch, self.seed = other_python, folder / f"seed-{seed}", scratch, seed
        self.timed = cache(self._timed)

    def words(self, job):
        command, name = job.split()
        if not (inputs := self.folder / name).exists():
            call = f"make_inputs(Path({str(self.folder)!r}), {name!r}, {self.seed})"
            subprocess.run([sys.executable, "-c", f"from benchmarks.waiting import *; {call}"], check=True)
        if command == "tree":
            return [command, inputs / "cases.csv", "--outcome", "sd", "--se", "se"]
        words = [command, min(inputs.glob("responses*.csv")), "--items", inputs / "items.csv"]
        if command == "dif":
            second_group = "ethnicity=white" if name == "dif" else "region=A"
            words += ["--persons", inputs / "persons.csv", "--group", "gender=male", "--group", second_group]
        return words

    def _timed(self, job, n_cores, *, released=False, cap=None):
        output = self.scratch / f"{job}, {'release' if released else 'this tree'} on {n_cores}"
        return run(self.other_python if released else sys.executable, self.words(job), output, n_cores, cap=cap)

    def release(self, jobs):
        figures = ["Memory, MB", "Files, MB"]
        yield ["Job", "Release, s", *figures, "Now, s", *figures, "Ratio", "Target"]
        for job in jobs:
            before, now = self.timed(job, 1, released=True), self.timed(job, 1)
            yield [label(job), *before.cells, *now.cells, before.over(now), str(TARGETS[job])]

    def first_run(self, _):
        def cold(python, name):
            return run(python, ["demo"], self.scratch / f"demo, {name}", 2, empty_cache=self.scratch / name)

        before, now = cold(self.other_python, "release"), cold(sys.executable, "this tree")
        yield ["Job", "Release, s", "Now, s", "Ratio", "Target"]
        yield ["The first `demo`, on two cores", before.cells[0], now.cells[0], before.over(now), "2"]

    def cores(self, jobs):
        yield ["Job", "One core, s", "Two cores, s", "Gain", "Target", "Same digits", "Lines of progress"]
        for job in jobs:
            one, two = self.timed(job, 1), self.timed(job, 2)
            tables = [path for path in one.output.glob("*.csv") if not two.failed]
            same = tables and all(path.read_bytes() == (two.output / path.name).read_bytes() for path in tables)
            gain = one.over(two), "1.6" if one.seconds > LONG_JOB else ""
            yield [label(job), one.cells[0], two.cells[0], *gain, "yes" if same else "no", str(one.progress)]

    def growth(self, jobs):
        sizes = (f"{n:,} items: {figure}" for n in (2000, 20000) for figure in ("s", "Memory, MB"))
        yield ["Job", *sizes, "Time grows", "Memory grows", "At most"]
        for command in (job.split()[0] for job in jobs if job.endswith(" pool")):
            small, large = (self.timed(f"{command} pool-{n}", 1, cap=MEMORY_CAP) for n in (2000, 20000))
            growth = large.over(small), large.over(small, "megabytes")
            yield [f"`{command}`", *small.cells[:2], *large.cells[:2], *growth, "12"]


def label(job):
    return "`{}` on `{}`".format(*job.split())


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other_python", nargs="?", help="needed by the parts release and first-run")
    parser.add_argument("--parts", default=",".join(PARTS))
    parser.add_argument("--only", default="", help="commands, inputs or both, as in 'rasch pool', separated by commas")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--folder", type=Path, default=scratch, help="keeps the inputs for another run")
    options = parser.parse_args()
    parts, wanted = options.parts.split(","), [set(name.split()) for name in options.only.split(",")]
    jobs = [job for job in TARGETS if any(words <= set(job.split()) for words in wanted)]
    if not jobs or set(parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}, and the jobs are {', '.join(TARGETS)}")
    if {"release", "first-run"} & set(parts) and not options.other_python:
        parser.error("give the Python that has the release")
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)  # as pip did for the release
    bench = Bench(options.other_python, options.folder, scratch, options.seed)
    for part in parts:
        header, *rows = getattr(bench, part.replace("-", "_"))(jobs)
        rule = ["---", *["--:"] * (len(header) - 1)]
        print(f"### {part}\n", *(f"| {' | '.join(row)} |" for row in (header, rule, *rows)), "", sep="\n", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
