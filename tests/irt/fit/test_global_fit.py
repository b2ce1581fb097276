"""M2, RMSEA and SRMSR against R's mirt, brute force and simulated truth."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import itemlab
from itemlab.irt.estimation.estimate import estimate
from itemlab.irt.fit import global_fit
from itemlab.irt.fit.global_fit import (
    Margins,
    add_covariance_given_ability,
    covariance_over_ability,
    margin_derivatives,
    overlap,
)
from itemlab.irt.model.items import ScoreCurves
from itemlab.irt.model.population import Dimensions, Population
from itemlab.irt.model.priors import PriorChoice
from itemlab.irt.model.specification import Model, Sample
from itemlab.responses.cells import Cells, Survey
from tests.support.structure_simulation import Design, SimulatedTest

THEIR_NAMES = {"m2": "M2", "rmsea": "RMSEA", "rmsea_low": "RMSEA_5", "rmsea_high": "RMSEA_95", "srmsr": "SRMSR"}


def figures(responses, **options):
    return itemlab.fit_irt(responses, jobs=1, **options).summary["global_fit"]


@pytest.mark.parametrize(
    ("name", "tag"),
    [*itertools.product(["sirt-read", "pisa2009-read", "sat12"], ["rasch", "2pl"]), ("verbal-aggression", "gpcm")],
)
def test_the_figures_match_mirt(reference_data, name, tag):
    """To the README's 1%, which the GPCM needs: mirt 1.46.1's derivative by that model's slope is not exact."""
    folder = reference_data / name
    theirs = json.loads((folder / "expected" / f"mml-{tag}-summary.json").read_text())["m2"]
    responses = itemlab.read_responses(folder / "responses.csv", folder / "items.csv")
    ours = figures(responses, model="rasch" if tag == "rasch" else "2pl", testlet_effect="none", prior="none")
    assert ours["df"] == theirs["df"]
    assert ours["p_value"] == pytest.approx(theirs["p"], abs=1e-4)
    for mine, their in THEIR_NAMES.items():
        assert ours[mine] == pytest.approx(theirs[their], rel=0.01 if tag == "gpcm" else 0.002), mine


def pattern_probabilities(fit, patterns, persons):
    """By direct summation over the nodes."""
    grid, items, total = fit.grid, fit.items, 1.0
    for t in np.unique(items.testlet):
        unit = np.flatnonzero(items.testlet == t)
        categories = patterns[:, unit] + items.take(unit).first[:-1]
        given_effect = items.conditional(fit.params, grid, unit)[categories].prod(axis=1)
        total = total * (grid.z_weight[t + 1, : grid.n_z[t + 1]] @ given_effect)
    return total @ fit.ability_weights(persons)


@pytest.mark.parametrize("several", [False, True])
def test_the_margins_moments_and_derivatives_are_those_of_all_patterns(several):
    test = SimulatedTest(Design(600, n_passages=3, size=3, n_categories=2, polytomous=True), 1)
    scores, group = test.sample()[0][:, :8].astype(int), np.arange(600) % 2
    population = Population.of_groups(group, ["a", "b"])
    population = replace(population, dimensions=Dimensions(("x", "y"), 200)) if several else population
    testlet, dimension = np.array([0, 0, 0, 1, -1, 1, 1, -1]), test.category[:8] if several else None
    names = tuple(test.names[:8])
    sample = Sample(Cells.of_matrix(scores), names, ("A", "B"), testlet, np.arange(600), population, dimension)
    fit, persons = estimate(sample, Model(), PriorChoice()), np.flatnonzero(group)
    first, second = (np.append(*parts) for parts in zip((range(8), [8] * 8), np.triu_indices(8, 1), strict=True))
    margins = Margins(first, second, scores.mean(axis=0), persons)
    patterns = np.array(list(itertools.product(*map(range, fit.items.n_categories))))
    centred = np.column_stack([patterns - margins.centre, np.ones(len(patterns))])
    values, chance = centred[:, first] * centred[:, second], pattern_probabilities(fit, patterns, persons)

    curves, weight = ScoreCurves.of(fit.items, fit.params, fit.grid), fit.ability_weights(persons)
    covariance = covariance_over_ability(margins, curves, weight)
    add_covariance_given_ability(margins, curves, weight, covariance)
    assert_allclose(margins.expected(curves, weight), chance @ values, atol=1e-12)
    assert_allclose(covariance, np.tril(np.cov(values.T, aweights=chance, bias=True)), atol=1e-12)
    direction = np.random.default_rng(0).uniform(0.5, 1, len(fit.x))
    change = pattern_probabilities(replace(fit, x=fit.x + 1e-7 * direction), patterns, persons) - chance
    assert_allclose(margin_derivatives(fit, curves, [margins]) @ direction, change @ values / 1e-7, atol=2e-3)


