"""What `commands.py` times: each command and public function, as one call that can be made in Python or in a shell."""

from dataclasses import dataclass, field
from pathlib import Path

import itemlab

FUNCTIONS = {"fit": "fit_irt", "rasch": "fit_rasch", "tree": "fit_tree", "demo --project": "demo_project"}
FLAGS = {"groups": "group", "sheets": "sheet", "cuts": "cut"}


@dataclass
class Call:
    """`reading` holds the options of `read_responses`, if the first argument goes through it."""

    command: str
    arguments: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    reading: dict | None = None

    @property
    def has_command(self):
        return self.command not in ("read_responses", "chapter")

    @property
    def output(self):
        return "out.csv" if self.command == "init" else "out"

    def prepare(self, folder: Path):
        """The Python function with its arguments, ready to be called; responses are already read."""
        function, arguments = (
            getattr(itemlab, FUNCTIONS.get(self.command, self.command.replace("-", "_"))),
            self.arguments,
        )
        if self.reading is not None:
            arguments = [itemlab.read_responses(*arguments, **self.reading)]
        if self.command == "chapter":
            arguments = [[study.prepare(folder)() for study in arguments], folder / self.output]
        output = {"output": folder / self.output} if self.command == "run" else {}
        return lambda: function(*arguments, **self.options, **output)

    def words(self, folder: Path):
        """The command line, after `itemlab`."""
        words = [*self.command.split(), *self.arguments, "-o", folder / self.output]
        for name, value in (self.options | (self.reading or {})).items():
            values = [f"{key}={word}" for key, word in value.items()] if isinstance(value, dict) else value
            for word in values if isinstance(values, list) else [values]:
                words += ["--" + FLAGS.get(name, name).replace("_", "-"), word]
        return list(map(str, words))


def on_responses(command, **options):
    return lambda files: Call(command, [files.responses], options, {"items": files.items, "persons": files.persons})


def on_options(command, **options):
    return lambda files: Call(command, [files.options], options, {"items": files.keyed_items})


dif = on_responses("dif", groups={"gender": "male", "region": "A"})
mastery = on_responses("mastery")


def alignment(files):
    return Call("alignment", [files.alignment])


def agreement(files):
    return Call("agreement", [files.ratings], {"by": "grade"})


JOBS = {
    "demo": lambda files: Call("demo"),
    "demo --project": lambda files: Call("demo --project"),
    "init": lambda files: Call("init", [files.responses]),
    "init --keys": lambda files: Call("init", [files.options], {"keys": files.keys}),
    "read_responses": lambda files: Call("read_responses", [files.responses, files.items], {"persons": files.persons}),
    "analyze": on_responses("analyze"),
    "analyze (raw options)": on_options("analyze"),
    "fit": on_responses("fit"),
    "fit --dimensions": on_options("fit", dimensions="reporting_category"),
    "fit --method bayes": on_responses("fit", method="bayes"),
    "loo": lambda files: Call("loo", [files.bayesian_fits / "scaled", files.bayesian_fits / "none"]),
    "rasch": on_responses("rasch"),
    "compare": on_responses("compare"),
    "features": lambda files: Call("features", [files.passages]),
    "coding": lambda files: Call("coding", [files.passages], {"sheets": sorted(files.sheets.iterdir())}),
    "tree": lambda files: Call("tree", [files.cases], {"outcome": "sd", "se": "se"}),
    "predict": lambda files: Call("predict", [files.passages], {"model": files.tree}),
    "dif": dif,
    "review": lambda files: Call("review", [files.dif], {"items": files.items}),
    "mastery": mastery,
    "alignment": alignment,
    "agreement": agreement,
    "chapter": lambda files: Call("chapter", [study(files) for study in (alignment, agreement, dif, mastery)]),
    "export": lambda files: Call("export", [files.fit]),
    "read-calibration": lambda files: Call("read-calibration", [files.calibration]),
    "write-calibration": lambda files: Call("write-calibration", [files.calibration], {"program": "mirt"}),
    "score": lambda files: Call("score", [files.next_year], {"calibration": files.calibration}),
    "score (subscores)": lambda files: Call(
        "score", [files.options], {"calibration": files.calibration_with_categories}
    ),
    "scale": lambda files: Call("scale", [files.calibration], {"mean": 500, "sd": 100}),
    "link": lambda files: Call("link", [files.next_year], {"calibration": files.calibration}, {"items": files.items}),
    "assemble": lambda files: Call("assemble", [files.calibration], {"length": 20, "cut": [0.5]}),
    "simulate": lambda files: Call("simulate", [files.calibration], {"n_persons": files.n_persons}),
    "run": lambda files: Call("run", [files.project]),
}
