"""What must not change a result, on seeded random tests."""

from functools import partial

import numpy as np
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

import itemlab
from tests.support.simulation import simulate


def random_test(seed, n=400):
    rng = np.random.default_rng(seed)
    variances = rng.choice([0, 0.3, 1], rng.integers(3, 6))
    data = simulate(
        seed, n, variances, size=rng.integers(2, 7, len(variances)), alone=rng.integers(5), slope=(0.8, 1.6), graded=[1]
    )
    data.scores[rng.random(data.scores.shape) < rng.choice([0, 0.05])] = np.nan
    return data


def assert_same(first, second):
    assert first.summary["reliability"] == pytest.approx(second.summary["reliability"], abs=1e-5)
    for name, key in ("testlets", "testlet"), ("item_stats", "item"), ("scores", "person"):
        one, other = (getattr(analysis, name).sort(key).select(pl.exclude("note")) for analysis in (first, second))
        assert_frame_equal(one, other, abs_tol=1e-3, rel_tol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_order_and_layout(seed):
    data = random_test(seed)
    wide, items = data.wide(), data.items(position=range(len(data.names)))
    analysis = itemlab.analyze(itemlab.read_responses(wide, items))
    long = wide.unpivot(index="person", variable_name="item", value_name="score").sample(
        fraction=1, shuffle=True, seed=seed
    )
    for responses in wide.reverse().select(wide.columns[::-1]), long, long.drop_nulls():
        assert_same(analysis, itemlab.analyze(itemlab.read_responses(responses, items)))
    reordered = itemlab.analyze(itemlab.read_responses(wide, items.sample(fraction=1, shuffle=True, seed=seed)))
    assert reordered.summary["loglik"] == pytest.approx(analysis.summary["loglik"], abs=1e-3)
    columns = ["testlet", "variance", "variance_low", "variance_high", "verdict"]
    assert_frame_equal(
        reordered.testlets.sort("testlet")[columns], analysis.testlets[columns], abs_tol=2e-3, rel_tol=5e-3
    )


@pytest.mark.parametrize("seed", range(3))
def test_constant_items_and_blank_persons_change_nothing_else(seed):
    data = random_test(seed)
    analysis = itemlab.analyze(data.read())
    wide = pl.concat([pl.DataFrame({"person": ["nobody"]}), data.wide().with_columns(easy=1)], how="diagonal")
    items = pl.concat([pl.DataFrame({"item": ["easy"], "testlet": ["T1"]}), data.items()])
    padded = itemlab.analyze(itemlab.read_responses(wide, items))
    for name in "testlets", "pairs", "parameters":
        assert getattr(padded, name).equals(getattr(analysis, name))
    assert_frame_equal(padded.item_stats[1:], analysis.item_stats)
    assert padded.scores.select("theta", "se")[1:].equals(analysis.scores.select("theta", "se"))
    assert padded.scores.select("person", "theta", "reason").row(0) == ("nobody", None, "no answers")
    assert padded.left_out["reason"].to_list() == ["no variance: every score is 1", "no answers"]
    for key in "n_persons", "n_items", "reliability", "alpha":
        assert padded.summary[key] == analysis.summary[key]


def test_the_number_of_jobs_changes_no_digit():
    data = simulate(7, 20_000, [0.0, 0.3, 0.8] * 5, size=6, alone=10, graded=[95, 96])
    data.scores[np.random.default_rng(7).random(data.scores.shape) < 0.02] = np.nan
    responses = data.read()
    one, three = (itemlab.analyze(responses, jobs=jobs) for jobs in (1, 3))
    assert one.summary == three.summary
    for name, table in one.tables().items():
        assert table.equals(three.tables()[name]), name


BANK = pl.DataFrame({"item": [f"I{k + 1:02d}" for k in range(14)], "a": 1.2, "b": np.linspace(-1, 1, 14)})
COMMANDS = {
    "analyze": (itemlab.analyze, ["testlets", "item_stats", "scores"]),
    "fit": (itemlab.fit_irt, ["parameters", "scores"]),
    "rasch": (itemlab.fit_rasch, ["item_stats", "scores"]),
    "dif": (partial(itemlab.dif, groups={"sex": "m"}), ["comparisons"]),
    "mastery": (itemlab.mastery, ["skills"]),
    "score": (partial(itemlab.score, calibration=BANK, prior_mean=0, prior_sd=1), ["scores"]),
}
KINDS = {
    "csv": pl.DataFrame.write_csv,
    "xlsx": pl.DataFrame.write_excel,
    "parquet": pl.DataFrame.write_parquet,
    "sav": lambda frame, path: pyreadstat.write_sav(frame.to_pandas(), path),
    "dta": lambda frame, path: pyreadstat.write_dta(frame.to_pandas(), path),
}


@pytest.mark.parametrize(("seed", "command"), list(enumerate(COMMANDS)))
def test_order_layout_kind_of_file_and_jobs_change_nothing_in_any_command(tmp_path, seed, command):
    data, rng = simulate(seed, 500, [0.2, 0.5, 0.8], size=4, alone=2), np.random.default_rng(seed)
    data.scores[rng.random(data.scores.shape) < 0.04] = np.nan
    wide = data.wide().with_columns(sex=pl.Series(rng.choice(["m", "f"], 500)))
    items, (function, tables) = data.items(skill=list("ab") * 7), COMMANDS[command]

    def run(source, jobs=1):
        reads_itself = {"items": items} if command == "score" else {}
        result = function(source if reads_itself else itemlab.read_responses(source, items), jobs=jobs, **reads_itself)
        found = [getattr(result, name).select(pl.exclude("note")) for name in tables]
        return [rows.sort("person") if "person" in rows else rows for rows in found]

    expected, columns = run(wide), rng.permutation(wide.columns).tolist()
    long = wide.unpivot(index=["person", "sex"], variable_name="item", value_name="score")
    exactly = [run(wide, jobs=3), run(wide[columns]), run(long), run(long.drop_nulls().sort("person"))]
    for ending, write in KINDS.items():
        write(wide, path := tmp_path / f"r.{ending}")
        exactly.append(run(path))
    for found in exactly:
        assert all(map(pl.DataFrame.equals, found, expected))
    for source in wide, long:
        for one, other in zip(run(source.sample(fraction=1, shuffle=True, seed=seed)), expected, strict=True):
            assert_frame_equal(one, other, abs_tol=1e-3, rel_tol=1e-3)


def test_an_item_without_variance_is_described_in_marks():
    data = simulate(1, 100, [0.0], size=5)
    items = pl.DataFrame({"item": [*data.names, "Essay"]})
    fit = itemlab.fit_irt(data.wide().with_columns(Essay=2.5), items=items, model="rasch")
    assert fit.left_out["reason"].to_list() == ["no variance: every score is 2.5"]
