"""Seeded input files for every command. `commands.py` times the commands on them."""

import zlib
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

import numpy as np
import polars as pl

import itemlab


@dataclass(frozen=True)
class Shape:
    """A test. Each person takes `taken` of its testlets and stand-alone items, or all of them if that is 0."""

    persons: int
    testlets: int
    length: int
    alone: int = 0
    top: int = 1  # the highest score of an item
    taken: int = 0


SHAPES = {
    "short": Shape(500, 4, 5, alone=10),
    "plain": Shape(5_000, 8, 5, alone=20),
    "long": Shape(1_000, 4, 30),
    "graded": Shape(1_000, 4, 10, top=6),
    "adaptive": Shape(3_000, 60, 5, alone=300, taken=36),
}
SYLLABLES = ["an", "bel", "cor", "di", "el", "fa", "gor", "hu", "is", "jo", "ka", "lu"]
SENTENCES = [
    "The old {0} never walks beside the {1} before the market opens.",
    "If the {0} arrives early, then the careful {1} must wait outside.",
    "Several young researchers have measured how quickly the {0} grows.",
    "Each {0} belongs to exactly one {1}, although nobody knows why.",
]


def made_once(name):
    """A property that makes the file or folder `name` on first use. The method gets its path and its own generator."""

    def decorate(make):
        @wraps(make)
        def path(self):
            if not (target := self.folder / name).exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                make(self, target, np.random.default_rng([self.seed, self.scale, zlib.crc32(name.encode())]))
            return target

        return property(path)

    return decorate


