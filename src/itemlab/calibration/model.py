"""Fit a model to checked responses, and label its estimates, scores and fit with the items and persons."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NotRequired

import numpy as np
import polars as pl

from itemlab.calibration.checks.assignment import is_adaptive, modules
from itemlab.calibration.checks.data import DataChecks
from itemlab.calibration.checks.end_of_test import find_empty_endings
from itemlab.calibration.dimensions import ItemDimensions
from itemlab.calibration.findings import small_sample, speededness_findings
from itemlab.calibration.forms import fixed_forms
from itemlab.calibration.left_out import left_out_table
from itemlab.calibration.saved.building import build_calibration
from itemlab.calibration.saved.document import SavedCalibration, SavedFit, SavedScale
from itemlab.classical.items import FEW_ANSWERS
from itemlab.classical.subsets import with_subsets
from itemlab.core.arrays import Floats
from itemlab.core.errors import TooLittleData, counted, listing
from itemlab.core.findings import Finding
from itemlab.core.pool import workers
from itemlab.core.progress import announce
from itemlab.core.tables import labels, table
from itemlab.irt.estimation.estimate import Estimate, calibrate_field_test, estimate
from itemlab.irt.estimation.multidimensional import estimate_dimensions
from itemlab.irt.estimation.parameter_table import parameter_table
from itemlab.irt.estimation.profile import VarianceEstimate
from itemlab.irt.fit.item_fit import item_curves, item_fit
from itemlab.irt.model.population import Population, QuadratureGrid
from itemlab.irt.model.priors import PriorChoice
from itemlab.irt.model.specification import Model, Sample
from itemlab.irt.scores.fitted_persons import dimension_scores, eap_over_draws, eap_reliability, pooled_moments
from itemlab.report.provenance import ResponsesRecord, provenance
from itemlab.responses.responses import Responses

_NO_SCORE_REASONS = "no answers", "answered only items that do not count"
IS_ITEM_PARAMETER = ~pl.col("parameter").is_in(["testlet_sd", "ability_sd"])


class ModelRecord(ResponsesRecord):
    """The keys of the summary of every command that reports a `FittedModel`."""

    n_persons: int
    n_items: int
    n_field_test_items: int
    n_linked_sets: int
    subsets: list[list[str]]
    unidentified_testlets: list[str]
    loglik: float
    n_parameters: int
    aic: float
    bic: float
    eap_reliability: float
    model: dict[str, Any]
    nodes: dict[str, int]
    all_persons: NotRequired[dict[str, float]]  # with groups, person covariates, or forms that differ


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model fitted in stages: the operational items first, and then any field-test items with those held fixed."""

    checks: DataChecks
    stages: tuple[Estimate, ...]
    dimensions: ItemDimensions | None = None

    @property
    def responses(self) -> Responses:
        return self.checks.responses

    @property
    def operational(self) -> Estimate:
        """The first stage, which scores the persons."""
        return self.stages[0]

    @cached_property
    def routed(self) -> bool:
        """Whether earlier answers chose the items that persons were given, as in an adaptive or multistage test."""
        return self.checks.assignment.routed if self.responses.forms.names else is_adaptive(self.operational)

    @property
    def has_groups(self) -> bool:
        """Whether groups, forms or covariates of the persons move the ability distribution."""
        population = self.operational.sample.population
        return bool(population and population.mean_terms)

    @property
    def ability_moments(self) -> tuple[float, float]:
        """The mean and SD of ability over all persons, on the reported scale."""
        fit = self.operational
        mean, sd = pooled_moments(fit, fit.params)
        return fit.ability_sd * mean, fit.ability_sd * sd

    @property
    def problems(self) -> list[str]:
        """The reasons why any stage did not converge."""
        return list(dict.fromkeys(stage.problem for stage in self.stages if stage.problem))

    @property
    def unidentified_testlets(self) -> list[str]:
        """The testlets whose SD is shared with others, or could not be fitted at all."""
        operational = self._operational_testlets
        identified = {
            name
            for stage in self.stages
            for name, is_identified in zip(stage.sample.testlets, stage.identification.identified, strict=True)
            if is_identified and (stage is self.operational or name not in operational)
        }
        testlets = self.stages[-1].sample.testlets if self.operational.model.effect != "none" else ()
        return [name for name in testlets if name not in identified]

    @property
    def _operational_testlets(self) -> set[str]:
        sample = self.operational.sample
        return {name for name, items in zip(sample.testlets, sample.members, strict=True) if len(items) > 1}

    def parameters(self, variances: list[dict[str, VarianceEstimate]]) -> pl.DataFrame:
        """The table `parameters`, given each stage's profile-likelihood intervals of the testlet variances."""
        parameters = self.join_parameters(list(map(parameter_table, self.stages, variances)))
        if self.dimensions and not self.operational.model.common_slope:
            return pl.concat([parameters.clear(), self.dimensions.fixed_sds(), parameters], how="diagonal")
        return parameters

    def join_parameters(self, by_stage: list[pl.DataFrame]) -> pl.DataFrame:
        """Join the stages' tables. A testlet without operational items is estimated with the field-test items."""
        first, *later = by_stage
        if later:
            is_operational = pl.col("unit").is_in(list(self._operational_testlets))
            first = first.filter((pl.col("parameter") != "testlet_sd") | is_operational)
        if_few = pl.when(IS_ITEM_PARAMETER & pl.col("unit").is_in(self.checks.few_answers))
        note = pl.coalesce("note", if_few.then(pl.lit(f"under {FEW_ANSWERS} persons answered it")))
        rows = join_stages([first, *later], "unit", "parameter").with_columns(note=note)
        return self._with_copies(rows) if self.checks.uncalibrated else rows

    def _with_copies(self, parameters: pl.DataFrame) -> pl.DataFrame:
        """Give each copy its original's estimates, except a specific slope on a testlet that the copy is not in."""
        checks, item_map, unit = self.checks, self.responses.item_map, pl.col("unit")
        testlet = dict(zip(item_map.names, item_map.testlet.tolist(), strict=True))
        elsewhere = [name for name in checks.uncalibrated if testlet[name] != testlet[checks.copies[name]]]
        notes = {name: f"those of {checks.copies[name]}, which it repeats" for name in checks.uncalibrated}
        items = (
            checks.with_copies(parameters.filter(IS_ITEM_PARAMETER), "unit")
            .filter(~unit.is_in(elsewhere) | (pl.col("parameter") != "specific_slope"))
            .with_columns(note=unit.replace_strict(notes, default=pl.col("note")))
            .sort(unit.cast(pl.Enum(item_map.names)), maintain_order=True)
        )
        return pl.concat([items, parameters.filter(~IS_ITEM_PARAMETER)])

    def document(self, parameters: pl.DataFrame, model: Mapping[str, Any], problems: list[str]) -> SavedCalibration:
        """The calibration to save. With groups, its ability distribution is that of all persons together."""
        checks, operational = self.checks, self.operational
        copies = {name: checks.copies[name] for name in checks.uncalibrated}
        fit = SavedFit(operational.sample.cells.n_persons, operational.loglik, not problems, checks.subsets, copies)
        is_pooled = self.has_groups and not operational.fixed  # an anchored fit is on the scale of its anchors
        scale = SavedScale.of_all_groups(*self.ability_moments) if is_pooled else None
        return build_calibration(checks.given, parameters, model, fit, is_routed=lambda: self.routed, scale=scale)

    def for_all_persons(self, columns: Mapping[str, Floats]) -> dict[str, Floats]:
        """Spread columns about the sample's persons over all input persons, with NaN for those who were left out."""
        spread = {name: np.full(self.responses.n_persons, np.nan) for name in columns}
        for name, values in columns.items():
            spread[name][self.operational.sample.persons] = values
        return spread

    def scores(self, grid: QuadratureGrid | None = None, draws: Floats | None = None) -> pl.DataFrame:
        """Each input person's EAP and raw score, at the estimates or averaged over `draws` of the parameters."""
        fit, cells, forms = self.operational, self.responses.cells, self.responses.forms
        eap = partial(eap_over_draws, fit, grid or fit.grid, fit.x[None] if draws is None else draws)
        if self.dimensions:
            estimates = dimension_scores(fit)
        elif draws is None and not fit.sample.population:
            estimates = {"theta": fit.ability_sd * fit.eap[0], "se": fit.ability_sd * fit.eap[1]}
        else:
            estimates = dict(zip(("theta", "se"), eap(alike=True), strict=True))
        in_group = {}
        if self.has_groups:
            in_group["theta_in_group"], in_group["se_in_group"] = eap(alike=False)
        estimates = self.for_all_persons(estimates)
        is_operational = self.checks.given.item_map.operational[cells.category_item]
        points = is_operational * self.responses.item_map.weight[cells.category_item] * cells.category_score
        n_items, raw_score = cells.rows.totals(is_operational), cells.rows.totals(points).round(9)
        scores = table(
            person=self.responses.persons["person"],
            **estimates,
            raw_score=pl.Series(raw_score).set(pl.Series(n_items == 0), None),
            n_items=n_items,
            form=labels(forms.names, np.where(cells.rows.sizes > 0, forms.of_person, -1)),
            reason=labels(_NO_SCORE_REASONS, np.where(np.isnan(estimates["theta"]), cells.rows.sizes > 0, -1)),
            **self.for_all_persons(in_group),
        )
        return with_subsets(scores, cells, self.checks.subset)

    def cautions(self) -> list[Finding]:
        """What is wrong with the data, as far as their checks and this fit show."""
        fit = self.operational
        with workers(1):
            endings = find_empty_endings(fit, fixed_forms(self.responses, fit.sample), routed=self.routed)
        records = [ending.record(fit.sample.items) for ending in endings]
        late = speededness_findings(records, len(self.responses.forms.names))
        return [*self.checks.findings(), *late, *small_sample(fit.sample.cells.n_persons)]

    def item_fit(self) -> pl.DataFrame:
        """Each item's S-X2. In a routed test, the raw score that it conditions on is that of the item's module."""
        if not self.routed:
            return self._by_item(item_fit)
        first = self.operational
        paths = fixed_forms(self.responses, first.sample, any_order=True)
        return self._by_item(lambda stage: item_fit(stage, modules(stage.sample, paths if stage is first else [])))

    def item_curves(self) -> pl.DataFrame:
        return self._by_item(item_curves)

    def _by_item(self, describe: Callable[[Estimate], pl.DataFrame]) -> pl.DataFrame:
        return self.checks.with_copies(join_stages(list(map(describe, self.stages)), "item"), "item")

    def left_out(self) -> pl.DataFrame:
        """The items that were not fitted, by name, and the numbers of persons without a score, each with the reason."""
        responses, checks, names = self.responses, self.checks, self.responses.item_map.names
        items = {names[i]: self._why_constant(i) for i in np.flatnonzero(~responses.varies).tolist()}
        accounted_for = {*items, *self.stages[-1].sample.items}
        interrupted = "the run was interrupted before the field-test items"
        items |= {name: interrupted for name in names if name not in accounted_for}
        items |= {name: f"it repeats {checks.copies[name]}; its points still count" for name in checks.uncalibrated}
        items |= dict.fromkeys(responses.item_map.excluded, "its role is excluded")
        n_blank = int((responses.cells.rows.sizes == 0).sum())
        n_unscored = responses.n_persons - n_blank - self.operational.sample.cells.n_persons
        return left_out_table(items, dict(zip(_NO_SCORE_REASONS, (n_blank, n_unscored), strict=True)))

    def _why_constant(self, item: int) -> str:
        responses, n_answers = self.responses, self.responses.cells.item_counts[item]
        if responses.run and responses.run.entry[item] in responses.run.deleted_items:
            return "the control file deletes it"
        if responses.item_map.rules[item].credits_everyone:
            return "it is credited to everyone; its points still count"
        if not n_answers:
            return "nobody answered it"
        if responses.item_map.names[item] in self.checks.few_answers:
            return f"no variance: only {counted(n_answers, 'person')} answered it"
        reason = f"no variance: every score is {responses.category_marks[responses.cells.category_start[item]]:g}"
        return f"{reason}; check its key" if responses.item_map.keyed[item] else reason

    def summary(self, command: str, settings: dict[str, Any], scores: pl.DataFrame | None = None) -> dict[str, Any]:
        """The `ModelRecord`, which says what was read and fitted, and how."""
        fit, copies = self.operational, self.checks.uncalibrated
        n_persons, n_parameters = fit.sample.cells.n_persons, len(fit.x)
        theta, se = fit.eap if scores is None else scores.select("theta", "se").drop_nulls().to_numpy().T
        # In AIC and BIC, a survey sample's parameters each cost the mean design effect (Lumley & Scott, 2015).
        design_effect = 1.0
        if fit.sample.cells.survey:
            assert isinstance(fit.information, np.ndarray) and isinstance(fit.error_covariance, np.ndarray)
            design_effect = float(np.vdot(fit.information, fit.error_covariance)) / n_parameters
        summary: dict[str, Any] = provenance(command, self.responses, settings, self.problems)
        if self.has_groups:
            summary["all_persons"] = dict(zip(("mean", "sd"), self.ability_moments, strict=True))
        if self.dimensions and scores is not None:
            summary["dimensions"] = self.dimensions.summary(fit, scores)
        return summary | {
            "n_persons": n_persons,
            "n_items": len(fit.sample.items) + len(copies),
            "n_field_test_items": len({*self.stages[-1].sample.items} - {*fit.sample.items, *copies}),
            "n_linked_sets": self.checks.subset.max() + 1,
            "subsets": self.checks.subsets,
            "unidentified_testlets": self.unidentified_testlets,
            "loglik": fit.loglik,
            "n_parameters": n_parameters,
            "aic": 2 * n_parameters * design_effect - 2 * fit.loglik,
            "bic": n_parameters * design_effect * np.log(n_persons) - 2 * fit.loglik,
            "eap_reliability": eap_reliability(theta, se, fit.sample.cells.weight),
            "model": self.model(settings),
            "nodes": {"ability": len(fit.grid.theta), "testlet": fit.grid.n_z.max()},
        }

    def model(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The entry `model` of the summary and of the saved calibration."""
        fit = self.operational
        prior, guessing = fit.target.prior, fit.choice.guessing
        custom = any(f"{name}_prior" in settings for name in ("slope", "intercept", "testlet"))
        if prior.spread:
            guessing = "logit-normal", prior.centre(fit.x), prior.spread
        return {
            "name": fit.model.name,
            "link": "probit" if fit.model.probit else "logit",
            "graded_items": "cumulative" if fit.model.cumulative else "partial_credit",
            "testlet_effect": settings.get("testlet_effect", fit.model.effect),
            "method": settings.get("method", "ml"),
            "prior": "custom" if custom else "weak" if fit.choice.weak else "none",
            "guessing_prior": guessing
            and {"family": guessing[0], "parameters": guessing[1:], "learned": bool(prior.spread)},
        }


def fit_model(
    checks: DataChecks, model: Model, choice: PriorChoice, population: Population | None = None
) -> FittedModel:
    """Fit a model to the items that vary, for the persons who answered any of them."""
    operational = fit_operational(checks, model, choice, population)
    return FittedModel(checks, field_test_stages(checks, operational, population))


def fit_operational(
    checks: DataChecks,
    model: Model,
    choice: PriorChoice,
    population: Population | None = None,
    dimensions: ItemDimensions | None = None,
) -> Estimate:
    """Fit the operational items. `population` covers all input persons."""
    responses = checks.responses
    is_fitted, min_items = checks.is_fitted, 2 if model.common_slope else 3
    if is_fitted.sum() < min_items:
        constant = listing(np.array(responses.item_map.names)[~responses.varies])
        advice = f"Check the keys and answers of {constant}" if constant else "Add items"
        raise TooLittleData(
            f"{responses.origins['responses'].name}: scores vary on {counted(is_fitted.sum(), 'operational item')}, "
            f"and the {model.name} model needs {min_items}. {advice}."
        )
    announce("Fitting the model without testlets" if model.effect == "none" else "Fitting the testlet model")
    sample = replace(checks.sample, population=population and population.take(checks.sample.persons))
    if dimensions:
        return estimate_dimensions(dimensions.assign(sample, is_fitted), model, choice, routed=dimensions.may_be_routed)
    return estimate(sample, model, choice)


def field_test_stages(
    checks: DataChecks,
    operational: Estimate,
    population: Population | None = None,
    dimensions: ItemDimensions | None = None,
) -> tuple[Estimate, ...]:
    """The fit of the operational items and, if there are field-test items, a second fit that adds them."""
    responses, item_map, sample = checks.responses, checks.responses.item_map, operational.sample
    if (item_map.operational | ~responses.varies).all():
        return (operational,)
    announce("Calibrating the field-test items")
    declared = np.where(np.isin(item_map.names, checks.uncalibrated), -1, item_map.testlet)
    declared[checks.is_fitted] = sample.declared
    everything = replace(Sample.of(responses, population), testlets=sample.testlets, declared=declared)
    with_field_test = everything.select(np.flatnonzero(responses.varies))
    if dimensions:
        with_field_test = dimensions.assign(with_field_test, responses.varies)
    return operational, calibrate_field_test(operational, with_field_test)


def join_stages(tables: list[pl.DataFrame], *keys: str) -> pl.DataFrame:
    """The first stage's table, followed by the rows of the second stage's whose `keys` it lacks."""
    first, *later = tables
    return pl.concat([first, *(rows.join(first, on=keys, how="anti", maintain_order="left") for rows in later)])
