"""Each testlet's verdict, which says how strong its dependence is, and its advice, which follows the cost."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import ndtri

from itemlab.core.arrays import Floats, members
from itemlab.core.errors import listing
from itemlab.core.pool import meanwhile
from itemlab.core.tables import q_values, table
from itemlab.dependence.pairs import ResidualCorrelations, responsiveness
from itemlab.irt.estimation.estimate import Estimate
from itemlab.irt.estimation.profile import VarianceEstimate, profile_variances
from itemlab.irt.model.structure import VARIANCE, ParameterLabel
from itemlab.irt.scores.raw_scores import RawScore

FALSE_DISCOVERY_RATE = 0.05
LOSS_WORTH_ACTING_ON = 0.2
ADVICE = {
    "check_scoring": "Check the scoring of {}, then run again",
    "check_time": "Check the time limit before changing it",
    "repair_pair": "Repair the pair {}",
    "join_pair": "Score the pair {} as one item, with the item map's column part_of",
    "sum": "Score with the testlet model; if bound to Rasch, sum it as one item",
    "add_units": "Give it with more passages or stand-alone items",
    "add_persons": "Leave it until more persons have taken it",
    "leave": "Leave it",
    "none": "No advice: the fit did not converge",
}
_UNKNOWN = VarianceEstimate(np.nan, np.nan, np.nan, np.nan, np.nan)


@dataclass(frozen=True, slots=True)
class DominantPair:
    """A pair of items that correlates far more than the others of its testlet, as when one cues the other."""

    first: str
    second: str
    remaining: float  # the testlet's variance without the second item
    explains: bool  # whether the dependence is gone without it


@dataclass(frozen=True, slots=True, eq=False)
class Diagnoses:
    """What is known of the causes, by testlet."""

    dominant_pairs: Mapping[int, DominantPair]
    timed_out: Collection[int]  # testlets in an empty ending
    last: Collection[int]  # testlets that end a form for most of their takers
    declared_pairs: Collection[set[str]] = ()  # items of which one needs the other


@dataclass(frozen=True, slots=True)
class _Advice:
    action: str  # a key of ADVICE
    diagnosis: str | None = None
    note: str | None = None
    items: Sequence[str] = ()  # the items that the advice names


def verdict(variance: float, high: float, q_value: float, threshold: float) -> str:
    """Judge a testlet by its variance, the upper end of its interval, and the evidence that it is above zero."""
    if q_value <= FALSE_DISCOVERY_RATE:
        return "dependent" if variance >= threshold else "minor"
    return "negligible" if high < threshold else "unclear"


def judge_testlets(
    score: RawScore, n_declared: int, variances: Mapping[str, VarianceEstimate], diagnoses: Diagnoses, threshold: float
) -> pl.DataFrame:
    """Give one row for each of the first `n_declared` testlets whose variance was not held fixed."""
    fit, sample, source = score.fit, score.fit.sample, score.fit.identification.source
    judged = [t for t, name in enumerate(sample.testlets[:n_declared]) if (VARIANCE, name, 0) not in fit.fixed]
    names, items = [sample.testlets[t] for t in judged], [sample.members[t] for t in judged]
    identified, n_items = fit.identification.identified[judged], np.array(list(map(len, items)), int)
    fitted = _as_rows(variances.get(sample.testlets[k], _UNKNOWN) if k >= 0 else _UNKNOWN for k in source[judged])
    variance, low, high, se, p = np.where(identified, fitted, np.nan)
    q = q_values(p)
    verdicts = [
        verdict(variance[k], high[k], q[k], threshold) if identified[k] else "not_identified" for k in range(len(q))
    ]
    # The variance that would be found with 80% power, at the level that the next discovery has to pass.
    level = FALSE_DISCOVERY_RATE * min(((q <= FALSE_DISCOVERY_RATE).sum() + 1) / max(identified.sum(), 1), 1)
    detectable = np.where(q > FALSE_DISCOVERY_RATE, (ndtri(0.8) - ndtri(level)) * se, np.nan)

    loss = np.array([score.information_loss(items[k]) if identified[k] else np.nan for k in range(len(q))])
    rasch_variances = [_UNKNOWN] * len(judged)
    # Equal slopes identify variances that free slopes cannot, so such a testlet's loss comes from the Rasch model.
    can_equate_slopes = not (fit.model.common_slope or fit.fixed or sample.dimension is not None)
    if can_equate_slopes and (~identified & (n_items > 1)).any():
        rasch = RawScore(fit.refit(sample, replace(fit.model, name="rasch")))
        profiles = profile_variances(rasch.fit, test=False)
        for k in np.flatnonzero(~identified):
            if names[k] in profiles:
                rasch_variances[k], loss[k] = profiles[names[k]], rasch.information_loss(items[k])
    rasch_variance, rasch_low, rasch_high, _, _ = _as_rows(rasch_variances)

    figures = table(
        testlet=names,
        n_items=n_items,
        n_persons=np.array([sample.cells.item_counts[testlet].max(initial=0) for testlet in items], int),
        variance=variance,
        variance_low=low,
        variance_high=high,
        p_value=p,
        q_value=q,
        verdict=verdicts,
        information_loss=loss,
        worth_items=n_items * (1 - loss),
        detectable_variance=detectable,
        shared_variance=np.where(identified, np.nan, fitted[0]),
        rasch_variance=rasch_variance,
        rasch_variance_low=rasch_low,
        rasch_variance_high=rasch_high,
    )
    advice = [_advise(fit, t, row, diagnoses, threshold) for t, row in zip(judged, figures.to_dicts(), strict=True)]
    words = table(
        advice=[ADVICE[entry.action].format(listing(entry.items)) for entry in advice],
        diagnosis=[entry.diagnosis for entry in advice],
        note=[entry.note for entry in advice],
        action=[entry.action for entry in advice],
    )
    return figures.hstack(words)


def _as_rows(estimates: Iterable[VarianceEstimate]) -> Floats:
    """Return the estimates, lower and upper bounds, standard errors and p-values as five rows."""
    return np.reshape(list(map(astuple, estimates)), (-1, 5)).T


def _negative_slopes(fit: Estimate, testlet: int) -> list[str]:
    """Name the testlet's items whose slope is two standard errors below zero. They hide its dependence."""
    items = fit.sample.members[testlet]
    at = fit.items.slope_index[items]
    se = np.append(fit.se, np.nan)[fit.structure.source[at]]
    return [fit.sample.items[i] for i in items[fit.params[at] < -2 * se]]


