"""The statistics of Yan's study, on one form.

Five configurations of the form's items, alone or summed into testlets, each get a Rasch calibration. Nine hypotheses
compare them. Last come the checks that Yan proposed but did not run: Q3, Q2 and between-fit.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import fdtrc, stdtr, stdtrit

from itemlab.classical.pair_sums import find_pairs
from itemlab.core.arrays import Floats, Ints, correlation, numbered, ratio, slices, starts
from itemlab.core.jit import Array2D, Int1D, UInt1D, kernel
from itemlab.core.rows import Rows
from itemlab.core.tables import Z_95, table
from itemlab.rasch import kernels
from itemlab.rasch.design import Inestimable, RaschDesign
from itemlab.rasch.jml import JmlSolution, calibrate
from itemlab.rasch.measures import fit_statistics, residual_sums, separation
from itemlab.rasch.residuals import Residuals, between_fit, simulated
from itemlab.responses.cells import Cells, Survey

CONFIGURATIONS = ("testlet_items", "original", "reformed", "independent_items", "random")
Grouping = list[Ints]  # the items of each unit
_PERSONS_AT_A_TIME = 1024
_SIMULATED_RESPONSES, _MIN_RUNS = 20_000_000, 10  # for Q2. A large sample has power enough with fewer runs
_OF_PERSONS = "n_persons", "mean_measure", "person_infit", "person_outfit"
FIGURES = *_OF_PERSONS, "real_rmse", "adjusted_sd", "separation", "reliability", "phi"
FIT_CLASSES = ("both_fit", "items_misfit_only", "both_misfit", "testlet_misfit_only")
FLAGGED_ZSTD = 2.0


def reformed_testlets(testlets: Grouping) -> Grouping:
    """Deal the items into new testlets of the same sizes, with testlet-mates together as seldom as possible.

    Where there are as many testlets as items in each, new testlet j gets the j-th item of every real one.
    """
    room, groups = np.array([len(items) for items in testlets]), [list[int]() for _ in testlets]
    for items in sorted(testlets, key=len, reverse=True):
        n_mates = np.zeros(len(room), int)
        for item in items.tolist():
            k = int(np.lexsort((-room, n_mates, room == 0))[0])
            groups[k].append(item)
            room[k], n_mates[k] = room[k] - 1, n_mates[k] + 1
    return [np.array(items) for items in groups]


def draw_groupings(testlets: Grouping, alone: Ints, rng: np.random.Generator, *, shuffle: bool) -> dict[str, Grouping]:
    """Draw each configuration's units. The last two need as many stand-alone items as the testlets hold."""
    items = np.concatenate(testlets)
    groupings = {
        "testlet_items": list(items[:, None]),
        "original": testlets,
        "reformed": reformed_testlets([rng.permutation(items) for items in testlets] if shuffle else testlets),
    }
    if len(alone) >= len(items):
        drawn = rng.choice(alone, len(items), replace=False)
        groupings["independent_items"] = list(drawn[:, None])
        groupings["random"] = np.split(drawn, np.cumsum(list(map(len, testlets)))[:-1])
    return groupings


@dataclass(frozen=True, slots=True, eq=False)
class ConfigurationFit:
    """One configuration's calibration. Everything but phi is NaN if it cannot be estimated."""

    figures: dict[str, float]
    infit: Floats  # by unit
    zstd: Floats
    phi: Floats
    count: Floats


def sum_scores(scores: Ints, grouping: Grouping) -> Cells:
    """Sum each unit's scores, given as [person, item] with -1 for a blank. A sum is blank if any item is."""
    units, n_units = Rows.of(grouping), len(grouping)
    width = int(units.sizes.max()) * max(int(scores.max()), 0) + 1
    start, codes = np.zeros(len(scores) + 1, np.int64), np.empty(len(scores) * n_units, np.uint32)
    _sum_units(np.ascontiguousarray(scores, np.int8), units.start, units.values, width, start, codes)
    unit, score = np.divmod(np.arange(n_units * width), width)
    return Cells.of(Rows(start, codes[: start[-1]]), unit, score, n_units)


@kernel
def _sum_units(
    scores: Array2D[np.int8], unit_start: Int1D, items: UInt1D, width: int, start: Int1D, codes: UInt1D
) -> None:
    """List each person's sums that are not blank, as `unit * width + sum`."""
    n = 0
    for person in range(len(scores)):
        for unit in range(len(unit_start) - 1):
            total, lowest = unit * width, 0
            for at in range(np.uint64(unit_start[unit]), np.uint64(unit_start[unit + 1])):
                total, lowest = total + scores[person, items[at]], min(lowest, scores[person, items[at]])
            codes[np.uint64(n)] = total
            n += lowest >= 0
        start[person + 1] = n


