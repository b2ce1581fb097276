"""`fit_rasch` on simulated data: the score equations, anchors, awkward data and the tables."""

import jsonschema
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import softmax

import itemlab
from tests.calibration.fit.test_fit import SCHEMA
from tests.support.simulation import simulate


def expected_scores(fit):
    """Persons by items, from the saved calibration alone."""
    theta, columns = fit.scores["measure"].to_numpy()[:, None], []
    for item in fit.calibration["items"]:
        intercepts = [
            0,
            *(value["estimate"] for name, value in item["parameters"].items() if name.startswith("intercept")),
        ]
        columns.append(softmax(theta * item["steps"] + intercepts, axis=1) @ item["categories"])
    return np.column_stack(columns)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rating_scale", [None, "scale"])
def test_the_score_equations_hold_for_mixed_items_with_blanks_and_a_null_category(seed, rating_scale):
    data = simulate(seed, 300, [], alone=12, graded=[0, 3, 4, 5, 11])
    data.scores[:, 0][data.scores[:, 0] == 2] = 1
    data.scores[np.random.default_rng(seed).random(data.scores.shape) < 0.2] = np.nan
    fit = itemlab.fit_rasch(
        data.read(scale=[None] * 3 + ["agree"] * 3 + [None] * 6, max_score=np.nanmax(data.scores, axis=0)),
        rating_scale=rating_scale,
    )
    residual = (data.scores - expected_scores(fit))[(fit.scores["status"] == "estimated").to_numpy()]
    assert fit.converged
    assert np.abs(np.nansum(residual, axis=0)).max() < 1e-3
    assert np.abs(np.nansum(residual, axis=1)).max() < 1e-3
    assert fit.item_stats["measure"].mean() == pytest.approx(0, abs=1e-9)
    assert fit.steps.filter(item="I01").select("score", "n_steps").rows() == [(1, 1), (3, 2)]
    assert (fit.steps.filter(item="I04")["threshold"] == fit.steps.filter(item="I06")["threshold"]).all() == bool(
        rating_scale
    )
    jsonschema.validate(fit.calibration, SCHEMA)


def test_recovery_and_fit_that_is_standard_under_the_model():
    data = simulate(5, 3000, [], alone=60, graded=range(10))
    fit = itemlab.fit_rasch(data.read(), bias_correction=True)
    z = (fit.item_stats["measure"] + data.intercept - data.intercept.mean()) / fit.item_stats["se"]
    assert 0.7 < z.std() < 1.4
    for table in fit.item_stats, fit.categories:
        assert table["infit_mnsq"].mean() == pytest.approx(1, abs=0.02)
        assert table["infit_zstd"].abs().max() < 4
    assert fit.scores["infit_zstd"].mean() == pytest.approx(0, abs=0.1)
    assert not fit.categories["disordered"].any()
    first = fit.contrasts.row(0, named=True)
    assert first["eigenvalue"] == pytest.approx(first["null_mean"], rel=0.05)


def test_the_first_contrast_finds_a_dependent_passage():
    fit = itemlab.fit_rasch(simulate(6, 800, [1.5], size=6, alone=18).read())
    assert fit.contrasts["eigenvalue"][0] > fit.contrasts["null_95"][0] + 0.1
    assert set(fit.loadings.top_k(6, by="contrast_1")["item"]) == {f"I0{k}" for k in range(1, 7)}


def test_closing_a_gap_is_renumbering():
    data = simulate(7, 400, [], alone=8, graded=[0])
    data.scores[:, 0] = np.minimum(data.scores[:, 0], 2)
    renumbered = itemlab.fit_rasch(data.read())
    data.scores[:, 0][data.scores[:, 0] == 2] = 3
    closed = itemlab.fit_rasch(data.read(max_score=[3] + [1] * 7), null_categories="close")
    assert_allclose(closed.item_stats["measure"], renumbered.item_stats["measure"], atol=1e-5)


def test_the_score_table_gives_each_persons_measure_on_the_users_scale():
    data = simulate(8, 600, [], alone=7, graded=[2])
    data.scores[:, 6] = 1
    logits, fit = (itemlab.fit_rasch(data.read(), **scale) for scale in ({}, {"mean": 500, "unit": 100}))
    both = fit.scores.join(fit.score_table, on="score")
    assert len(both) == 600
    assert both["extreme"].any()
    assert_allclose(both.select("measure", "se"), both.select("measure_right", "se_right"), atol=0.01)
    assert_allclose(fit.scores["measure"], 500 + 100 * logits.scores["measure"])
    assert_allclose(fit.steps["threshold"], 100 * logits.steps["threshold"])