def _advise(fit: Estimate, t: int, row: dict[str, float], diagnoses: Diagnoses, threshold: float) -> _Advice:
    """Choose the advice for testlet `t`, given its `row` of figures."""
    kind, pair, notes = str(row["verdict"]), diagnoses.dominant_pairs.get(t), []
    if row["n_items"] < 2 and pair:
        note = "One of the two repeats the other, which leaves no variance to measure."
        return _Advice("repair_pair", "single_pair", note, (pair.first, pair.second))
    if row["n_items"] < 2:
        return _Advice("leave", note="With fewer than two usable items it has no dependence to measure.")
    if not fit.converged:
        return _Advice("none")
    if reversed_items := _negative_slopes(fit, t):
        note = "Abler persons score lower on that, which distorts the figures for this testlet."
        return _Advice("check_scoring", "scoring", note, reversed_items)
    harmful, found = round(row["information_loss"] or 0, 2) >= LOSS_WORTH_ACTING_ON, kind in ("dependent", "minor")
    action, diagnosis = "sum" if found and harmful else "leave", None
    if kind == "not_identified":
        action = "add_units"
        rival = "ability" if row["shared_variance"] is None else "the other testlets'"
        notes.append(f"This design cannot tell its variance from {rival}.")
        if row["rasch_variance_high"] is not None:
            notes.append(
                f"If all slopes are equal (Rasch), as the loss here assumes, it is {row['rasch_variance']:.2f} "
                f"({row['rasch_variance_low']:.2f} to {row['rasch_variance_high']:.2f})."
            )
            if harmful and row["rasch_variance_low"] > 0:
                action = "sum"
    elif row["variance_low"] is None:
        notes.append("No interval could be found for it.")
    elif row["variance_low"] < threshold <= row["variance_high"]:
        notes.append(f"Its interval spans the threshold of {threshold:g}.")
    if kind == "unclear":
        action = "add_persons"
    if row["detectable_variance"] is not None:
        notes.append(f"This sample could detect a variance of {row['detectable_variance']:.2f}.")
    if t in diagnoses.timed_out and kind != "negligible":
        action, diagnosis = "check_time", "end_of_test"
        notes.insert(0, "It is at the end of the test, where time seems to have run out for some.")
    elif pair and {pair.first, pair.second} in diagnoses.declared_pairs:
        action, diagnosis = "join_pair", "needs"
        notes.insert(0, "The item map says that one of the two needs the other.")
    elif pair and (pair.explains or not found):
        action, diagnosis = "repair_pair", "single_pair"
        without = f"; without {pair.second} the variance is {pair.remaining:.2f}" if np.isfinite(pair.remaining) else ""
        notes.insert(0, f"One of the two may cue or repeat the other{without}.")
    elif pair:
        notes.insert(0, f"The pair {pair.first} and {pair.second} stands out, but does not explain it all.")
    if found and not diagnosis and t in diagnoses.last:
        notes.append("It ends the test: if that was timed, check that time was not short.")
    return _Advice(action, diagnosis, " ".join(notes) or None, (pair.first, pair.second) if pair else ())