@pytest.mark.parametrize("blank", [0.005, 0.3])
def test_the_overlap_of_margins_counts_the_persons_with_both(blank):
    rng = np.random.default_rng(2)
    answered, weight = rng.random((500, 21)) > blank, rng.uniform(0.5, 1.5, 500)
    cells = Cells.of_matrix(np.where(answered, rng.integers(2, size=answered.shape), -1))
    used = np.delete(np.arange(21), 4)
    pairs = used[np.array(np.triu_indices(20, 1))[:, ::3]]
    first, second = np.append(used, pairs[0]), np.append([21] * 20, pairs[1])
    answered = np.column_stack([answered, np.ones(500, bool)])
    share = weight[:, None] * (answered[:, first] & answered[:, second])
    share /= share.sum(axis=0)
    found = overlap(replace(cells, survey=Survey(weight, np.arange(500))), first, second)
    assert_allclose(found, share.T @ share, rtol=1e-5)


@pytest.mark.parametrize(
    ("design", "options"),
    [
        (Design(size=4), {}),
        (Design(size=4, blank=0.1, polytomous=True), {}),
        (Design(3000, size=3, form_means=(0.0, 1.0)), {"groups": ["form"]}),
        (Design(size=4, schools=100), {"weight": "weight", "cluster": "school"}),
    ],
)
def test_m2_is_chi_square_under_a_true_testlet_model(design, options):
    """The sum of six tests' statistics is within three SDs of its degrees of freedom."""
    found = [figures(SimulatedTest(design, seed).read(), **options) for seed in range(6)]
    total, df = (sum(one[name] for one in found) for name in ("m2", "df"))
    assert abs(total - df) < 3 * np.sqrt(2 * df)


@pytest.fixture(scope="module")
def dependent():
    return SimulatedTest(Design(variance=1.0), 3).read()


def test_a_model_that_ignores_dependent_passages_is_rejected(dependent):
    without, allowed = figures(dependent, testlet_effect="none"), figures(dependent)
    assert without["p_value"] < 1e-9 and without["rmsea_low"] > 0.05 and without["srmsr"] > 0.05
    assert allowed["rmsea_high"] < 0.015 and allowed["srmsr"] < allowed["srmsr_by_chance"]


def test_the_page_of_a_fit_says_when_it_is_poor(dependent, tmp_path):
    for effect in "none", "scaled":
        folder = itemlab.fit_irt(dependent, testlet_effect=effect, jobs=1).write(tmp_path / effect)
        found, page = json.loads((folder / "summary.json").read_text()), (folder / "report.html").read_text("utf-8")
        assert f"{found['global_fit']['m2']:,.1f}" in page
        assert ("The model misses some" in page) == (effect == "none")


def test_a_long_test_gets_m2_from_some_pairs_and_a_longer_one_srmsr_alone(dependent, monkeypatch):
    whole = figures(dependent, testlet_effect="none")
    monkeypatch.setattr(global_fit, "MAX_MARGINS", 330)
    part = figures(dependent, testlet_effect="none")
    assert (part["df"], part["share_of_pairs_in_m2"]) == (270, 300 / 435)
    assert part["rmsea"] == pytest.approx(whole["rmsea"], rel=0.15)
    assert figures(dependent)["p_value"] > 0.01
    monkeypatch.setattr(global_fit, "MAX_ITEMS", 20)
    bank = figures(dependent, testlet_effect="none")
    assert (bank["m2"], bank["srmsr"], bank["reason"]) == (None, whole["srmsr"], "M2 is worked out for up to 20 items.")


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        (Design(1500, n_passages=8, size=3, routed=True), "according to their earlier answers"),
        (Design(25, size=3), "30 of the same persons"),
        (Design(500, n_passages=3, size=1), "more means and pairs"),
    ],
)
def test_a_figure_that_is_not_valid_is_null_with_a_reason(design, reason):
    found = figures(SimulatedTest(design, 4).read())
    assert found["m2"] is None and found["rmsea"] is None and reason in found["reason"]
