"""The result of `fit_irt`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NotRequired

import polars as pl

from itemlab.calibration.fit.features import FeatureRegression
from itemlab.calibration.fit.findings import correlation_findings, fit_cautions
from itemlab.calibration.fit.report import fit_report
from itemlab.calibration.model import FittedModel, ModelRecord
from itemlab.calibration.populations import AbilityTerms, saved_groups
from itemlab.core.findings import Finding
from itemlab.core.pool import workers
from itemlab.core.tables import to_jsonable
from itemlab.irt.fit.global_fit import global_fit
from itemlab.report.common_parts import model_in_words
from itemlab.report.document import Report
from itemlab.report.folder import FileContent
from itemlab.report.result import Result, table_property
from itemlab.tables.files import Origin


class _FitRecord(ModelRecord):
    form_populations: NotRequired[list[dict[str, Any]] | None]
    dimensions: NotRequired[dict[str, Any]]
    covariates: NotRequired[dict[str, Any]]
    sampler: NotRequired[dict[str, Any]]  # of a Bayesian fit
    threshold: NotRequired[float]


class FitSummary(_FitRecord):
    """The summary of `fit`. `summary.json` adds the `cautions`, and for a Bayesian fit the totals of `loo`."""

    global_fit: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """An IRT calibration. Its tables are named like the files that `write` makes.

    `ability_effects` is None without groups or person covariates; so is `category_correlations` without dimensions, and
    so are `coefficients`, `predictions` and `covariate_model` without testlet covariates.

    Examples
    --------
    >>> import itemlab
    >>> demo = itemlab.demo()
    >>> fit = itemlab.fit_irt(demo.responses.head(300), items=demo.items, model="rasch", testlet_effect="none")
    >>> fit.parameters.columns
    ['unit', 'parameter', 'estimate', 'se', 'low', 'high', 'note']
    """

    parameters: pl.DataFrame
    scores: pl.DataFrame
    left_out: pl.DataFrame
    ability_effects: pl.DataFrame | None
    category_correlations: pl.DataFrame | None
    _record: _FitRecord
    _fitted: FittedModel
    _terms: AbilityTerms | None
    _regression: FeatureRegression | None
    _origins: dict[str, Origin]
    _jobs: int | None

    @cached_property
    def summary(self) -> FitSummary:
        """The contents of `summary.json`. Its `global_fit` is worked out on first use."""
        with workers(self._jobs):
            indices = global_fit(self._fitted.operational, routed=self._fitted.routed)
        return {**self._record, "global_fit": to_jsonable(indices.record())}

    @property
    def loglik(self) -> float:
        """The marginal log-likelihood of the operational items, without the prior."""
        return self._fitted.operational.loglik

    @property
    def converged(self) -> bool:
        return not self._fitted.problems

    @cached_property
    def cautions(self) -> list[Finding]:
        """What is wrong with the data, or cannot be learned from them. The checks are made on first use."""
        return list(fit_cautions(self._fitted, self._record, self.category_correlations))

    @table_property
    def item_fit(self) -> pl.DataFrame:
        """S-X2, worked out on first use."""
        with workers(self._jobs):
            return self._fitted.item_fit()

    @table_property
    def item_curves(self) -> pl.DataFrame:
        """Observed and fitted mean scores by ability."""
        with workers(self._jobs):
            return self._fitted.item_curves()

    @table_property
    def coefficients(self) -> pl.DataFrame | None:
        """The features' effects on the log testlet variance."""
        return self._regression.coefficients if self._regression else None

    @table_property
    def predictions(self) -> pl.DataFrame | None:
        """Each testlet's SD beside what its features predict."""
        return self._regression.predictions(self.parameters) if self._regression else None

    @property
    def covariate_model(self) -> dict[str, Any] | None:
        """The contents of `covariate_model.json`."""
        return self._regression.document() | {"model": self._record["model"]} if self._regression else None

    @cached_property
    def calibration(self) -> dict[str, Any]:
        """The contents of `calibration.json`."""
        fitted = self._fitted
        saved = fitted.document(self.parameters, self._record["model"], fitted.problems)
        if fitted.dimensions and self.category_correlations is not None:
            saved.dimensions = fitted.dimensions.saved(self.parameters, self.category_correlations)
            for item in saved.items:
                item.ability = fitted.dimensions.of_item[item.item]
        if self._terms:
            saved.groups = list(saved_groups(self._terms, fitted.operational, self._record))
        return saved.to_json()

    def _written_summary(self) -> Mapping[str, Any]:
        return {**self.summary, "cautions": self.cautions}

    def _files(self) -> Mapping[str, FileContent]:
        documents = {"calibration.json": self.calibration, "covariate_model.json": self.covariate_model}
        return {name: document for name, document in documents.items() if document}

    def _report(self) -> Report:
        return fit_report(self.tables(), self._written_summary(), self._fitted)

    def __repr__(self) -> str:
        model = self._record["model"]
        state = "Converged." if self.converged else " ".join(["Not converged.", *self._record["problems"]])
        lead = f"Fitted {model_in_words(model)}: {self._headline()}. {state}"
        return "\n".join([lead, *correlation_findings(self.category_correlations), *self.cautions])

    def _headline(self) -> str:
        return f"log-likelihood {self.loglik:,.2f}, AIC {self._record['aic']:,.1f}, BIC {self._record['bic']:,.1f}"
