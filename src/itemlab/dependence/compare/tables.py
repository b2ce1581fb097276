"""The tables of `compare`: the draws and rows of each form, and then the tables that pool the forms."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from operator import call
from typing import Any

import numpy as np
import polars as pl

from itemlab.classical.key_check import suggested_keys
from itemlab.core.arrays import Floats, Ints, slices
from itemlab.core.errors import TooLittleData
from itemlab.core.pool import run_tasks
from itemlab.core.tables import labels, table
from itemlab.dependence.compare.study import (
    CONFIGURATIONS,
    FIGURES,
    FIT_CLASSES,
    FLAGGED_ZSTD,
    HYPOTHESES,
    SUMMED_AS,
    ConfigurationFit,
    FollowUpChecks,
    Grouping,
    draw_groupings,
    evidence,
    finite_mean,
    fit_class,
    fit_configuration,
    follow_ups,
    hypothesis_table,
    items_flagged,
    ln_infit_anova,
    ln_infit_interval,
    misfit_direction,
    phi_matrix,
    resampled_cells,
    sum_scores,
)
from itemlab.rasch.measures import Measures
from itemlab.rasch.units import RaschUnits
from itemlab.report.small_groups import MIN_PERSONS
from itemlab.responses.cells import Cells
from itemlab.responses.responses import Responses, operational_forms
from itemlab.responses.winsteps.run import RaschSettings

Row = dict[str, Any]
_DRAWS_IN_A_TASK, _MAX_TASKS = 10, 100  # for a form
POOLED = "all forms"
_PHI_BINS = ("<=0.10", "(0.10,0.20]", "(0.20,0.30]", ">0.30")


@dataclass(frozen=True, slots=True, eq=False)
class FormData:
    """One form's scores and testlets."""

    persons: Ints  # their rows in the responses
    scores: Ints  # [person, item], with -1 for a blank
    items: Sequence[str]
    testlets: dict[str, Ints]  # each one's items, in order
    strata: Ints | None


@dataclass(frozen=True, slots=True, eq=False)
class FormResult:
    """One form's rows and figures, to be pooled with those of the other forms."""

    rows: dict[str, list[Row]]  # by table
    figures: Floats  # [draw, configuration, figure]
    observed: Floats  # [draw, hypothesis, 2]
    resampled: Floats
    checks: FollowUpChecks | None


@dataclass(frozen=True, slots=True, eq=False)
class Regrouping:
    """A regrouping of the items, and the generator of its resample of the persons."""

    grouping: dict[str, Grouping]
    resampler: np.random.Generator | None


@dataclass(frozen=True, slots=True, eq=False)
class _Draw:
    """A regrouping with its fits, and the evidence in its resample."""

    grouping: dict[str, Grouping]
    fits: dict[str, ConfigurationFit]
    resampled: Floats | None


