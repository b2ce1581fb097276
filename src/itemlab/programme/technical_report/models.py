"""The chapters on the item response models: dependence, structure and fit, calibration and linking."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from itemlab.core.errors import counted, listing
from itemlab.programme.technical_report.folders import ReportedTest, Step
from itemlab.programme.technical_report.parts import (
    Chapter,
    Tests,
    across,
    by_setting,
    cite,
    having,
    names,
    quoted,
    ranges,
    table,
)
from itemlab.report.charts import interval_chart
from itemlab.report.common_parts import PREDICTORS, model_name, polytomous_model, sampling_description
from itemlab.report.document import Subheading
from itemlab.report.formats import number, number_range
from itemlab.report.layout import Part, numbered_chart
from itemlab.report.tabulation import interval, numbers, verdicts

_CLOSE_FIT = 0.05
_MISFITS = (pl.col("s_x2_q") <= 0.01) & (pl.col("s_x2_rmsea") >= 0.02)
# The findings of `analyze` whose matter the chapters give in their own words. Any other is quoted as a caution.
_TOLD_ELSEWHERE = {
    "precision_overstated", "dependence_costs_little", "no_testlets", "testlet_verdicts", "testlet_advice",
    "field_test_verdicts", "undeclared_groups", "no_undeclared_groups", "classification_accuracy", "subscores",
    "subscores_not_judged", "poor_global_fit",
}  # fmt: skip
_LINKS = {
    "fixed": "The anchors were held at the bank's values while the new items and the cohort's mean and SD were "
    "estimated; the screen and the jackknife used the Stocking-Lord link of a separate calibration.",
    "stocking-lord": "A separate calibration was transformed to match the anchors' test characteristic curve "
    "(Stocking-Lord).",
    "haebara": "A separate calibration was transformed to match each anchor's curves (Haebara).",
    "mean-sigma": "A separate calibration was transformed to match the mean and SD of the anchors' difficulties.",
    "mean-mean": "A separate calibration was transformed to match the anchors' mean slope and mean difficulty.",
}


def _model(step: Step) -> str:
    """Such as '2PL testlet'."""
    model = step.summary["model"]
    has_passages = model["testlet_effect"] != "none" and step.summary["n_testlets"]
    return model_name(model) + (" testlet" if has_passages else "")


def dependence(tests: Tests) -> Chapter:
    passages, costs = across(tests, lambda test: test.passages.filter(role="operational")), across(tests, _cost)
    lead = "No test has operational items that share a passage."
    if len(passages):
        lead = (
            f"Dependence is strong in {len(passages.filter(verdict='dependent')) or 'none'} of "
            f"{counted(len(passages), 'operational passage')}."
        )
        if costs["inflation"].count():
            lead += f" The standard error {ranges(costs['inflation'])} times what independent items would give."
    return Chapter(
        "dependence",
        "Local dependence",
        [
            lead,
            *(
                f"{test.name}: Dependence is strong in {listing(strong, len(strong))}."
                for test in tests
                if len(strong := test.passages.filter(role="operational", verdict="dependent")["testlet"])
            ),
            *quoted(tests, lambda test: test.analysis.findings("undeclared_groups")),
        ],
        [
            "Items that share a passage (a testlet) can agree more than ability explains, and a test then seems more "
            "precise than it is. A testlet model",
            cite("testlets"),
            " gives each passage a random effect, whose variance is stated as a share of the variance of ability. ",
            by_setting(
                tests,
                lambda test: (
                    f"The model was the {model_name(test.analysis.summary['model'])}, and a passage is called "
                    "dependent if its variance is significantly above zero and at least "
                    f"{test.analysis.settings['threshold']:g}."
                ),
            ),
            "It is minor if the variance is significant but smaller, negligible if it is not significant and its "
            "interval ends below that threshold, and otherwise unclear. Significance is at a false discovery rate of "
            "5%. Pairs of items were also screened by their residual correlations",
            cite("q3"),
            ", with a 5% chance of any false alarm in a test.",
        ],
        [
            table(
                "Dependence and its cost",
                "Reliability is lower when a passage's effect counts as error, as it should if another form would have "
                "other passages",
                costs,
                numbers(",", n_passages="Passages", n_dependent="Dependent", n_outside="Other dependent pairs"),
                numbers(".3f", reliability="Reliability", reliability_independent="If items were independent"),
                numbers(inflation="Ratio of errors"),
                note="Other dependent pairs are of items that share no passage.",
            ),
            _passages(tests, passages),
        ],
    )


def _cost(test: ReportedTest) -> dict[str, Any]:
    summary, passages = test.analysis.summary, test.passages.filter(role="operational")
    outside = test.analysis.table("pairs").filter(pl.col("dependent").cast(pl.Boolean), pl.col("testlet").is_null())
    return {
        "n_passages": len(passages),
        "n_dependent": len(passages.filter(verdict="dependent")),
        "n_outside": len(outside),
        "reliability": summary["reliability"],
        "reliability_independent": summary["reliability_independent"],
        "inflation": summary["error_inflation"],
    }


def _passages(tests: Tests, passages: pl.DataFrame) -> Part:
    if not len(passages):
        return None
    thresholds = {test.analysis.settings["threshold"] for test in tests}
    variances = passages.select(
        pl.format("{}: {}", "test", "testlet"), "variance", "variance_low", "variance_high", "verdict"
    )
    figure = interval_chart(variances, "Passage variance", thresholds.pop() if len(thresholds) == 1 else None)
    return [
        numbered_chart(
            "Passage variances with 95% intervals", figure, "The operational passages are ranked by their variances"
        ),
        table(
            "Operational passages",
            "A passage's items are worth fewer independent ones, by the share of their information that is lost",
            passages,
            {"testlet": "Passage", "n_items": ("Items", "d"), "variance": ("Variance", ".2f")},
            interval("variance_low", "variance_high", "95% interval"),
            verdicts(),
            {"information_loss": ("Information lost", ".0%"), "worth_items": ("Worth, in items", ".1f")},
        ),
    ]


def _fit(test: ReportedTest) -> dict[str, Any]:
    """That of the model which scores the test. The fit in `analyze` may be of a richer one."""
    step = test.calibration
    items = step.table("item_fit")
    tested = items.join(test.operational_items, on="item", how="semi", maintain_order="left").drop_nulls("s_x2_q")
    misfits = tested.filter(_MISFITS)["item"]
    counts = {"n_tested": len(tested), "n_misfits": len(misfits), "misfits": listing(misfits, 8)}
    return {"model": _model(step), **step.summary["global_fit"], **counts}


def structure(tests: Tests) -> Chapter:
    fits, correlations = across(tests, _fit), across(tests, _correlations)
    judged = fits.drop_nulls("srmsr")
    loose = judged.filter((pl.col("rmsea").cast(pl.Float64) > _CLOSE_FIT) | (pl.col("srmsr") > _CLOSE_FIT))["test"]
    lead = "No test's overall fit could be judged."
    if len(judged):
        lead = f"The model fits closely in {len(judged) - len(loose) or 'none'} of {counted(len(fits), 'test')}"
        lead += f", but not in {listing(loose, len(loose))}." if len(loose) else "."
    return Chapter(
        "structure",
        "Internal structure and model fit",
        [
            f"{lead} Of {counted(int(fits['n_tested'].sum()), 'operational item')} tested for fit, "
            f"{fits['n_misfits'].sum() or 'none'} showed misfit.",
            *(f"{row['test']}: Misfit was found in {row['misfits']}." for row in fits.to_dicts() if row["misfits"]),
            *(f"{row['test']}: {row['reason']}" for row in fits.to_dicts() if row["reason"]),
            bool(rejected := judged.filter(pl.col("p_value").cast(pl.Float64) < 0.01)["test"].to_list())
            and f"The fit is not exact: M2 is significant at the 1% level in {listing(rejected, len(rejected))}.",
            len(correlations) > 0
            and f"The correlation between two reporting categories {ranges(correlations['correlation'])}, once "
            "error is allowed for. One near 1 would mean that they measure the same ability.",
            *quoted(tests, lambda test: test.analysis.other_findings(_TOLD_ELSEWHERE)),
        ],
        [
            by_setting(
                tests,
                lambda test: (
                    "Fit is that of the operational calibration."
                    if "fit" in test.steps
                    else "Fit is that of the bank's model to this year's answers, with no anchor held fixed."
                ),
            ),
            "M2",
            cite("m2"),
            " tests whether the model reproduces the items' means and covariances. A large sample rejects any model, "
            f"so fit is called close if the RMSEA and the SRMSR are at most {_CLOSE_FIT}. The SRMSR is the typical "
            "error in the correlation of two items. Each item was tested by S-X²",
            cite("s-x2"),
            ", and misfits if that is significant at a false discovery rate of 1% and its own RMSEA is at least 0.02. "
            "Where the data depart from this model, the verdicts on dependence and the reliability of the raw score "
            "come from a richer one, as the findings say. The reported scores do not.",
        ],
        [
            table(
                "Fit of the model",
                "Smaller values of the RMSEA and the SRMSR mean a closer fit",
                fits,
                {"model": "Model", "m2": ("M2", ",.1f"), "df": ("df", ","), "p_value": ("p", "p")},
                numbers(".3f", rmsea="RMSEA"),
                interval("rmsea_low", "rmsea_high", "90% interval", ".3f"),
                numbers(".3f", srmsr="SRMSR"),
                numbers(",", n_misfits="Misfitting items"),
            ),
            table(
                "Correlations between reporting categories",
                "These correlations are free of measurement error and of passage effects",
                correlations,
                {"category_a": "Category", "category_b": "With", **numbers(correlation="Correlation")},
                interval("low", "high", "95% interval"),
            ),
        ],
    )


def _correlations(test: ReportedTest) -> pl.DataFrame:
    if not test.analysis.has("category_correlations"):
        return pl.DataFrame()
    categories = test.analysis.table("categories")
    common = categories["category"].filter(~test.few(categories["n_persons"])).implode()
    rows = test.analysis.table("category_correlations").drop_nulls("correlation")
    return rows.filter(pl.col("category_a").is_in(common), pl.col("category_b").is_in(common))


def calibration(tests: Tests) -> Chapter:
    rows = across(tests, _parameter_summary)
    failed = rows.filter(converged=False)["test"]
    n_trials = int(rows["n_field_test"].sum())
    return Chapter(
        "calibration",
        "Calibration",
        [
            f"The calibration did not converge for {listing(failed, len(failed))}, so those results are in doubt."
            if len(failed)
            else f"Every calibration converged. A test's mean item difficulty {ranges(rows['difficulty'])}.",
            n_trials > 0 and f"{counted(n_trials, 'field-test item')} got parameters on the operational scale.",
        ],
        [
            by_setting(tests, lambda test: _model_sentence(test.calibration.summary)),
            by_setting(tests, lambda test: _estimation(test.calibration.summary)),
            by_setting(tests, lambda test: sampling_description(test.calibration.summary)),
            "Difficulty is \N{MINUS SIGN}d / a, in the units of ability. Each test has its own scale, so parameters do "
            "not compare across tests unless they share a bank.",
        ],
        table(
            "Parameters of the operational items",
            "Appendix B gives every item's parameters, and here they are summarised",
            rows,
            {"model": "Model", "n_items": ("Items", ",")},
            numbers(slope="Mean slope", slope_sd="SD", difficulty="Mean difficulty", difficulty_sd="SD"),
            numbers(guessing="Mean guessing"),
            {"converged": "Converged"},
        ),
    )


def _parameter_summary(test: ReportedTest) -> dict[str, Any]:
    operational, step = test.parameters.filter(role="operational", small=False), test.calibration
    row = {
        "model": _model(step),
        "converged": step.summary["converged"],
        "n_items": len(operational),
        "n_field_test": len(test.parameters.filter(role="field_test")),
    }
    for name in "slope", "difficulty", "guessing":
        if (estimates := operational.get_column(f"estimate_{name}", default=None)) is not None:
            row |= {name: estimates.mean(), f"{name}_sd": estimates.std()}
    return row


def _model_sentence(summary: Mapping[str, Any]) -> str:
    model = summary["model"]
    effect = model["testlet_effect"] if summary["n_testlets"] else "none"
    slope = "is 1" if model["name"] in ("rasch", "1pno") else "is the item's slope"
    terms = {"none": "", "free": ", with a slope s on the passage's effect z"}.get(
        effect, ", with \N{GREEK SMALL LETTER GAMMA} the passage's effect"
    )
    return (
        f"Items were calibrated under the {model_name(model)} model, with the {model['link']} link and the predictor "
        f"{PREDICTORS[effect]}, where θ is ability, a {slope} and d is its intercept{terms}. "
        + ("The logit carries no factor of 1.7. " if model["link"] == "logit" else "")
        + f"Any item of several points follows the {polytomous_model(model)} model."
    )


def _estimation(summary: Mapping[str, Any]) -> str:
    model = summary["model"]
    if summary["command"] == "link":
        return "New items were estimated by marginal maximum likelihood and put on the bank's scale by linking."
    if model["method"] == "bayes":
        return "The estimates are posterior means from Markov chain Monte Carlo. This year's examinees set the scale."
    priors = {"weak": "weak priors", "none": "no priors", "custom": "the programme's own priors"}[model["prior"]]
    return f"Estimation was by marginal maximum likelihood with {priors}. This year's examinees set the scale."


def linking(all_tests: Tests) -> Chapter:
    tests, first_year = having(all_tests, "link"), having(all_tests, "fit")
    if not tests:
        return Chapter("linking", "Linking", ["No test was linked to an earlier bank, so no change can be measured."])
    links = across(tests, _link)
    return Chapter(
        "linking",
        "Linking",
        [
            f"The links to earlier scales rest on {links['n_anchors'].sum():,} anchor items, with "
            f"{links['n_dropped'].sum() or 'none'} set aside. The linking error "
            f"{ranges(links['linking_error'], '.3f')}, in units of ability.",
            *map(_link_finding, links.to_dicts()),
            *quoted(tests, lambda test: test.steps["link"].findings("not_converged", "linking_error_unknown")),
            bool(first_year) and f"Not linked, because this year sets the scale: {names(first_year)}.",
        ],
        [
            "Anchors are items that the new form shares with the bank. ",
            by_setting(tests, lambda test: _LINKS[test.steps["link"].summary["method"]]),
            by_setting(tests, lambda test: _screen(test.steps["link"].settings)),
            "A passage's items drift together, so the linking error is a jackknife over passages, or the anchors' "
            "sampling error if that is larger. Anchors that the screen dropped still count in it, unless they lie too "
            "far out to be ordinary drift. The total error of a cohort's mean adds the sampling of examinees and the "
            "error that the bank already carries. As a check, the link is also given by other methods, which include "
            "those that match the test's characteristic curve",
            cite("stocking-lord"),
            " or the curves of single items",
            cite("haebara"),
            ".",
        ],
        [
            table(
                "The links",
                "The cohort's mean and SD are in the bank's units of ability",
                links,
                numbers(",", n_anchors="Anchors used", n_dropped="Set aside"),
                numbers(".3f", cohort_mean="Cohort mean", cohort_sd="Cohort SD"),
                numbers(".3f", linking_error="Linking error", total_error="Total error"),
                numbers(".1f", in_scale_points="Total error in scale points"),
                interval("cohort_mean_low", "cohort_mean_high", "95% interval of the mean"),
            ),
            table(
                "The cohort's mean by each method",
                "Where the methods agree, the result does not hang on the choice among them",
                across(tests, lambda test: dict(test.steps["link"].table("constants")["method", "cohort_mean"].rows())),
                numbers(".3f", **{method: method.title() for method in _LINKS}),
            ),
            Subheading("Anchors"),
            table(
                "Anchors that were set aside",
                "A negative displacement means that the anchor is easier now than in the bank",
                across(tests, _drops),
                {"name": "Anchor", "kind": "Kind", "reason": "Reason"},
                numbers(displacement="Displacement", se="Error"),
                numbers(".1f", robust_z="Robust z"),
                hide={"small": ["displacement", "se", "robust_z"]},
            ),
            [
                numbered_chart(
                    f"{test.name}: displacement of the anchors",
                    test.steps["link"].figure("anchors"),
                    f"{test.name} was linked through {counted(test.steps['link'].summary['n_anchors'], 'anchor')}",
                    "The dotted lines show how far a single item may lie from the anchors' median.",
                )
                for test in tests
            ],
        ],
    )


def _link(test: ReportedTest) -> dict[str, Any]:
    step = test.steps["link"]
    figures = "method n_anchors cohort_mean cohort_sd linking_error total_error cohort_mean_low cohort_mean_high"
    return {name: step.summary[name] for name in figures.split()} | {
        "n_dropped": len(step.table("anchors").filter(used=False)),
        "in_scale_points": test.scaling
        and step.summary["total_error"]
        and test.scaling["slope"] * step.summary["total_error"],
        "dropped": listing(step.table("drops")["name"]),
        "suspects": listing(step.summary["suspects"]),
        "error_without_drops": step.summary["linking_error_without_drops"]
        if step.findings("error_counts_drift")
        else None,
    }


def _link_finding(link: Mapping[str, Any]) -> str:
    text = f"{link['test']}: On the bank's scale the cohort's mean ability is {number(link['cohort_mean'])}"
    if link["cohort_mean_low"] is not None:
        text += f" (95% interval {number_range(link['cohort_mean_low'], link['cohort_mean_high'])})"
    text += f". Set aside: {link['dropped']}." if link["dropped"] else "."
    if link["error_without_drops"] is not None:
        text += (
            f" The linking error of {link['linking_error']:.3f} allows for such drift in any anchor. If the cause was "
            f"special to those set aside, it is {link['error_without_drops']:.3f}."
        )
    return text + (f" Drifted, but kept as anchors: {link['suspects']}." if link["suspects"] else "")


def _screen(settings: Mapping[str, Any]) -> str:
    action = "were dropped one at a time, while enough remained" if settings["screen"] else "were not dropped"
    return (
        f"An item has drifted if its displacement is more than {settings['displacement']:g} from the anchors' median, "
        f"and a passage if it is more than {settings['displacement'] / 2:g} from the other anchors; the drift must "
        f"also exceed its sampling error and a robust z of {settings['robust_z']:g}. Such anchors {action}."
    )


def _drops(test: ReportedTest) -> pl.DataFrame:
    drops, common = test.steps["link"].table("drops"), test.items.filter(small=False)
    rare = test.items.filter(small=True)
    small = pl.col("name").is_in([*rare["item"], *set(rare["testlet"]) - set(common["testlet"])])
    return drops.with_columns(small=small)
