"""The command `fit`: the steps from responses to a result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from itemlab.calibration.checks.data import DataChecks
from itemlab.calibration.dimensions import ItemDimensions
from itemlab.calibration.fit.features import FeatureRegression, TestletFeatures
from itemlab.calibration.fit.result import Fit
from itemlab.calibration.model import FittedModel, field_test_stages, fit_operational, join_stages
from itemlab.calibration.options import FitOptions
from itemlab.calibration.populations import (
    AbilityTerms,
    ability_terms,
    form_populations,
    group_references,
    with_form_terms,
)
from itemlab.calibration.survey import with_survey
from itemlab.core.commands import implements
from itemlab.core.findings import Finding
from itemlab.core.pool import workers
from itemlab.core.progress import announce
from itemlab.core.tables import to_jsonable
from itemlab.irt.estimation.estimate import Estimate
from itemlab.irt.estimation.multidimensional import correlation_table
from itemlab.irt.estimation.parameter_table import ability_effects, parameter_table
from itemlab.irt.estimation.profile import profile_variances
from itemlab.irt.model.population import Population
from itemlab.irt.model.priors import PriorChoice
from itemlab.irt.model.specification import Model
from itemlab.report.provenance import inputs

# The fewest and the most draws that a score is averaged over. With few persons the parameters vary more, and need more.
_SCORE_DRAWS = 200, 1000


@implements(FitOptions)
def fit_irt(options: FitOptions) -> Fit:
    responses, model = options.read(), Model(options.model, options.testlet_effect).as_fitted
    priors = {"slope": options.slope_prior, "intercept": options.intercept_prior, "testlet": options.testlet_prior}
    choice = PriorChoice.parse(options.prior, options.guessing_prior, model, **priors)
    if options.method == "bayes":
        from itemlab.irt.bayes.posterior import require_sampler

        require_sampler()
        choice = choice.proper(model)
    with workers(options.jobs):
        checks = DataChecks.for_model(with_survey(responses, options.weight, options.cluster), model, choice)
    dimensions = ItemDimensions.read(checks, options.dimensions) if options.dimensions else None
    terms = ability_terms(checks.responses, options.groups, options.person_covariates)
    if not options.one_population:
        terms = with_form_terms(checks, terms)
    features = None
    if options.covariates is not None:
        features = TestletFeatures.read(options.covariates, options.predictors, checks.responses, model)
    request = _FitRequest(options, checks, terms, dimensions, features)
    with workers(options.jobs):
        operational = fit_operational(checks, model, choice, request.population, dimensions)
        return request.by_likelihood(operational) if options.method == "ml" else request.by_sampling(operational)


def _settings(options: FitOptions) -> dict[str, Any]:
    """The settings that the summary records. Most are left out unless they were given."""
    always = "model", "testlet_effect", "method", "prior", "guessing_prior"
    priors = "slope_prior", "intercept_prior", "testlet_prior"
    if_given = *priors, "groups", "dimensions", "person_covariates", "one_population", "predictors"
    groups = [f"{name}={label}" if label else name for name, label in group_references(options.groups).items()]
    values = vars(options) | {"groups": groups}
    return {name: values[name] for name in (*always, *if_given, "seed") if values[name] or name not in if_given}


@dataclass(frozen=True, slots=True, eq=False)
class _FitRequest:
    """The checked inputs of a fit, with the two ways from the operational items' estimates to a result."""

    options: FitOptions
    checks: DataChecks
    terms: AbilityTerms | None
    dimensions: ItemDimensions | None
    features: TestletFeatures | None

    @property
    def population(self) -> Population | None:
        return self.terms.population if self.terms else None

    def by_likelihood(self, operational: Estimate) -> Fit:
        stages = field_test_stages(self.checks, operational, self.population, self.dimensions)
        fitted = FittedModel(self.checks, stages, self.dimensions)
        announce("Profiling the testlet variances")
        parameters = fitted.parameters([profile_variances(stage, test=False) for stage in stages])
        effects, regression = None, None
        if self.terms:
            effects = parameter_table(operational, {}, ability_effects(operational, self.terms.per_unit))
        if self.features and not fitted.problems:
            regression = FeatureRegression.of_estimates(self.features, parameters, fitted.unidentified_testlets)
        return Fit(**self._fields(fitted, parameters, fitted.scores(), effects, regression))

    def by_sampling(self, start: Estimate) -> Fit:
        """Sample from the maximum at `start`. If that is interrupted, the result holds the draws so far."""
        from itemlab.calibration.fit import bayes

        seed, threshold, max_draws = self.options.seed, self.options.threshold, self.options.max_draws

        def result(stages: list[bayes.SampledStage]) -> Fit:
            first, fitted = stages[0], FittedModel(self.checks, tuple(stage.fit for stage in stages))
            regression = bayes.feature_regression(first, self.features) if self.features else None
            announce("Summarising the draws")
            parameters = fitted.join_parameters([stage.table() for stage in stages])
            n_score_draws = int(np.clip(2e6 / fitted.responses.n_persons, *_SCORE_DRAWS))
            scores = fitted.scores(first.grid, first.draws.thinned(n_score_draws))
            effects = first.table(ability_effects(first.fit, self.terms.per_unit)) if self.terms else None
            sampler = bayes.sampler_summary(stages, parameters)
            fields = self._fields(fitted, parameters, scores, effects, regression, sampler=sampler, threshold=threshold)
            fields["_record"]["settings"] |= {"threshold": threshold, "max_draws": max_draws}
            testlets = join_stages([stage.testlets(threshold) for stage in stages], "testlet")
            return bayes.BayesFit(**fields, testlets=testlets, _stages=stages)

        stages: list[bayes.SampledStage] = []
        try:
            for so_far in bayes.sample_stages(self.checks, start, self.population, self.features, seed, max_draws):
                stages = so_far
            return result(stages)
        except KeyboardInterrupt:
            if not stages:
                raise
            return result([*stages[:-1], replace(stages[-1], draws=stages[-1].draws.interrupted())])

    def _fields(
        self,
        fitted: FittedModel,
        parameters: pl.DataFrame,
        scores: pl.DataFrame,
        effects: pl.DataFrame | None,
        regression: FeatureRegression | None,
        **for_summary: Any,
    ) -> dict[str, Any]:
        """The fields that `Fit` and `BayesFit` share."""
        origins = fitted.responses.origins | ({"covariates": self.features.origin} if self.features else {})
        summary = fitted.summary("fit", _settings(self.options), scores) | for_summary
        summary["inputs"] = inputs(origins)
        if self.terms and not self.options.one_population:
            summary["form_populations"] = form_populations(self.checks, fitted.operational)
        if regression:
            summary["covariates"] = regression.summary()
        elif self.features:
            sentence = "The covariates were not used, because the fit did not converge."
            summary["read"].append(Finding("covariates_not_used", sentence))
        summary["read"] += self.terms.notes if self.terms else []
        return {
            "parameters": parameters,
            "scores": scores,
            "left_out": fitted.left_out(),
            "ability_effects": self.terms.effects_table(effects) if self.terms and effects is not None else None,
            "category_correlations": correlation_table(fitted.operational) if self.dimensions else None,
            "_record": to_jsonable(summary),
            "_fitted": fitted,
            "_terms": self.terms,
            "_regression": regression,
            "_origins": origins,
            "_jobs": self.options.jobs,
        }
