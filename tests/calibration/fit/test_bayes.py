"""The Bayesian fit: its density, its draws against long Gibbs runs, and what is made of them."""

import json
import sys
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy import stats

import itemlab
from itemlab.calibration.loo import ranking_findings
from itemlab.cli.main import main
from itemlab.core.progress import listening
from itemlab.irt.bayes import posterior
from itemlab.irt.bayes.density import SamplingDensity, Whitening
from itemlab.irt.estimation.estimate import estimate
from itemlab.irt.model.priors import PriorChoice
from itemlab.irt.model.specification import Model
from itemlab.irt.model.structure import GUESSING, INTERCEPT, SLOPE, VARIANCE
from tests.irt.samples import sample_of
from tests.support.simulation import estimates, simulate

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz


def bayes(responses, **options):
    return itemlab.fit_irt(responses, method="bayes", **{"jobs": 1} | options)


@pytest.fixture(scope="module")
def data():
    data = simulate(1, 1200, [0.0, 0.3, 1.0], size=4, alone=2, slope=(0.9, 1.6))
    data.scores[5] = np.nan
    return data


@pytest.fixture(scope="module")
def fit(data):
    return bayes(data.read())


@pytest.mark.parametrize(
    ("name", "effect", "priors", "features"),
    [
        ("3pno", "additive", {}, True),
        ("3pl", "scaled", {"slope": None, "testlet": ("half-normal", 0, 0.7)}, False),
        ("3pl", "scaled", {"testlet": ("inverse-gamma", 0.5, 0.1), "guessing": ("beta", 5, 17)}, False),
        ("3pno", "scaled", {"testlet": ("half-normal", 0, 0.7)}, False),
    ],
)
def test_the_sampled_density_is_the_stated_priors_times_the_jacobian(name, effect, priors, features):
    sample = sample_of(simulate(2, 300, [0.0, 0.4, 0.8, 0.2], size=3, graded=[0], guessing=0.2))
    choice = PriorChoice(**{"slope": ("normal", 1, 0.8), "intercept": ("normal", 0, 2)} | priors)
    start, design = estimate(sample, Model(name, effect), choice), np.column_stack([np.ones(4), [-1, 0, 1, 0.5]])
    density, y = SamplingDensity.of(start, design if features else None)
    whitening, kind = Whitening(density, *density.approximate(y, start.information)), start.structure.kind

    def natural(z):
        """In the terms that the priors are stated in: SDs, logit guessing, and the logs of the spreads."""
        y = whitening(z)[0]
        x = density.parameters(y)
        x[kind == VARIANCE] **= 0.5
        return np.append(x, y[len(x) :])

    def expected(z):
        point, steps = natural(z), 1e-5 * np.eye(len(z))
        x, log_normal = point[: len(kind)], stats.norm.logpdf
        sd, logit = x[kind == VARIANCE], x[kind == GUESSING]
        total = np.linalg.slogdet([(natural(z + step) - natural(z - step)) / 2e-5 for step in steps])[1]
        total += density.target.likelihood.forward(start.structure.params(density.parameters(whitening(z)[0])))
        slopes = x[kind == SLOPE]
        total += log_normal(x[kind == INTERCEPT], 0, 2).sum()
        if choice.slope:
            total += log_normal(slopes, 1, 0.8).sum()
        else:  # the graded item keeps the weak prior
            total += log_normal(slopes[0], 1, 2.5) + log_normal(slopes[1:], point[-2], np.exp(point[-1])).sum()
            total += log_normal(point[-2], 1.5, 1.5) + log_normal(point[-1], np.log(0.7), 0.7)
        if "guessing" in priors:
            c = stats.logistic.cdf(logit)
            total += (stats.beta.logpdf(c, 5, 17) + np.log(c * (1 - c))).sum()
        else:
            centre, log_spread = point[len(kind) : len(kind) + 2]
            total += (
                log_normal(logit, centre, np.exp(log_spread)).sum()
                + log_normal(centre, -1.4)
                + log_normal(log_spread, np.log(0.5), 0.7)
            )
        if features:
            beta, spread = point[-3:-1], np.exp(point[-1])
            total += (
                (log_normal(np.log(sd**2), design @ beta, spread) - np.log(sd)).sum()
                + log_normal(spread)
                + np.log(spread)
            )
            return total + log_normal(beta, [np.log(0.25), 0], [3, 2]).sum()
        if priors["testlet"][0] == "half-normal":
            return total + log_normal(sd, 0, 0.7).sum()
        return total + (stats.invgamma.logpdf(sd**2, 0.5, scale=0.1) + np.log(sd)).sum()

    points = np.random.default_rng(0).normal(size=(4, len(y)))
    assert np.ptp([posterior._log_density(density, whitening, z)[0] - expected(z) for z in points]) < 1e-5
    z = points[0]
    up, down = (
        [posterior._log_density(density, whitening, z + s * e)[0] for e in np.eye(len(z))] for s in (1e-5, -1e-5)
    )
    assert_allclose(posterior._log_density(density, whitening, z)[1], np.subtract(up, down) / 2e-5, atol=1e-4)