def test_a_run_anchored_at_earlier_results_repeats_them_and_shows_a_drifted_anchor():
    data = simulate(9, 1000, [], alone=15, graded=[0, 1])
    free = itemlab.fit_rasch(data.read())
    moved = free.item_stats.with_columns(pl.col("measure") + 1)
    anchored = itemlab.fit_rasch(data.read(), anchors=[moved.head(5), free.steps])
    assert_allclose(anchored.scores["measure"], free.scores["measure"] + 1, atol=1e-3)
    by_persons = itemlab.fit_rasch(
        data.read(), anchors=free.scores.filter(status="estimated").with_columns(pl.col("measure") - 2)
    )
    assert_allclose(by_persons.item_stats["measure"], free.item_stats["measure"] - 2, atol=1e-3)
    drifted = itemlab.fit_rasch(
        data.read(), anchors=moved.with_columns(pl.col("measure") - 0.8 * (pl.col("item") == "I09"))
    )
    kept = (drifted.scores["status"] == "estimated").to_numpy()
    p, x = expected_scores(drifted)[kept, 8], data.scores[kept, 8]
    assert drifted.item_stats["displacement"][8] == pytest.approx((p - x).sum() / (p * (1 - p)).sum())
    assert "displaced by more than half a logit: I09." in repr(drifted)


def test_unconnected_subsets_are_named_and_anchors_join_them():
    data = simulate(10, 600, [], alone=12)
    data.scores[:300, :6] = data.scores[300:, 6:] = np.nan
    fit = itemlab.fit_rasch(data.read())
    assert fit.summary["subsets"] == [data.names[:6], data.names[6:]]
    assert fit.item_stats.group_by("subset").agg(pl.col("measure").mean().abs())["measure"].max() < 1e-9
    assert (
        itemlab.fit_rasch(data.read(), anchors=pl.DataFrame({"item": ["I01", "I12"], "measure": [0, 1]})).summary[
            "subsets"
        ]
        == []
    )


def test_guttman_data_are_refused_and_a_guttman_split_does_not_converge():
    data = simulate(11, 6, [], alone=5)
    data.scores = np.tril(np.ones((6, 5)), -1)
    with pytest.raises(itemlab.InputError, match="cannot be estimated"):
        itemlab.fit_rasch(data.read())
    data = simulate(11, 200, [], alone=8)
    data.scores[:100, 4:], data.scores[100:, :4] = 0, 1
    fit = itemlab.fit_rasch(data.read())
    assert not fit.converged
    assert fit.summary["subsets"] == [data.names[:4], data.names[4:]]


def test_thresholds_that_run_off_do_not_converge():
    """Every total of 2 is 1 and 1, so the likelihood rises for ever as the middle categories widen."""
    data = simulate(0, 20, [], alone=2)
    data.scores = np.repeat([[0.0, 1], [1, 0], [1, 1], [1, 2], [2, 1]], 4, axis=0)
    assert not itemlab.fit_rasch(data.read()).converged
    data.scores[[0, -1]] = [0, 2], [2, 0]
    assert itemlab.fit_rasch(data.read()).converged


def test_items_that_only_lightly_weighted_persons_took_are_measured():
    data = simulate(1, 8000, [], alone=40, graded=range(30, 40))
    data.scores[np.random.default_rng(0).random(data.scores.shape) < 0.2] = np.nan
    data.scores[4000:, 30:] = np.nan
    light, lighter = (
        itemlab.fit_rasch(
            itemlab.read_responses(data.wide().with_columns(w=np.repeat([weight, 1], 4000)), data.items()), weight="w"
        )
        for weight in (1e-3, 1e-4)
    )
    assert lighter.converged
    assert_allclose(lighter.item_stats["measure"], light.item_stats["measure"], atol=1e-3)


def test_field_test_items_and_blank_persons_move_nobody():
    data = simulate(12, 500, [], alone=12, graded=[11])
    data.scores[0] = np.nan
    fit, alone = (itemlab.fit_rasch(data.read(role=[""] * 10 + [role] * 2)) for role in ("field_test", "excluded"))
    assert_frame_equal(fit.scores.drop("point_measure_r"), alone.scores.drop("point_measure_r"), abs_tol=1e-5)
    assert fit.scores.select("measure", "status").row(0) == (None, "no responses")
    assert fit.item_stats["displacement"].abs().max() < 1e-3


def test_a_summed_testlet_needs_all_its_items_and_is_saved():
    data = simulate(13, 500, [0.5] * 3, alone=2)
    data.scores[:40, 0] = np.nan
    fit = itemlab.fit_rasch(data.read(), sum_testlets=True)
    assert fit.item_stats.select("item", "count").rows() == [
        ("T1", 460),
        ("T2", 500),
        ("T3", 500),
        ("I13", 500),
        ("I14", 500),
    ]
    assert fit.calibration["testlets"][0]["summed"]["categories"] == [0, 1, 2, 3, 4]
    jsonschema.validate(fit.calibration, SCHEMA)