def resampled_cells(cells: Cells, times: Ints) -> Cells:
    """A resample, in which each person counts as many `times` as drawn."""
    drawn = np.flatnonzero(times)
    return replace(cells, rows=cells.rows.take(drawn), survey=Survey(1.0 * times[drawn], drawn))


def phi_matrix(scores: Ints, times: Ints | None = None) -> Floats:
    """Return each pair's correlation over the persons who answered both items, who may count several `times`."""
    times = np.ones(len(scores), np.int64) if times is None else times
    n, sums, squares, products = np.zeros((4, scores.shape[1], scores.shape[1]))
    drawn = np.flatnonzero(times)
    for part in slices(len(drawn), _PERSONS_AT_A_TIME):
        some, root = scores[drawn[part]], np.sqrt(times[drawn[part], None])
        x = np.maximum(some, 0).astype(float)
        x *= root
        products += (added := x.T @ x)
        if some.min() >= 0:  # these persons need only one matrix product
            n, sums, squares = n + root.T @ root, sums + x.T @ root, squares + np.diag(added)[:, None]
        else:
            answered = (some >= 0) * root
            n, sums, squares = n + answered.T @ answered, sums + x.T @ answered, squares + (x * some).T @ answered
    return correlation(n, sums, sums.T, squares, squares.T, products)


def mean_within(matrix: Floats, items: Ints) -> float:
    """Average a matrix over the pairs of these items."""
    return finite_mean(matrix[np.ix_(items, items)][~np.eye(len(items), dtype=bool)])


def finite_mean(values: Floats) -> float:
    """Average the values that are finite, or return NaN if none is."""
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.nan


def try_calibration(cells: Cells) -> JmlSolution | None:
    """Calibrate by joint maximum likelihood, or return None if that fails."""
    try:
        solution = calibrate(RaschDesign.unanchored(cells)) if len(cells.rows.values) else None
    except Inestimable:
        return None
    return None if solution is None or solution.problem else solution


def fit_configuration(cells: Cells, phi: Floats, grouping: Grouping) -> ConfigurationFit:
    """Calibrate the units of one grouping, given their `sum_scores` and the items' `phi_matrix`."""
    within = np.array([mean_within(phi, items) if len(items) > 1 else np.nan for items in grouping])
    if (solution := try_calibration(cells)) is None:
        unknown = np.full(len(grouping), np.nan)
        figures = dict.fromkeys(FIGURES, np.nan) | {"phi": finite_mean(within)}
        return ConfigurationFit(figures, unknown, unknown, within, unknown)
    sums = residual_sums(solution, n_person_sums=kernels.N_MEAN_SQUARE_SUMS)
    kept, estimated = sums.persons, solution.scales.items
    persons, units, times = sums.by_person, fit_statistics(sums.by_item), cells.weight[kept]
    variance = persons[:, kernels.VARIANCE]
    mean_squares = persons[:, kernels.SQUARES] / variance, persons[:, kernels.STANDARDISED] / persons[:, kernels.COUNT]
    reliability = separation(solution.theta[kept], 1 / np.sqrt(variance), mean_squares[0], times)
    values = [times.sum(), reliability["mean"], *(times @ mean_square / times.sum() for mean_square in mean_squares)]
    values += [reliability[f"real_{name}"] for name in ("rmse", "true_sd", "separation", "reliability")]
    infit, zstd = (np.where(estimated, units[name], np.nan) for name in ("infit_mnsq", "infit_zstd"))
    figures = dict(zip(FIGURES, [*values, finite_mean(within)], strict=True))
    return ConfigurationFit(figures, infit, zstd, within, sums.by_item[:, 0])


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """The claim that a `figure` in the `first` configuration, less that in the `second`, has this `sign`."""

    name: str
    figure: str
    first: str
    second: str
    sign: int