def compare_forms(
    forms: Sequence[FormData], draws: int, published: bool, seed: int, executor: Executor | None
) -> list[FormResult]:
    """Run the draws. Each regroups the items, and fits them to the data and to a resample of the persons."""
    seeds = [form_seed.spawn(2) for form_seed in np.random.SeedSequence(seed).spawn(len(forms))]
    plans = [_plan(data, draws, published, plan_seed) for data, (plan_seed, _) in zip(forms, seeds, strict=True)]
    tasks: list[Callable[[], Any]] = [
        partial(follow_ups, data.scores, list(data.testlets.values()), data.strata, draws, null_seed)
        for data, (_, null_seed) in zip(forms, seeds, strict=True)
    ]
    batches = slices(len(plans[0]), max(_DRAWS_IN_A_TASK, draws // _MAX_TASKS))
    tasks += [
        partial(_run_draws, data.scores, plan[k]) for data, plan in zip(forms, plans, strict=True) for k in batches
    ]
    done = run_tasks(call, tasks, executor, "Comparing the configurations")
    drawn = iter(done[len(forms) :])
    return [
        _result(data, [draw for _ in batches for draw in next(drawn)], checks)
        for data, checks in zip(forms, done, strict=False)
    ]


def _plan(data: FormData, draws: int, published: bool, seed: np.random.SeedSequence) -> list[Regrouping]:
    rng, testlets, n = np.random.default_rng(seed), list(data.testlets.values()), len(data.scores)
    alone = np.setdiff1d(np.arange(len(data.items)), np.concatenate(testlets))
    groupings = [draw_groupings(testlets, alone, rng, shuffle=not published) for _ in range(1 if published else draws)]
    plan = []
    for grouping in groupings:
        plan.append(Regrouping(grouping, None if published else deepcopy(rng)))
        rng.integers(n, size=n)  # moves the generator past the numbers of that resample
    return plan


def _run_draws(scores: Ints, plan: Sequence[Regrouping]) -> list[_Draw]:
    # Persons with the same score share their residuals' terms, and are read faster when they are neighbours.
    order = np.argsort(
        scores[:, np.concatenate(plan[0].grouping["original"])].sum(axis=1, dtype=np.int16), kind="stable"
    )
    scores = scores[order]
    phi, draws = phi_matrix(scores), []
    fixed = {name: sum_scores(scores, plan[0].grouping[name]) for name in CONFIGURATIONS[:2]}  # the same in every draw
    fixed_fits = _fit_each(fixed, phi, plan[0].grouping)
    for planned in plan:
        grouping, resampled = planned.grouping, None
        varying = {name: sum_scores(scores, units) for name, units in grouping.items() if name not in fixed}
        if planned.resampler:
            drawn = deepcopy(planned.resampler).integers(len(scores), size=len(scores))
            times = np.bincount(drawn, minlength=len(scores))[order]
            resamples = {name: resampled_cells(cells, times) for name, cells in (fixed | varying).items()}
            resampled = evidence(_fit_each(resamples, phi_matrix(scores, times), grouping), grouping)
        draws.append(_Draw(grouping, fixed_fits | _fit_each(varying, phi, grouping), resampled))
    return draws


def _fit_each(sums: dict[str, Cells], phi: Floats, groupings: dict[str, Grouping]) -> dict[str, ConfigurationFit]:
    return {name: fit_configuration(cells, phi, groupings[name]) for name, cells in sums.items()}


def _result(data: FormData, draws: list[_Draw], checks: FollowUpChecks | None) -> FormResult:
    fits_by_draw, first = [draw.fits for draw in draws], draws[0]
    rows = _testlet_rows(data, fits_by_draw, checks)
    rows["regroupings"] = list(_regrouping_rows(data, draws))
    for separate, summed in SUMMED_AS.items():
        if summed not in first.grouping:
            continue
        tally = Counter[tuple[str | None, str | None]]()
        for draw in draws:
            tally.update(_classes(draw.fits[separate], draw.fits[summed], draw.grouping[summed]))
        rows["fit_classes"] += [
            {"configuration": summed, "fit_class": kind, "direction": way, "n_testlets": tally[kind, way] / len(draws)}
            for kind in FIT_CLASSES
            for way in (["overfit", "noise"] if kind in FIT_CLASSES[2:] else [None])
        ]
        if np.isfinite(first.fits[summed].infit).any():
            names = [name if summed == "original" else f"random {t}" for t, name in enumerate(data.testlets, 1)]
            categories = _categories(data.scores, first.grouping[summed], names)
            rows["categories"] += [{"configuration": summed} | row for row in categories]
    figures = [
        [[fits[name].figures[figure] if name in fits else np.nan for figure in FIGURES] for name in CONFIGURATIONS]
        for fits in fits_by_draw
    ]
    observed = np.array([evidence(draw.fits, draw.grouping) for draw in draws])
    resampled = [draw.resampled for draw in draws if draw.resampled is not None]
    return FormResult(rows, np.array(figures), observed, np.reshape(resampled, (-1, len(HYPOTHESES), 2)), checks)


def _regrouping_rows(data: FormData, draws: list[_Draw]) -> Iterator[Row]:
    for number, draw in enumerate(draws, 1):
        for name in "reformed", "random":
            for t, items in enumerate(draw.grouping.get(name, [])):
                fit, listed = draw.fits[name], ", ".join(data.items[i] for i in items)
                which = {"draw": number, "configuration": name, "number": t + 1, "items": listed}
                yield which | {"phi": fit.phi[t], "infit_mnsq": fit.infit[t], "infit_zstd": fit.zstd[t]}


def _classes(items: ConfigurationFit, sums: ConfigurationFit, units: Grouping) -> list[tuple[str | None, str | None]]:
    """Return each testlet's fit class, and the direction in which its sum misfits."""
    return [
        (fit_class(int(n), abs(zstd) > FLAGGED_ZSTD) if np.isfinite(zstd) else None, misfit_direction(1.0, zstd))
        for n, zstd in zip(items_flagged(items, units), sums.zstd, strict=True)
    ]


def _categories(scores: Ints, grouping: Grouping, names: list[str]) -> list[Row]:
    n = len(names)
    sums = sum_scores(scores, grouping)
    units = RaschUnits(sums, tuple(names), [None] * n, np.ones(n, bool), np.full(n, 2), np.arange(n))
    categories = Measures(units, RaschSettings()).categories
    figures = "score", "count", "average_measure", "disordered", "infit_mnsq"
    return categories.select(pl.col("item").alias("testlet"), *figures).to_dicts()


def _testlet_rows(
    data: FormData, draws: list[dict[str, ConfigurationFit]], checks: FollowUpChecks | None
) -> dict[str, list[Row]]:
    """Return the rows that describe the real testlets, their items and their pairs, by table."""
    rows: dict[str, list[Row]] = defaultdict(list)
    phi = phi_matrix(data.scores)
    item_fit, sum_fit, testlets = draws[0]["testlet_items"], draws[0]["original"], list(data.testlets.values())
    places = np.split(np.arange(len(item_fit.infit)), np.cumsum(list(map(len, testlets)))[:-1])
    infits = [item_fit.infit[at][item_fit.infit[at] > 0] for at in places]
    if any(map(len, infits)):
        rows["anova"].append(ln_infit_anova(infits))
    classes, flagged = _classes(item_fit, sum_fit, testlets), items_flagged(item_fit, testlets)
    for t, (name, items) in enumerate(data.testlets.items()):
        others = {
            f"phi_{other}": finite_mean(np.array([fits[other].phi[t] for fits in draws if other in fits]))
            for other in ("reformed", "random")
        }
        rows["testlets"].append(
            {"testlet": name, "number": t + 1, "n_items": len(items), "phi": sum_fit.phi[t], **others}
            | {"infit_mnsq": sum_fit.infit[t], "infit_zstd": sum_fit.zstd[t], "n_items_flagged": int(flagged[t])}
            | dict(zip(("fit_class", "direction"), classes[t], strict=True))
            | {f"ln_infit_{key}": value for key, value in ln_infit_interval(infits[t]).items()}
            | {"df_least": item_fit.count[places[t]].min() - 1, "df_most": item_fit.count[places[t]].max() - 1}
            | {
                key: checks.by_testlet[key][t] if checks else np.nan
                for key in ("q3_adjusted", "q2", "q2_p", "between_mnsq", "between_zstd")
            }
        )
        for item, at in zip(items, places[t], strict=True):
            infit, zstd = item_fit.infit[at], item_fit.zstd[at]
            between = {key: values[item] for key, values in checks.by_item.items()} if checks else {}
            fit = {"infit_mnsq": infit, "infit_zstd": zstd, "flag": misfit_direction(infit, zstd)}
            rows["item_fit"].append({"item": data.items[item], "testlet": name, **fit, **between})
        for a, b in combinations(items, 2):
            pair = {"testlet": name, "item_a": data.items[a], "item_b": data.items[b], "phi": phi[a, b]}
            rows["pairs"].append(pair | ({"q3_adjusted": checks.q3[a, b], "q2": checks.q2[a, b]} if checks else {}))
    return rows


def pooled_tables(results: Mapping[str, FormResult]) -> dict[str, pl.DataFrame]:
    """Join the forms' results into the tables of Yan's study."""
    tables = {
        name: _frame([{"form": form} | row for form, result in results.items() for row in result.rows[name]])
        for name in ("testlets", "fit_classes", "anova", "categories", "item_fit", "pairs", "regroupings")
    }
    if not len(tables["categories"]):
        raise TooLittleData(
            "No form's testlets can be calibrated as sums: too few persons have scores between the extremes. "
            "Add persons."
        )
    original, measure = tables["categories"].filter(configuration="original"), pl.col("average_measure")
    ranges = original.group_by("form", "testlet").agg(category_range=measure.last() - measure.first())
    by_class = tables["fit_classes"].group_by("configuration", "fit_class", "direction", maintain_order=True)
    phi = (
        tables["testlets"]
        .select("form", "number", original="phi", reformed="phi_reformed", random="phi_random")
        .unpivot(index=["form", "number"], variable_name="configuration", value_name="phi")
    )
    observed = np.array([result.observed for result in results.values()])
    resampled = np.array([result.resampled for result in results.values()])
    return tables | {
        "testlets": tables["testlets"].join(ranges, on=["form", "testlet"], how="left", maintain_order="left"),
        "fit_classes": by_class.agg(pl.col("n_testlets").sum()),
        "configurations": _configuration_table(results),
        "hypotheses": hypothesis_table(observed, resampled),
        "phi_means": phi_means(phi),
        "phi_bins": phi_bins(phi),
    }


def _frame(rows: list[Row]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None).with_columns(pl.col(pl.Null).cast(pl.String))


def _configuration_table(results: Mapping[str, FormResult]) -> pl.DataFrame:
    """Average each figure over the regroupings, with the range that holds 95% of them, and over the forms."""
    by_form: dict[str, Floats] = {form: result.figures for form, result in results.items()}
    if len(by_form) > 1:
        by_form[POOLED] = np.apply_along_axis(finite_mean, 0, np.array(list(by_form.values())))
    rows = []
    for form, figures in by_form.items():
        for configuration, draws in zip(CONFIGURATIONS, figures.transpose(1, 2, 0), strict=True):
            means = dict(zip(FIGURES, map(finite_mean, draws), strict=True))
            row: Row = {"form": form, "configuration": configuration, **means}
            for name in "separation", "reliability", "phi":
                values = draws[FIGURES.index(name)]
                known = values[np.isfinite(values)]
                varies = len(known) > 1 and configuration not in CONFIGURATIONS[:2]
                row[f"{name}_low"], row[f"{name}_high"] = np.quantile(known if varies else [np.nan], [0.025, 0.975])
            rows.append(row)
    return _frame(rows)


def phi_means(phi: pl.DataFrame) -> pl.DataFrame:
    """Average the testlets' phi in each configuration: by form, by testlet number, and over all."""
    levels = {"form": pl.col("form"), "number": pl.col("number").cast(pl.String), "all": pl.lit(POOLED)}
    rows = pl.concat(phi.with_columns(by=pl.lit(name), level=level) for name, level in levels.items())
    return rows.group_by("by", "level", "configuration", maintain_order=True).agg(pl.col("phi").mean())


def phi_bins(testlets: pl.DataFrame) -> pl.DataFrame:
    """Count the testlets of each configuration in each range of phi."""
    counts = []
    for (name,), rows in testlets.drop_nulls("phi").group_by("configuration", maintain_order=True):
        bins = np.searchsorted([0.1, 0.2, 0.3], rows["phi"].to_numpy())
        counts += [(name, label, int((bins == k).sum())) for k, label in enumerate(_PHI_BINS)]
    return pl.DataFrame(counts, {"configuration": pl.String, "bin": pl.String, "n_testlets": pl.Int64}, orient="row")


def options_in_words(options: pl.DataFrame, key_checks: pl.DataFrame) -> pl.DataFrame:
    """List each item's options with their percentages, and any that the key check suggests in place of the key."""
    right = pl.col("key").is_not_null() & (pl.col("score") > 0)
    star = pl.when(right).then(pl.lit("*")).otherwise(pl.lit(""))
    words = pl.format("{}{} {}%", "option", star, (100 * pl.col("share")).round().cast(int))
    listed = options.filter(pl.col("count") >= MIN_PERSONS).group_by("item").agg(options=words.str.join(", "))
    return listed.join(suggested_keys(key_checks).select("item", beats_key="suggested_key"), on="item", how="left")


def person_fit(n_persons: int, forms: Mapping[str, FormData], results: Mapping[str, FormResult]) -> pl.DataFrame:
    """Give each person's fit between testlets; null for a person whose form was not compared."""
    between = np.full((2, n_persons), np.nan)
    for name, form in forms.items():
        if checks := results[name].checks:
            between[:, form.persons] = checks.by_person
    return table(between_mnsq=between[0], between_zstd=between[1])


def sample_table(responses: Responses, scores: pl.DataFrame, stratum: pl.Series) -> pl.DataFrame:
    """Describe the persons and their raw scores by form and stratum."""
    forms, form_of_person = operational_forms(responses), np.full(responses.n_persons, -1)
    for k, form in enumerate(forms):
        form_of_person[form.persons] = k
    form_names = labels([form.name for form in forms], form_of_person)
    figures = {"n_persons": pl.len(), "mean": pl.col("raw_score").mean(), "sd": pl.col("raw_score").std()}
    rows = scores.with_columns(form=form_names, stratum=stratum).drop_nulls(["form", "raw_score"])
    parts = [rows.with_columns(stratum=pl.lit("all")), rows.drop_nulls("stratum")]
    described = pl.concat(part.group_by("form", "stratum").agg(**figures).sort("stratum") for part in parts)
    return described.sort(pl.col("form").str.len_chars(), "form", maintain_order=True)
