"""Ordinary data that trips other tools, and every command run on it once."""

import html
import json
import re
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl

import itemlab
from tests.support.simulation import Simulated, simulate

N, VARIANCES = 600, [0.7, 0.0, 0.3, 0.0]
OPTIONS = np.array(list("ABCD"))

COMMANDS = {
    "analyze": lambda case: itemlab.analyze(case.responses, jobs=1),
    **{
        model: lambda case, model=model: itemlab.fit_irt(case.responses, model=model, jobs=1)
        for model in ("rasch", "2pl", "3pl", "graded")
    },
    "jml": lambda case: itemlab.fit_rasch(case.responses, jobs=1),
    "summed": lambda case: itemlab.fit_rasch(case.responses, sum_testlets=True, jobs=1),
    "compare": lambda case: itemlab.compare(case.responses, draws=5, jobs=1),
    "dif": lambda case: itemlab.dif(case.responses, groups={"sex": "f"}, jobs=1),
    "mastery": lambda case: itemlab.mastery(case.responses, jobs=1),
    "score": lambda case: itemlab.score(case.wide, case["2pl"], jobs=1),
    "scale": lambda case: itemlab.scale(case["2pl"], mean=500, sd=50, cuts=[500]),
    "link": lambda case: itemlab.link(case.responses, case["2pl"], jobs=1),
    "assemble": lambda case: itemlab.assemble(case["2pl"], length=case.length, cut=0, jobs=1),
    "simulate": lambda case: itemlab.simulate(case["2pl"], n_persons=100, jobs=1),
}
READERS = ["analyze", "rasch", "2pl", "3pl", "graded", "jml", "summed", "compare", "dif", "mastery", "link"]

# For each command, a table and its columns that would show any change in the estimates.
RESULTS = {
    "analyze": ("testlets", "variance", "information_loss"),
    **dict.fromkeys(("rasch", "2pl", "3pl", "graded"), ("parameters", "estimate", "se")),
    **dict.fromkeys(("jml", "summed"), ("item_stats", "measure", "se", "infit_mnsq")),
    "compare": ("testlets", "phi", "variance"),
    "dif": ("comparisons", "chi2_uniform"),
    "mastery": ("skills", "base_rate", "p_master"),
    "score": ("scores", "theta", "se"),
    "scale": ("cuts", "scale_score", "scale_se"),
    "link": ("constants", "slope", "shift"),
    "assemble": ("targets", "information"),
    "simulate": ("reliability", "reliability"),
}


@dataclass(eq=False)
class Case:
    """`case["2pl"]` is that command's result. Each six right-or-wrong items make up a skill."""

    truth: Simulated
    wide: pl.DataFrame | None = None
    columns: dict = field(default_factory=dict)  # of the item map
    reading: dict = field(default_factory=dict)
    length: int = 8  # of an assembled form
    results: dict = field(default_factory=dict)

    def __post_init__(self):
        wide = self.truth.wide() if self.wide is None else self.wide
        self.wide = wide.with_columns(sex=pl.Series(np.resize(["f", "m"], len(wide))))
        right_or_wrong = np.nanmax(self.truth.scores, axis=0) <= 1
        skill = [
            f"S{k // 6}" if is_dichotomous or not right_or_wrong.any() else None
            for k, is_dichotomous in enumerate(right_or_wrong)
        ]
        self.items = self.truth.items(skill=pl.Series(skill, dtype=pl.String), **self.columns)
        self.responses = itemlab.read_responses(self.wide, self.items, **self.reading)

    def __getitem__(self, command):
        if command not in self.results:
            self.results[command] = COMMANDS[command](self)
        return self.results[command]

    def numbers(self, command):
        name, *columns = RESULTS[command]
        return getattr(self[command], name).select(columns).to_numpy().astype(float)

    def says(self, command):
        return "\n".join(self[command].summary["findings"]) if command == "dif" else repr(self[command])


def usual(seed=1, n=N, **options):
    """Four testlets of four items, then eight items that stand alone."""
    return simulate(seed, n, VARIANCES, alone=8, slope=(1.0, 1.8), **options)


@cache
def clean():
    return Case(usual())


def choices(test, seed=0):
    """The option that each person chose, from 0, and the keys. Wrong answers fall evenly on the other three."""
    keys = np.arange(len(test.names)) % 4
    wrong = (keys + np.random.default_rng(seed).integers(1, 4, test.scores.shape)) % 4
    return np.where(test.scores == 1, keys, wrong), keys


def keyed(test, chosen, keys, options=OPTIONS, **persons):
    answers = [pl.Series(name, options[values]) for name, values in zip(test.names, chosen.T, strict=True)]
    wide = test.wide().with_columns(*answers, **{name: pl.Series(values) for name, values in persons.items()})
    return Case(test, wide, {"key": options[keys]})


def assert_same(case, other, command, within=1e-7):
    np.testing.assert_allclose(case.numbers(command), other.numbers(command), atol=within, rtol=0)


def assert_sound_report(result, folder):
    """It is written, says something, and shows no NaN, infinity or None where a figure belongs."""
    folder = result.write(folder)
    page = (folder / "report.html").read_text("utf-8")
    for tag in "script", "style":  # by splitting, which passes over the charts' library far faster than a pattern
        first, *others = page.split(f"<{tag}")
        page = first + "".join(part.rpartition(f"</{tag}>")[2] * (f"</{tag}>" in part) for part in others)
    text = html.unescape(re.sub("<[^>]+>", " ", page)) + repr(result)
    assert not re.search(r"\b(nan|NaN|inf|None(?! of))\b|(?<![\d,.])\b1 (persons|items|testlets|forms)\b", text)
    assert json.loads((folder / "summary.json").read_text("utf-8"))["converged"]
    for path in folder.glob("*.csv"):
        assert not re.search(r"\bNaN\b", path.read_text("utf-8")), path.name