_CLAIMS = {
    "1a": "Phi is higher inside the original testlets than in other groupings",
    "1b": "Original testlets fit better than their items",
    "1c": "Persons fit better on original testlets than on their items",
    "1d": "Reliability is higher on original testlets than on their items",
    "2a": "Random testlets fit as their items do",
    "2b": "Persons fit equally on random testlets and on their items",
    "2c": "Reliability is equal on random testlets and on their items",
    "3a": "Phi is lower in reformed than in original testlets",
    "3b": "Persons fit worse on reformed than on original testlets",
    # Summing alone changes reliability, so this is the fair test of what dependence costs.
    "fair": "Reliability is lower on original than on reformed testlets",
}
HYPOTHESES = (
    Hypothesis("1a", "phi", "original", "other", 1),
    Hypothesis("1b", "flagged", "original", "testlet_items", -1),
    Hypothesis("1c", "person_infit", "original", "testlet_items", -1),
    Hypothesis("1d", "reliability", "original", "testlet_items", 1),
    Hypothesis("2a", "flagged", "random", "independent_items", 0),
    Hypothesis("2b", "person_infit", "random", "independent_items", 0),
    Hypothesis("2c", "reliability", "random", "independent_items", 0),
    Hypothesis("3a", "phi", "reformed", "original", -1),
    Hypothesis("3b", "person_infit", "reformed", "original", 1),
    Hypothesis("fair", "reliability", "original", "reformed", -1),
)
_FIGURES = {
    "phi": "mean phi",
    "flagged": "share of testlets flagged",
    "person_infit": "mean person infit",
    "reliability": "person reliability",
}
_NEGLIGIBLE = {"phi": 0.01, "flagged": 0.05, "person_infit": 0.05, "reliability": 0.01}
SUMMED_AS = {"testlet_items": "original", "independent_items": "random"}


def items_flagged(items: ConfigurationFit, testlets: Grouping) -> Floats:
    """Count the misfitting items of each testlet, given the fit of the items in that order."""
    return np.add.reduceat(np.abs(items.zstd) > FLAGGED_ZSTD, starts(list(map(len, testlets)))[:-1], dtype=int)


def evidence(fits: Mapping[str, ConfigurationFit], groupings: Mapping[str, Grouping]) -> Floats:
    """Return one draw's figures as [hypothesis, 2]. As items, a testlet is flagged if any of its items is."""

    def figure(name: str, configuration: str) -> float:
        if configuration == "other":
            return finite_mean(np.array([figure(name, other) for other in ("reformed", "random")]))
        if configuration not in fits:
            return np.nan
        fit = fits[configuration]
        if name != "flagged":
            return fit.figures[name]
        flagged = np.abs(fit.zstd) > FLAGGED_ZSTD
        if configuration in SUMMED_AS:
            flagged = items_flagged(fit, groupings[SUMMED_AS[configuration]]) > 0
        return float(flagged.mean()) if np.isfinite(fit.zstd).any() else np.nan

    return np.array([[figure(h.figure, h.first), figure(h.figure, h.second)] for h in HYPOTHESES])


def hypothesis_table(observed: Floats, resampled: Floats) -> pl.DataFrame:
    """Judge the hypotheses on the means over the forms.

    Both arrays are [form, draw, hypothesis, 2]. Without resamples there is no interval.
    """
    rows = [_pooled(h, observed[:, :, k], resampled[:, :, k]) for k, h in enumerate(HYPOTHESES)]
    first, second, difference, se, n_forms, agreeing = np.array(rows).T
    low, high = difference - Z_95 * se, difference + Z_95 * se
    return table(
        hypothesis=[h.name for h in HYPOTHESES],
        claim=[_CLAIMS[h.name] for h in HYPOTHESES],
        evidence=[f"{_FIGURES[h.figure]}: {h.first} less {h.second}" for h in HYPOTHESES],
        first=first,
        second=second,
        difference=difference,
        low=low,
        high=high,
        n_forms=n_forms.astype(int),
        n_forms_agreeing=agreeing,
        verdict=list(map(_verdict, HYPOTHESES, difference, low, high)),
    ).cast({"n_forms_agreeing": pl.Int64})


def _verdict(hypothesis: Hypothesis, difference: float, low: float, high: float) -> str:
    if np.isnan(difference):
        return "no evidence"
    if np.isnan(low):
        return "not tested"
    if low <= 0 <= high:
        return "no difference shown"
    if abs(difference) < _NEGLIGIBLE[hypothesis.figure]:
        return "negligible difference"
    return "supported" if np.sign(difference) == hypothesis.sign else "contradicted"


def _pooled(hypothesis: Hypothesis, observed: Floats, resampled: Floats) -> list[float]:
    """Return the two figures, their difference and its error, and how many forms have evidence and agree."""
    observed = np.where(np.isfinite(observed).all(axis=2, keepdims=True), observed, np.nan)
    by_form = np.array([finite_mean(form[:, 0] - form[:, 1]) for form in observed])
    differences = [form[np.isfinite(form)] for form in np.diff(resampled)[..., 0]]
    variances = np.array([np.var(form, ddof=1) if len(form) > 2 else np.nan for form in differences])
    n_forms = int(np.isfinite(by_form).sum())
    se = np.sqrt(finite_mean(variances) / max(n_forms, 1))
    agreeing = float(np.sum(np.sign(by_form) == hypothesis.sign)) if hypothesis.sign else np.nan
    return [finite_mean(observed[..., 0]), finite_mean(observed[..., 1]), finite_mean(by_form), se, n_forms, agreeing]