class Inputs:
    """The files of one shape, with `scale` times its persons, passages, cases and ratings."""

    def __init__(self, folder: Path, shape: str, scale: int, seed: int):
        self.folder, self.shape, self.scale, self.seed = folder / f"{shape}-{scale}", SHAPES[shape], scale, seed
        self.n_persons = self.shape.persons * scale
        self.n_passages = (20 if shape == "short" else 100) * scale
        sizes = [self.shape.length] * self.shape.testlets + [1] * self.shape.alone
        self.unit = np.repeat(np.arange(len(sizes)), sizes)
        self.names = pl.Series("item", [f"I{k + 1}" for k in range(len(self.unit))])

    @made_once("items.csv")
    def items(self, path, _):
        inside = pl.when(pl.col("unit") < self.shape.testlets)
        pl.DataFrame({"item": self.names, "unit": self.unit}).select(
            "item",
            testlet=inside.then(pl.format("T{}", "unit")),
            max_score=self.shape.top,
            skill=inside.then(pl.format("S{}", pl.col("unit") // 2)),
            level=inside.then(1 + pl.col("unit") % 2),
        ).write_csv(path)

    def _write_responses(self, path, rng):
        """Graded or 0/1 items with testlet effects; the first is harder for women. Adaptive data are long."""
        shape, unit, n = self.shape, self.unit, self.n_persons
        bank = np.random.default_rng(self.seed)
        location = bank.normal(0, 0.9, unit[-1] + 1)
        slope, difficulty = bank.lognormal(0, 0.25, len(unit)), location[unit] + bank.normal(0, 0.4, len(unit))
        sd = bank.uniform(0.3, 0.9, len(location)) * (np.arange(len(location)) < shape.testlets)
        theta, woman = rng.normal(size=n), np.arange(n) % 2 == 1
        seen = np.ones((n, len(location)), bool)
        if shape.taken:
            distance = np.abs(location - theta[:, None] - rng.normal(0, 0.7, (n, 1))) + rng.gumbel(size=seen.shape)
            seen = distance <= np.partition(distance, shape.taken - 1, axis=1)[:, [shape.taken - 1]]
        person, item = np.nonzero(seen[:, unit])
        ability = theta[person] + (rng.normal(size=seen.shape) * sd)[person, unit[item]]
        eta = slope[item] * (ability - difficulty[item]) - 0.9 * (woman[person] & (item == 0))
        steps = np.arange(shape.top + 1)
        logits = steps * eta[:, None] + 0.25 * steps * (shape.top - steps)
        score = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
        if shape.taken:
            pl.DataFrame({"person": person, "item": self.names.gather(item), "score": score}).write_csv(path)
        else:
            pl.DataFrame(score.reshape(n, -1), self.names.to_list()).with_row_index("person").write_csv(path)

    responses = made_once("responses.csv")(_write_responses)
    next_year = made_once("next_year.csv")(_write_responses)

    @made_once("persons.csv")
    def persons(self, path, rng):
        person = np.arange(self.n_persons)
        gender, region = np.where(person % 2, "female", "male"), rng.choice(list("ABCD"), len(person))
        pl.DataFrame({"person": person, "gender": gender, "region": region}).write_csv(path)

    @made_once("keys.csv")
    def keys(self, path, rng):
        pl.DataFrame([rng.choice(4, len(self.names))], self.names.to_list(), orient="row").select(
            pl.all().replace_strict(dict(enumerate("ABCD")))
        ).write_csv(path)

    @made_once("options.csv")
    def options(self, path, rng):
        """The 0/1 responses as the options A to D."""
        scores, letters = pl.read_csv(self.responses), np.array(list("ABCD"))
        key, wrong = np.searchsorted(letters, pl.read_csv(self.keys).row(0)), scores.drop("person").to_numpy() == 0
        chosen = letters[(key + wrong * rng.integers(1, 4, wrong.shape)) % 4]
        scores.select("person").hstack(pl.DataFrame(chosen, self.names.to_list())).write_csv(path)

    @made_once("keyed_items.csv")
    def keyed_items(self, path, _):
        """The map of `options`, with three reporting categories that cut across the passages."""
        category = pl.format("C{}", pl.int_range(pl.len()) % 3)
        key = pl.Series(pl.read_csv(self.keys).row(0))
        pl.read_csv(self.items).select("item", "testlet", key=key, reporting_category=category).write_csv(path)

    @made_once("fit_with_categories")
    def calibration_with_categories(self, path, _):
        itemlab.fit_irt(self.options, items=self.keyed_items).write(path)

    @made_once("itemlab.toml")
    def project(self, path, _):
        files = {"responses": self.options, "items": self.keyed_items, "persons": self.persons}
        lines = ["format_version = 1", "[tests.reading]", *(f'{role} = "{file.name}"' for role, file in files.items())]
        lines += ["scale = { mean = 500, sd = 100, cuts = [450, 550] }", 'score = { by = ["region"] }']
        path.write_text("\n".join([*lines, 'dif = { groups = { gender = "male" } }']))

    def _read(self):
        return itemlab.read_responses(self.responses, self.items, persons=self.persons)

    @made_once("fit")
    def fit(self, path, _):
        itemlab.fit_irt(self._read()).write(path)

    @property
    def calibration(self):
        return self.fit / "calibration.json"

    @made_once("bayes")
    def bayesian_fits(self, path, _):
        for effect in "scaled", "none":
            itemlab.fit_irt(self._read(), testlet_effect=effect, method="bayes", max_draws=250).write(path / effect)

    @made_once("dif")
    def dif(self, path, _):
        itemlab.dif(self._read(), groups={"gender": "male"}, items_only=True).write(path)

    @made_once("passages.csv")
    def passages(self, path, rng):
        def sentence():
            return rng.choice(SENTENCES).format(*("".join(rng.choice(SYLLABLES, 3)) for _ in range(2)))

        texts = [" ".join(sentence() for _ in range(rng.integers(6, 14))) for _ in range(self.n_passages)]
        pl.DataFrame({"testlet": [f"T{k}" for k in range(len(texts))], "text": texts}).write_csv(path)

    @made_once("sheets")
    def sheets(self, path, rng):
        """Two coders, who differ on a tenth of the counts."""
        path.mkdir()
        testlets, counts = [f"T{k}" for k in range(self.n_passages)], rng.integers(4, 9, (2, self.n_passages))
        for coder in "ab":
            entities, positions = counts + (rng.random(counts.shape) < 0.05)
            sheet = {"testlet": testlets, "n_entities": entities, "n_positions": positions}
            pl.DataFrame(sheet).write_csv(path / f"{coder}.csv")

    @made_once("cases.csv")
    def cases(self, path, rng):
        """Twelve features, of which three are nominal and one predicts."""
        n = self.n_passages
        columns = {f"x{k}": rng.normal(size=n) for k in range(9)}
        columns |= {f"x{k}": rng.choice(list("abcdef"), n) for k in range(9, 12)}
        sd = np.abs(rng.normal(0.5 + 0.3 * (columns["x0"] > 0), 0.12))
        testlets = [f"T{k}" for k in range(n)]
        pl.DataFrame({"testlet": testlets, **columns, "sd": sd, "se": np.full(n, 0.05)}).write_csv(path)

    @made_once("tree")
    def tree(self, path, rng):
        """One that was grown on the passages' own features."""
        features = itemlab.features(self.passages).features.head(100)
        sd = rng.normal(0.5 + 0.4 * (features["word_tokens"] > features["word_tokens"].median()).to_numpy(), 0.05)
        itemlab.fit_tree(features.with_columns(sd=sd), outcome="sd", permutations=39).write(path)

    @made_once("alignment.csv")
    def alignment(self, path, rng):
        row = np.arange(self.n_persons)
        unit = row // 5
        columns = {"subject": np.where(unit % 2, "ela", "math"), "grade": 3 + unit // 2 % 6, "unit": unit}
        rating = rng.choice(["no", "far", "near"], len(row), p=[0.05, 0.25, 0.7])
        pl.DataFrame(columns | {"rater": row % 5, "rating": rating}).write_csv(path)

    @made_once("ratings.csv")
    def ratings(self, path, rng):
        """Three raters on four items of each sample."""
        sample, item, rater = np.indices((self.n_persons, 4, 3)).reshape(3, -1)
        quality = rng.normal(1.5, 1, (self.n_persons, 4))[sample, item] + rng.normal(0, 0.4, len(sample))
        columns = {"sample": sample, "grade": 3 + sample % 6, "item": item}
        raters = np.array(["teacher", "first", "second"])[rater]
        pl.DataFrame(columns | {"rater": raters, "rating": np.rint(quality).clip(0, 3).astype(int)}).write_csv(path)