def find_dominant_pairs(
    fit: Estimate, pairs: ResidualCorrelations, threshold: float
) -> Callable[[], dict[int, DominantPair]]:
    """Find, by testlet, a dependent pair with more than twice the correlation that the other pairs imply.

    The model is refitted without each pair's second item, to see whether the pair explains the testlet's variance.
    That goes on beside other work, and the function that is returned waits for it.
    """
    sample, declared = fit.sample, fit.sample.declared
    first, second = pairs.observed.first, pairs.observed.second
    inside = np.where((declared[first] == declared[second]) & np.isfinite(pairs.z), declared[first], -1)
    # A testlet effect makes two items correlate in proportion to how strongly each responds to ability.
    loading = responsiveness(fit)
    loading_product, suspects = loading[first] * loading[second] + 0.01, {}
    for t, testlet_pairs in enumerate(members(inside, len(sample.testlets))):
        if len(testlet_pairs) >= 3 and (VARIANCE, sample.testlets[t], 0) not in fit.fixed:
            top = testlet_pairs[np.argmax(pairs.r[testlet_pairs])]
            rest = testlet_pairs[testlet_pairs != top]
            weight = loading_product[top] * loading_product[rest] / (loading_product[rest] @ loading_product[rest])
            expected = max(float(weight @ pairs.r[rest]), 0.0)
            if pairs.dependent[top] and pairs.r[top] > 2 * expected:
                lead = pairs.z[top] * (1 - expected / pairs.r[top]) / np.sqrt(1 + weight @ weight)
                if lead > 3:
                    suspects[t] = top
    if not suspects:
        return lambda: {}
    kept = np.setdiff1d(np.arange(len(sample.items)), second[list(suspects.values())])
    without = meanwhile(partial(fit.refit, sample.select(kept)))

    def variance(estimate: Estimate, t: int) -> tuple[float, float]:
        label = ParameterLabel(VARIANCE, sample.testlets[estimate.identification.source[t]])
        if estimate.identification.source[t] < 0 or label not in estimate.values or not estimate.converged:
            return np.nan, np.nan
        return estimate.values[label], estimate.se[estimate.structure.labels.index(label)]

    def judged(t: int, top: int) -> DominantPair:
        remaining, se = variance(without(), t)
        explains = remaining < threshold and (remaining < variance(fit, t)[0] / 3 or not remaining > 1.645 * se)
        return DominantPair(sample.items[first[top]], sample.items[second[top]], remaining, bool(explains))

    return lambda: {t: judged(t, top) for t, top in suspects.items()}