def fit_class(n_items_flagged: int, testlet_flagged: bool) -> str:
    """Cross whether any item misfits when calibrated alone with whether their sum does."""
    if testlet_flagged:
        return "both_misfit" if n_items_flagged else "testlet_misfit_only"
    return "items_misfit_only" if n_items_flagged else "both_fit"


def misfit_direction(infit: float, zstd: float) -> str | None:
    """Name the direction of any misfit. Low infit is overfit: a steep curve, and no proof of dependence."""
    overfit, noise = infit < 0.8 or zstd < -FLAGGED_ZSTD, infit > 1.2 or zstd > FLAGGED_ZSTD
    return "overfit" if overfit else "noise" if noise else None


def _one_way(groups: Sequence[Floats]) -> tuple[float, int, int, float]:
    """Return F, its two degrees of freedom and p, from a one-way analysis of variance."""
    values = np.concatenate(groups)
    within = sum(((group - group.mean()) ** 2).sum() for group in groups)
    df_between, df_within = len(groups) - 1, len(values) - len(groups)
    f = float(ratio((values.var() * len(values) - within) * df_within, (within > 1e-20) * within * df_between))
    return f, df_between, df_within, float(fdtrc(df_between, df_within, max(f, 0)))


def ln_infit_anova(infits: Sequence[Floats]) -> dict[str, float]:
    """Test whether the testlets' means of ln(infit) are equal, and by Levene's test whether their variances are."""
    logs = [np.log(group) for group in infits if len(group)]
    f, df_between, df_within, p = _one_way(logs)
    levene, _, _, levene_p = _one_way([np.abs(group - group.mean()) for group in logs])
    return {"f": f, "df_between": df_between, "df_within": df_within, "p": p, "levene_f": levene, "levene_p": levene_p}


def ln_infit_interval(infits: Floats) -> dict[str, float]:
    """Give a testlet's mean ln(infit) with a 95% t interval, from its SD and not the pooled one."""
    logs, k = np.log(infits), len(infits)
    mean, sd = (logs.mean(), logs.std(ddof=1)) if k > 1 else (np.nan, np.nan)
    se = sd / np.sqrt(max(k, 1))
    half_width = stdtrit(max(k - 1, 1), 0.975) * se
    return {"mean": mean, "sd": sd, "se": se, "low": mean - half_width, "high": mean + half_width}


@dataclass(frozen=True, slots=True, eq=False)
class FollowUpChecks:
    """The checks from one calibration of all of a form's items. NaN marks what cannot be estimated."""

    q2: Floats  # [item, item], within testlets
    q3: Floats  # adjusted
    by_testlet: dict[str, Floats]
    by_item: dict[str, Floats]
    by_person: Floats  # the mean square and ZSTD between testlets, as two rows
    form: dict[str, float]


def q2_matrix(residuals: Residuals, testlets: Grouping) -> Floats:
    """Return van den Wollenberg's Q2, in Yen's ten ability groups, for the pairs within each testlet."""
    solution, cells, n_items = residuals.solution, residuals.cells, residuals.solution.design.cells.n_items
    scales, group, out = solution.scales, residuals.ability_groups(), np.full((n_items, n_items), np.nan)
    theta, level = np.unique(residuals.theta, return_inverse=True)
    score_of = np.append(cells.category_score, -1).astype(np.int16)
    answers = score_of[cells.matrix(np.arange(cells.n_items), np.arange(cells.n_persons))].T.copy()
    for testlet in testlets:
        items = np.intersect1d(testlet, residuals.items)
        if len(items) < 2:
            continue
        in_testlet = np.isin(scales.owner, items)
        answer_row = np.searchsorted(residuals.items, scales.owner[in_testlet])  # each category's row of the answers
        persons, times = _alike(level, answers[np.unique(answer_row)])
        chances = np.vstack([solution.curves.probabilities(item, theta) for item in items])
        terms = np.zeros((len(answer_row), len(answer_row)))
        for low, high in pairwise(starts(np.bincount(group[persons]))):
            scores, root = answers[np.ix_(answer_row, persons[low:high])], np.sqrt(times[low:high])
            observed = root * (scores == scales.score[in_testlet, None])
            expected = root * chances[:, level[persons[low:high]]] * (scores >= 0)
            counts, expected_counts = observed @ observed.T, expected @ expected.T
            terms += np.nan_to_num(ratio((counts - expected_counts) ** 2, expected_counts))
        first = starts(np.diff(scales.first)[items])[:-1]
        out[np.ix_(items, items)] = np.add.reduceat(np.add.reduceat(terms, first), first, axis=1)
    return out