def test_many_items_on_few_persons_do_not_inflate_the_slopes():
    """Under independent vague priors they would be a fifth too steep."""
    responses = simulate(0, 120, [], alone=40, slope=(0.8, 2)).read()
    fit, pure = bayes(responses, max_draws=100), itemlab.fit_irt(responses, prior="none")
    assert estimates(fit, "slope").mean() == pytest.approx(estimates(pure, "slope").mean(), rel=0.04)
    assert np.sqrt((fit.scores["theta"] ** 2 + fit.scores["se"] ** 2).mean()) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("sirt-read", "2pno"),
        *((name, model) for name in ("pisa2009-read", "pisa2006-read-booklets") for model in ("2pno", "3pno")),
    ],
)
def test_long_gibbs_runs(reference_data, name, model):
    """The tolerances are those of the reference data: four Monte Carlo errors or 0.02, and 20% for an SD."""
    folder = reference_data / name
    priors = {"slope_prior": "normal:0,10", "intercept_prior": "normal:0,10"}
    if model == "3pno":
        priors = {"slope_prior": "normal:1,1", "intercept_prior": "normal:0,2", "guessing_prior": "beta:5,17"}
    responses = itemlab.read_responses(folder / "responses.csv", folder / "items.csv")
    fit = bayes(responses, model=model, testlet_effect="additive", testlet_prior="inverse-gamma:0.5,0.1", **priors)
    assert fit.converged
    names = {"sd": "testlet_sd", "a": "slope", "b": "intercept", "c": "guessing"}
    reference = pl.read_csv(folder / "expected" / f"mcmc-{model}-long.csv").with_columns(
        pl.col("parameter").replace(names)
    )
    both = fit.parameters.join(reference, on=["unit", "parameter"], suffix="_gibbs")
    assert len(both) == len(reference)
    for row in both.iter_rows(named=True):
        sign = -1 if row["parameter"] == "intercept" else 1
        if (name, row["unit"]) == ("sirt-read", "A2"):  # its slope makes rare long excursions, so medians are compared
            draws = fit.draws.posterior[row["parameter"]].to_numpy()[..., 1]
            error = 1.25 * np.hypot(row["mcse"], row["sd"] / np.sqrt(row["ess"]))
            assert np.median(draws) == pytest.approx(sign * row["median"], abs=4 * error)
            continue
        error = np.hypot(row["mcse"], row["se"] / np.sqrt(row["ess"]))
        assert row["estimate"] == pytest.approx(sign * row["mean"], abs=max(4 * error, 0.02)), row
        assert row["se"] == pytest.approx(row["sd"], rel=0.2), row
    persons = fit.scores.join(pl.read_csv(folder / "expected" / f"mcmc-{model}-long-theta.csv"), on="person")
    # The persons' file states no Monte Carlo error. It is at least that of the run's best-mixed parameter.
    stage = fit._stages[0]
    likelihood = stage.draws.density.on(stage.grid).target.likelihood
    means = [
        [likelihood.by_person(stage.fit.structure.params(x))[0, :50].copy() for x in chain] for chain in stage.draws.x
    ]
    ours = arviz.mcse(arviz.convert_to_dataset(np.array(means)))["x"].to_numpy()
    allowed = np.maximum(4 * np.hypot(ours, persons["sd"].to_numpy() / np.sqrt(reference["ess"].max())), 0.02)
    assert ((persons["theta"] - persons["mean"]).abs().to_numpy() < allowed).all()
    assert_allclose(persons["se"], persons["sd"], rtol=0.2)


def test_it_stops_at_the_criterion_near_the_maximum(data, fit):
    sds, ml = fit.parameters.filter(parameter="testlet_sd"), itemlab.fit_irt(data.read())
    assert fit.converged and sds["ess"].min() >= 400 and sds["rhat"].max() < 1.01
    assert fit.parameters.select("unit", "parameter").equals(ml.parameters.select("unit", "parameter"))
    for parameter in "slope", "intercept":
        assert_allclose(estimates(fit, parameter), estimates(ml, parameter), atol=0.05)
        assert_allclose(estimates(fit, parameter, "se"), estimates(ml, parameter, "se"), rtol=0.2)
    assert fit.testlets["p_above_threshold"].to_list()[::2] == pytest.approx([0, 1], abs=0.03)
    assert 1.002 < fit.scores["se"].mean() / ml.scores["se"].mean() < 1.03