def test_jobs_change_no_digit():
    data = simulate(14, 30_000, [], alone=30, graded=[0])
    data.scores[np.random.default_rng(0).random(data.scores.shape) < 0.1] = np.nan
    one, three = (itemlab.fit_rasch(data.read(), jobs=jobs) for jobs in (1, 3))
    for name in "item_stats", "scores", "contrasts":
        assert getattr(one, name).equals(getattr(three, name))


def test_analyze_shows_what_graded_scoring_does():
    responses = simulate(15, 1500, [1.2, 1.2, 0.0], size=6, alone=6).read()
    analysis = itemlab.analyze(responses)
    assert (
        analysis.item_stats["rasch_measure"].to_list() == itemlab.fit_rasch(responses).item_stats["measure"].to_list()
    )
    rescoring = analysis.summary["rescoring"]
    assert rescoring["testlets"] == ["T1", "T2"]
    assert rescoring["reliability_graded"] < rescoring["reliability"] - 0.02
    assert analysis.rescoring["score"].to_list() == list(range(25))
    assert analysis.rescoring["measure_graded"].is_sorted()


def test_a_displaced_anchors_thresholds_are_fitted_to_the_ratios_of_its_counts():
    data = simulate(16, 1500, [], alone=20, graded=[0])
    free = itemlab.fit_rasch(data.read())
    fit = itemlab.fit_rasch(
        data.read(), anchors=free.item_stats.with_columns(pl.col("measure") + 0.5 * (pl.col("item") == "I01"))
    )
    kept = fit.scores["status"] == "estimated"
    steps = np.append(0, fit.steps.filter(item="I01")["step_difficulty"])
    expected = softmax(np.cumsum(fit.scores.filter(kept)["measure"].to_numpy()[:, None] - steps, axis=1), axis=1).sum(
        axis=0
    )
    ratios = np.diff(np.log(np.bincount(data.scores[kept.to_numpy(), 0].astype(int)) / expected))
    assert fit.converged
    assert ratios[0] > 0.2
    assert_allclose(ratios, ratios[0], atol=1e-4)


def test_steps_across_a_null_category_anchor_a_second_run():
    data = simulate(17, 400, [], alone=8, graded=[0])
    data.scores[:, 0][data.scores[:, 0] == 1] = 2
    free = itemlab.fit_rasch(responses := data.read(max_score=[3] + [1] * 7), unit=10)
    assert_allclose(
        itemlab.fit_rasch(responses, anchors=free.steps, unit=10).scores["measure"], free.scores["measure"], atol=1e-2
    )


def test_blanks_are_not_counted_as_the_cost_of_graded_scoring():
    data = simulate(18, 3000, [0.5], size=8, alone=14)
    complete = itemlab.analyze(data.read()).summary["rescoring"]
    data.scores[np.random.default_rng(0).random(data.scores.shape) < 0.1] = np.nan
    gappy = itemlab.analyze(data.read()).summary["rescoring"]
    assert (
        gappy["reliability"] - gappy["reliability_graded"]
        < complete["reliability"] - complete["reliability_graded"] + 0.01
    )


@pytest.mark.parametrize("blank", [0.1, 0.85])
def test_the_contrasts_are_those_of_the_standardised_residuals(blank, monkeypatch):
    """Dense and sparse data are summed in different ways, and a large bank has its own way to the components."""
    monkeypatch.setattr("itemlab.rasch.residuals._MANY_ITEMS", 1000 if blank < 0.5 else 10)
    data = simulate(7, 900, [0.8], size=6, alone=34)
    data.scores[np.random.default_rng(0).random(data.scores.shape) < blank] = np.nan
    fit = itemlab.fit_rasch(data.read())
    inner = (
        (np.nanmin(data.scores, axis=1, initial=1) == 0) & (np.nanmax(data.scores, axis=1, initial=0) == 1)
    ).ravel()
    p = expected_scores(fit)[inner]
    z = np.nan_to_num((data.scores[inner] - p) / np.sqrt(p * (1 - p)))
    assert_allclose(fit.contrasts["eigenvalue"], np.linalg.eigvalsh(np.corrcoef(z.T))[:-6:-1], atol=1e-6)


def test_options_have_their_scores_in_marks():
    rng = np.random.default_rng(4)
    steps = rng.binomial(2, 1 / (1 + np.exp(-rng.normal(size=(200, 1)))), (200, 5))
    names = [f"Q{k}" for k in range(5)]
    fit = itemlab.fit_rasch(pl.DataFrame(1.25 * steps, names), items=pl.DataFrame({"item": names, "max_score": 2.5}))
    assert fit.options["score"].to_list() == [float(option) for option in fit.options["option"]]
    first = fit.options.filter(item="Q0").sort("score")
    assert_allclose(first["mean_total"], [1.25 * steps[steps[:, 0] == k].sum(axis=1).mean() for k in range(3)])