def _alike(level: Ints, answers: Ints) -> tuple[Ints, Ints]:
    """Return one person for each level and set of answers, by rising level, and how many persons have the same."""
    code: Ints = level.astype(np.int64)
    for row in answers:
        if code.max() > 2**40:
            code = numbered(code)[1]
        code = code * (int(row.max()) - int(row.min()) + 1) + (row - row.min())
    distinct, kind = numbered(code)
    persons = np.empty(len(distinct), np.int64)
    persons[kind] = np.arange(len(kind))
    return persons, np.bincount(kind)


def follow_ups(
    scores: Ints, testlets: Grouping, strata: Ints | None, n_runs: int, seed: np.random.SeedSequence
) -> FollowUpChecks | None:
    """Run the checks on one form. Q2 has no known distribution, so its p-value is from up to `n_runs` simulations."""
    n_items = scores.shape[1]
    if (solution := try_calibration(sum_scores(scores, list(np.arange(n_items)[:, None])))) is None:
        return None
    residuals, q3 = Residuals(solution), np.full((n_items, n_items), np.nan)
    pairs = find_pairs(residuals.cells, min_persons=1)
    first, second = residuals.items[pairs.first], residuals.items[pairs.second]
    raw = residuals.correlations(pairs, standardised=False)
    q3[first, second] = q3[second, first] = adjusted = raw - finite_mean(raw)
    testlet = np.full(n_items, -1)
    for t, items in enumerate(testlets):
        testlet[items] = t
    inside = (testlet[first] == testlet[second]) & (testlet[first] >= 0)

    def means(matrix: Floats) -> Floats:
        return np.array([mean_within(matrix, items) for items in testlets])

    q2 = q2_matrix(residuals, testlets)
    n_runs = min(n_runs, max(_SIMULATED_RESPONSES // scores.size, _MIN_RUNS))
    # Spawning changes a seed, and a cluster may run this task twice.
    runs = simulated(residuals, lambda simulation: means(q2_matrix(simulation, testlets)), n_runs, deepcopy(seed))
    null = np.log(np.reshape(runs, (-1, len(testlets))))
    q2_p = np.full(len(testlets), np.nan)
    if len(null) > 2:  # log Q2 is close to normal, so a new value follows a t distribution
        sd = null.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(null))
        q2_p = stdtr(len(null) - 1, ratio(null.mean(axis=0) - np.log(means(q2)), sd))

    by_item = _between_fit(residuals, residuals.ability_groups(), "between")
    if strata is not None:
        by_item |= _between_fit(residuals, strata[residuals.persons], "between_strata")
    by_person = np.full((2, len(scores)), np.nan)
    if (testlet[residuals.items] >= 0).any():
        by_person[:, residuals.persons] = between_fit(*residuals.by_item_group(testlet[residuals.items]))
    by_testlet = {"q3_adjusted": means(q3), "q2": means(q2), "q2_p": q2_p}
    form = {
        "q3_within": finite_mean(adjusted[inside]),
        "q3_between": finite_mean(adjusted[~inside]),
        "q3_largest": float(np.nanmax(adjusted, initial=-1)),
        "person_between_mnsq": finite_mean(by_person[0]),
    }
    return FollowUpChecks(q2, q3, by_testlet | _summed_between_fit(scores, testlets), by_item, by_person, form)


def _between_fit(residuals: Residuals, group: Ints, name: str) -> dict[str, Floats]:
    """Return each item's mean square and ZSTD between these groups of persons, as two columns."""
    values = np.full((2, residuals.solution.design.cells.n_items), np.nan)
    values[:, residuals.items] = between_fit(*residuals.by_group(group)[3:])
    return {f"{name}_mnsq": values[0], f"{name}_zstd": values[1]}


def _summed_between_fit(scores: Ints, testlets: Grouping) -> dict[str, Floats]:
    """Return the fit between ability groups of the summed testlets, and after them of the stand-alone items."""
    alone = np.setdiff1d(np.arange(scores.shape[1]), np.concatenate(testlets))
    if (solution := try_calibration(sum_scores(scores, [*testlets, *alone[:, None]]))) is None:
        return dict.fromkeys(["between_mnsq", "between_zstd"], np.full(len(testlets), np.nan))
    residuals = Residuals(solution)
    return _between_fit(residuals, residuals.ability_groups(), "between")