def test_draws_depend_on_the_seed_alone(data, fit, monkeypatch):
    monkeypatch.setattr(posterior, "_WORTH_THREADS", 0)
    short = bayes(data.read(), max_draws=30, jobs=3)
    assert_array_equal(short.draws.posterior["slope"], fit.draws.posterior["slope"][:, :30])
    assert not short.converged and "After 30 draws" in short.summary["problems"][0]
    other = bayes(data.read(), max_draws=30, seed=1)
    assert not np.array_equal(other.draws.posterior["slope"], short.draws.posterior["slope"])


@pytest.mark.parametrize(("model", "slope"), [("rasch", 0.6), ("2pl", 0.8)])
def test_few_persons_do_not_reverse_ability(model, slope):
    responses = simulate(2, 50, [0.5, 0.8], slope=(slope, slope)).read()
    fit = bayes(responses, model=model, testlet_effect="additive", max_draws=100)
    draws = fit.draws.posterior["ability_sd" if model == "rasch" else "slope"].to_numpy()
    assert (draws @ draws.mean(axis=(0, 1)) > 0).mean() > 0.99
    ml = itemlab.fit_irt(responses, model=model, testlet_effect="additive").scores["theta"]
    assert np.corrcoef(fit.scores["theta"], ml)[0, 1] > 0.95 and fit.scores["theta"].std() > 0.7 * ml.std()
    assert estimates(fit, "difficulty", "se").max() < 10


def test_divergences_are_retried_and_then_reported_first(data, monkeypatch, tmp_path):
    monkeypatch.setattr(posterior, "_CARE", ((0.02, 40, 4), (0.03, 40, 4)))
    fit = bayes(data.read(), max_draws=100)
    assert fit.summary["sampler"]["target_acceptance"] == 0.03 and fit.summary["sampler"]["divergences"] > 0
    assert not fit.converged and "divergence" in fit.summary["problems"][0]


def test_an_interrupted_run_keeps_its_draws(data, fit, tmp_path, monkeypatch):
    def interrupt(step):
        if "draw 40 of" in step:
            raise KeyboardInterrupt

    data.wide().write_csv(tmp_path / "r.csv")
    data.items().write_csv(tmp_path / "i.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("itemlab.cli.main.working", lambda: listening(interrupt))
    with pytest.raises(SystemExit, match="130"):
        main(["fit", "r.csv", "--items", "i.csv", "--method", "bayes", "-o", "o"])
    summary, saved = json.loads((tmp_path / "o/summary.json").read_text()), arviz.from_netcdf(tmp_path / "o/draws.nc")
    assert not summary["converged"] and not summary["sampler"]["finished"] and not saved.posterior.attrs["finished"]
    assert_array_equal(saved.posterior["slope"], fit.draws.posterior["slope"][:, :40])
    assert "unfinished" in (tmp_path / "o/report.html").read_text().split('class="lead alarm"')[1][:200]


@pytest.mark.parametrize("during", ["Summarising", "Cross-validating"])
def test_a_late_interruption_keeps_the_draws_and_an_earlier_result(data, during, tmp_path):
    itemlab.fit_irt(data.read()).write(tmp_path / "o")
    before, steps = (tmp_path / "o/calibration.json").read_bytes(), []

    def interrupt(step):
        if step.startswith(during) and not steps:
            steps.append(step)
            raise KeyboardInterrupt

    with listening(interrupt), suppress(KeyboardInterrupt):
        bayes(data.read(), max_draws=25).write(tmp_path / "o")
    assert (tmp_path / "o/calibration.json").read_bytes() == before
    assert arviz.from_netcdf(tmp_path / "o-unfinished/draws.nc").posterior.sizes["draw"] == 25


def test_files_and_models_compared(data, fit, tmp_path):
    independent = bayes(data.read(), testlet_effect="none")
    ranking = itemlab.loo(independent, fit)
    assert ranking.models["model"].to_list() == ["2pl, scaled", "2pl, none"]
    assert "predicts better" in repr(ranking)
    # With many persons, the effective number of parameters is their number.
    assert ranking.models["p_loo"][1] == pytest.approx(28, abs=2.5)
    assert ranking.models["elpd_loo"][1] == pytest.approx(independent.loglik - 28, abs=2.5)
    for name, result in ("a", fit), ("b", independent):
        result.write(tmp_path / name)
    main(["loo", str(tmp_path / "a"), str(tmp_path / "b"), "-o", str(tmp_path / "c")])
    assert_frame_equal(pl.read_csv(tmp_path / "c/models.csv"), ranking.models)
    table = arviz.summary(arviz.from_netcdf(tmp_path / "a/draws.nc"), var_names="testlet_sd", round_to=6)
    assert_allclose(table["mean"], estimates(fit, "testlet_sd"), atol=1e-5)
    assert_allclose(table["ess_bulk"], estimates(fit, "testlet_sd", "ess"), rtol=1e-3)
    assert itemlab.read_calibration(tmp_path / "a/calibration.json").testlet_sd["T3"] == estimates(fit, "testlet_sd")[2]

    inside = independent.pair_checks.filter(testlet="T3")
    assert len(inside) == 6 and inside["ppp"].max() < 0.2 and inside["ppp"].min() == 0
    assert fit.pair_checks["ppp"].is_between(0.025, 0.975).mean() > 0.93
    first, second = data.scores[~np.isnan(data.scores[:, 0])].T[:2]
    cells = np.bincount((2 * first + second).astype(int)) + 0.5
    assert fit.pair_checks["odds_ratio"][0] == pytest.approx(cells[0] * cells[3] / (cells[1] * cells[2]))
    assert fit.score_checks["observed"].sum() == 1199 and fit.score_checks["ppp"].is_between(0.01, 0.99).mean() > 0.85

    other = replace(data, scores=data.scores[::-1])
    with pytest.raises(itemlab.InputError, match="not fitted to the same scores"):
        itemlab.loo(fit, bayes(other.read(), model="rasch", max_draws=25))


def test_an_unreliable_estimate_is_named_with_its_limit():
    models = pl.DataFrame({"model": ["2pl"], "n_high_k": [3]})
    (finding,) = ranking_findings(models)
    assert finding == "Under 2pl, the estimate is unreliable for 3 persons (Pareto k above 0.7)."


def test_loo_weights_match_arviz(fit):
    stage = fit._stages[0]
    likelihood = stage.draws.density.on(stage.grid).target.likelihood
    loglik = np.array([likelihood.by_person(stage.fit.structure.params(x))[2, :5] for x in stage.draws.thinned(1000)])
    weights = arviz.psislw(-loglik.T)[0]
    assert_allclose(fit.loo["elpd_loo"][:5], np.log(np.exp(weights + loglik.T).sum(axis=1)), atol=1e-4)


def test_plausible_values_have_the_spread_that_scores_lose(fit):
    values = fit.plausible_values
    assert values.row(5)[1:] == (None,) * 10
    values, scores = values.drop("person").drop_nulls().to_numpy(), fit.scores.drop_nulls("theta")
    assert values.std() == pytest.approx(1, abs=0.03) and scores["theta"].std() < 0.87
    assert ((values.T - scores["theta"].to_numpy()) / scores["se"].to_numpy()).std() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("model", "effect"), [("graded", "free"), ("rasch", "scaled"), ("3pl", "none")])
def test_other_models_with_booklets_graded_and_field_test_items(model, effect, tmp_path):
    data = simulate(3, 1600, [0.8, 0.6, 0.7], size=4, alone=3, graded=[0, 12, 14])
    data.scores[:400, :4] = data.scores[400:800, 4:8] = np.nan
    responses = data.read(role=["operational"] * 14 + ["field_test"])
    priors = {"slope_prior": "normal:1,1", "intercept_prior": "normal:0,3"}
    fit, ml = (
        itemlab.fit_irt(responses, model=model, testlet_effect=effect, method=m, max_draws=30, **priors)
        for m in ("bayes", "ml")
    )
    both = fit.parameters.join(ml.parameters, on=["unit", "parameter"])
    assert len(both) == len(fit.parameters) == len(ml.parameters)
    assert ((both["estimate"] - both["estimate_right"]) / both["se"]).abs().max() < 1
    assert fit.testlets["testlet"].is_unique().all()
    fit.write(tmp_path)
    assert {"posterior", "field_test"} <= set(arviz.from_netcdf(tmp_path / "draws.nc").groups())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"testlet_prior": "gamma:1,1"}, "half-normal:SCALE"),
        ({"slope_prior": "normal:1,0"}, "positive SD"),
        ({"testlet_prior": "half-normal:1", "method": "ml"}, 'needs method="bayes"'),
        ({"max_draws": 3}, "max_draws"),
    ],
)
def test_bad_settings(data, options, message):
    with pytest.raises(itemlab.InputError, match=message):
        itemlab.fit_irt(data.read(), **{"method": "bayes"} | options)


def test_without_the_extra(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie", None)
    with pytest.raises(itemlab.InputError, match=r'pip install "itemlab\[bayes\]"'):
        bayes(data.read())


def test_the_page_has_no_figure_of_a_testlet_that_few_persons_answered():
    data = simulate(1, 150, [0.3] * 3, size=3, alone=2)
    data.scores[8:, :3] = np.nan
    fit = bayes(data.read(), model="rasch", max_draws=25)
    sections = {section.name: repr(section) for section in fit._report().sections}
    assert "T1" in fit.testlets["testlet"]
    for name in "threshold", "sampler":
        assert "T2" in sections[name] and "T1" not in sections[name]
