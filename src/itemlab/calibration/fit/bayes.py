"""The Bayesian fit: sampling each stage, the summaries of its draws, and `BayesFit`."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr

from itemlab.calibration.checks.data import DataChecks
from itemlab.calibration.fit.features import FeatureRegression, TestletFeatures
from itemlab.calibration.fit.report import fit_report
from itemlab.calibration.fit.result import Fit
from itemlab.calibration.loo import HIGH_PARETO_K
from itemlab.calibration.model import field_test_stages
from itemlab.core.arrays import Floats
from itemlab.core.errors import NoSolution, listing
from itemlab.core.forks import require_usable_process
from itemlab.core.manifest import MANIFEST
from itemlab.core.pool import workers
from itemlab.core.progress import announce
from itemlab.core.tables import labels, table, to_jsonable
from itemlab.core.version import VERSION
from itemlab.irt.bayes.posterior import Draws, ess, rhat, sample_posterior
from itemlab.irt.bayes.predictive import plausible_values, predictive_checks, psis_loo
from itemlab.irt.covariates import CovariateModel
from itemlab.irt.estimation.estimate import Estimate
from itemlab.irt.estimation.parameter_table import ReportedQuantities, ability_effects, reported_quantities
from itemlab.irt.model.population import Population, QuadratureGrid
from itemlab.irt.model.structure import GUESSING, VARIANCE
from itemlab.irt.scores.fitted_persons import pooled_moments
from itemlab.irt.terms import Term, design, terms_of
from itemlab.report.document import Report
from itemlab.report.folder import FileContent, Output
from itemlab.report.result import table_property

_N_PLAUSIBLE_VALUES, _N_REPLICAS, _N_LOO_DRAWS, _N_TRACES = 10, 200, 1000, 4
_SLOW_TABLES = "plausible_values", "pair_checks", "score_checks", "loo"


@dataclass(frozen=True, eq=False)
class SampledStage:
    """One stage's draws, and the maximum that they started from."""

    start: Estimate
    draws: Draws
    seed: int

    @cached_property
    def fit(self) -> Estimate:
        """The model at the posterior means of the SDs, guessing parameters, slopes and intercepts."""
        start, draws, kind = self.start, self.draws, self.start.structure.kind
        flat = draws.x.reshape(-1, len(kind))
        x = flat.mean(axis=0)
        x[kind == VARIANCE] = np.sqrt(flat[:, kind == VARIANCE]).mean(axis=0) ** 2
        x[kind == GUESSING] = logit(expit(flat[:, kind == GUESSING]).mean(axis=0))
        target = draws.density.on(start.target.grid_for(x, start.fineness + 1)).target
        target(x, posterior := target.likelihood.empty_posterior())
        target = replace(target, prior=start.target.prior)
        if hierarchy := draws.density.guessing:
            spread = float(np.exp(draws.y[..., hierarchy.log_spread]).mean())
            target = replace(target, prior=replace(target.prior, spread=spread))
        problem = f"For the field-test items: {draws.problem}" if draws.problem and start.fixed else draws.problem
        return replace(start, target=target, problem=problem, x=x, loglik=target.likelihood.value, posterior=posterior)

    @cached_property
    def grid(self) -> QuadratureGrid:
        """The quadrature grid for single persons' results, which need a finer one than their sum does."""
        return self.draws.grid(max(self.draws.fineness, 0))

    def values(self, quantities: ReportedQuantities) -> Floats:
        """The draws of these quantities, as [chain, draw, quantity]."""
        return np.array([[quantities(self.fit.structure.values(x)) for x in chain] for chain in self.draws.x])

    @cached_property
    def quantities(self) -> ReportedQuantities:
        """The rows of `parameters.csv`."""
        return reported_quantities(self.fit)

    @cached_property
    def reported(self) -> Floats:
        return self.values(self.quantities)

    def table(self, quantities: ReportedQuantities | None = None) -> pl.DataFrame:
        """A table of estimates like that of maximum likelihood, with the further columns `ess` and `rhat`."""
        values = self.reported if quantities is None else self.values(quantities)
        quantities, columns = quantities or self.quantities, _posterior_columns(values)
        # A ratio has no variance if its slope can be near 0, so its error is half the width of its middle 68%.
        ratios = quantities.power < 0
        columns["se"][ratios] = np.ptp(np.quantile(values, ndtr([-1, 1]), axis=(0, 1)), axis=0)[ratios] / 2
        return table(
            unit=[row.unit for row in quantities.rows],
            parameter=[row.parameter for row in quantities.rows],
            estimate=quantities(self.fit.structure.values(self.fit.x)),
            **columns,
            note=[row.note for row in quantities.rows],
        )

    def testlets(self, threshold: float) -> pl.DataFrame:
        """Each testlet's variance as a share of ability's: sum(specific slope^2) / sum(slope^2) / var(ability)."""
        fit, slope, specific = self.fit, self.fit.items.slope_index, self.fit.items.specific_slope_index
        estimated = np.unique(fit.items.testlet[fit.structure.source[specific] >= 0])
        member = (fit.items.testlet[:, None] == estimated).astype(float)

        def share(x: Floats) -> Floats:
            params = fit.structure.params(x)
            _, ability_sd = pooled_moments(fit, params)
            return (params[specific] ** 2 @ member) / (params[slope] ** 2 @ member) / ability_sd**2

        shares = np.array([share(x) for x in self.draws.x.reshape(-1, len(fit.x))])
        known = np.where(fit.identification.identified[estimated], 1.0, np.nan)
        low, middle, high = np.quantile(shares, [0.025, 0.5, 0.975], axis=0) * known
        return table(
            testlet=[fit.sample.testlets[t] for t in estimated],
            n_items=member.sum(axis=0).astype(int),
            variance=middle,
            variance_low=low,
            variance_high=high,
            p_above_threshold=(shares > threshold).mean(axis=0) * known,
        )

    def covariate_draws(self, regression: FeatureRegression) -> Floats:
        """The rows of the coefficients' table, as [chain, draw, row]."""
        hierarchy, y = self.draws.density.variances, self.draws.y
        assert hierarchy
        scale = np.array([1.0, *(term.scale for term in regression.model.terms)])
        return np.concatenate([y[..., hierarchy.beta] / scale, np.exp(y[..., [hierarchy.log_spread]])], axis=2)


def _posterior_columns(values: Floats) -> dict[str, Floats]:
    """The columns that describe the draws of each quantity."""
    known, columns = np.isfinite(values[0, 0]), np.full((5, values.shape[2]), np.nan)
    finite = values[..., known]
    low, high = np.quantile(finite, [0.025, 0.975], axis=(0, 1))
    columns[:, known] = finite.std(axis=(0, 1), ddof=1), low, high, ess(finite), rhat(finite)
    return dict(zip(("se", "low", "high", "ess", "rhat"), columns, strict=True))


def sample_stages(
    checks: DataChecks,
    start: Estimate,
    population: Population | None,
    features: TestletFeatures | None,
    seed: int,
    max_draws: int,
) -> Iterator[list[SampledStage]]:
    """Sample the operational items; then the field-test items, with those fixed at their posterior means.

    It yields all that it has after each run, and the result last.
    """
    x = _regressors(start, features)[3] if features else None
    for draws in sample_posterior(start, x, seed, max_draws):
        yield [first := SampledStage(start, draws, seed)]
    for later in field_test_stages(checks, first.fit, population)[1:]:
        for draws in sample_posterior(later, None, seed, max_draws):
            yield [first, SampledStage(later, draws, seed)]


def _regressors(start: Estimate, features: TestletFeatures) -> tuple[list[str], pl.DataFrame, tuple[Term, ...], Floats]:
    """The testlets with a variance, and their features, terms and design."""
    identification, names = start.identification, np.array(start.sample.testlets)
    if len(shared := names[(identification.source >= 0) & ~identification.identified]):
        raise NoSolution(
            f"This design cannot tell the variances of {listing(shared)} apart, so features cannot explain them. "
            "Use the additive testlet effect."
        )
    testlets = [name for kind, name, _ in start.structure.labels if kind == VARIANCE]
    terms = terms_of(frame := features.of(testlets))
    return testlets, frame, terms, design(terms, frame)


def feature_regression(stage: SampledStage, features: TestletFeatures) -> FeatureRegression:
    """The regression on the features that served as this stage's prior on the testlet variances."""
    testlets, frame, terms, x = _regressors(stage.start, features)
    hierarchy, y = stage.draws.density.variances, stage.draws.y.reshape(-1, stage.draws.y.shape[2])
    assert hierarchy
    model = CovariateModel.of_draws(terms, x, y[:, hierarchy.beta], np.exp(y[:, hierarchy.log_spread]))
    regression = FeatureRegression(model, testlets, frame, model.coefficients(), features.text)
    values = stage.covariate_draws(regression)
    positive = np.concatenate([[np.nan], (values[..., 1:-1] > 0).mean(axis=(0, 1)), [np.nan]])
    exact = table(estimate=values.mean(axis=(0, 1)), p_positive=positive, **_posterior_columns(values))
    return replace(regression, coefficients=regression.coefficients.with_columns(exact))


def _monitored(parameters: pl.DataFrame) -> pl.DataFrame:
    """The parameters by which convergence is judged: the testlet SDs or, without any, all that are sampled."""
    known = parameters.drop_nulls("estimate")
    sds = known.filter(parameter="testlet_sd")
    return sds if len(sds) else known.filter(~pl.col("parameter").str.starts_with("difficulty"))


def sampler_summary(stages: list[SampledStage], parameters: pl.DataFrame) -> dict[str, Any]:
    """The entry `sampler` of the summary."""
    draws, judged = stages[0].draws, _monitored(parameters)
    return {
        "chains": len(draws.x),
        "draws": draws.x.shape[1],
        "warm_up": draws.care.warm_up,
        "target_acceptance": draws.care.target_acceptance,
        "divergences": sum(int(stage.draws.statistics["diverging"].sum()) for stage in stages),
        "finished": all(stage.draws.finished for stage in stages),
        "judged_on": "testlet SDs" if "testlet_sd" in judged["parameter"] else "item parameters",
        "least_ess": judged["ess"].fill_null(0).min(),
        "largest_rhat": judged["rhat"].fill_null(99).max(),
    }


@dataclass(frozen=True, eq=False, repr=False)
class BayesFit(Fit):
    """A calibration with its draws. The checks, plausible values and cross-validation are worked out on first use.

    Examples
    --------
    >>> import itemlab
    >>> demo = itemlab.demo()
    >>> responses = itemlab.read_responses(demo.responses[:1000, :4], items=demo.items.head(3))
    >>> fit = itemlab.fit_irt(responses, model="rasch", testlet_effect="none", method="bayes", max_draws=25)
    >>> fit.plausible_values.columns[:3]
    ['person', 'pv_1', 'pv_2']
    """

    testlets: pl.DataFrame
    _stages: list[SampledStage]

    @property
    def finished(self) -> bool:
        """False if the run was interrupted."""
        return all(stage.draws.finished for stage in self._stages)

    @cached_property
    def draws(self) -> Any:
        """An `xarray.DataTree` that ArviZ opens, with a variable for each kind of parameter.

        Field-test items are sampled separately, and are in the group `field_test`.
        """
        import xarray as xr

        attributes = {"itemlab_version": VERSION, "finished": int(self.finished), "converged": int(self.converged)}
        group_names = ("posterior", "sample_stats"), ("field_test", "field_test_stats")
        groups = {}
        for stage, (parameters, statistics) in zip(self._stages, group_names, strict=False):
            n_chains, n_draws = stage.draws.x.shape[:2]
            coordinates = {"chain": np.arange(n_chains), "draw": np.arange(n_draws)}
            variables: dict[str, Any] = {
                name: xr.DataArray(values, dims=("chain", "draw", dimension), coords={dimension: units})
                for name, values, dimension, units in self._variables(stage)
            }
            if hierarchy := stage.draws.density.guessing:
                variables["guessing_logit_mean"] = ("chain", "draw"), stage.draws.y[..., hierarchy.beta[0]]
                variables["guessing_logit_sd"] = ("chain", "draw"), np.exp(stage.draws.y[..., hierarchy.log_spread])
            of_sampler = {name: (("chain", "draw"), values) for name, values in stage.draws.statistics.items()}
            groups[parameters] = xr.Dataset(variables, coordinates, attributes)
            groups[statistics] = xr.Dataset(of_sampler, coordinates, attributes)
        return xr.DataTree.from_dict(groups)

    def _variables(self, stage: SampledStage) -> Iterator[tuple[str, Floats, str, list[str]]]:
        """For each kind of parameter: its name, its draws, and the name and labels of their third dimension."""
        rows, by_kind = stage.quantities.rows, dict[str, list[int]]()
        for k in np.flatnonzero(np.isfinite(stage.reported[0, 0])).tolist():
            by_kind.setdefault(rows[k].parameter, []).append(k)
        # A kind of parameter that some items lack needs a dimension to itself.
        dimensions = {"testlet_sd": "testlet", "ability_sd": "ability", "slope": "item", "difficulty": "item"}
        for kind, columns in by_kind.items():
            units = [rows[k].unit for k in columns]
            yield kind, stage.reported[..., columns], dimensions.get(kind, f"{kind}_item"), units
        if self._regression and stage is self._stages[0]:
            terms = self._regression.coefficients["term"].to_list()
            yield "coefficient", stage.covariate_draws(self._regression), "term", terms
        if self._terms and stage is self._stages[0]:
            effects = ability_effects(stage.fit, self._terms.per_unit)
            terms = [f"{row.parameter} {row.unit}" for row in effects.rows]
            yield "ability_effect", stage.values(effects), "effect", terms

    @table_property
    def testlet_draws(self) -> pl.DataFrame:
        """The draws of the testlet SDs: chain, draw, testlet, testlet_sd."""
        parts = []
        for stage in self._stages:
            rows = stage.quantities.rows
            columns = [k for k, row in enumerate(rows) if row.parameter == "testlet_sd" and np.isfinite(row.weights[0])]
            values = stage.reported[..., columns]
            chain, draw, which = np.indices(values.shape).reshape(3, -1)
            names = labels([rows[k].unit for k in columns], which)
            parts.append(table(chain=chain + 1, draw=draw + 1, testlet=names, testlet_sd=values.ravel().round(5)))
        return pl.concat(parts)

    def _by_person(self, **columns: Floats) -> pl.DataFrame:
        return table(person=self.scores["person"], **self._fitted.for_all_persons(columns))

    @cached_property
    def plausible_values(self) -> pl.DataFrame:
        """Draws of each person's ability, for analyses of groups. They are not scores."""
        stage = self._stages[0]
        with workers(self._jobs):
            announce("Drawing plausible values")
            values = plausible_values(stage.fit, stage.grid, stage.draws.thinned(_N_PLAUSIBLE_VALUES), stage.seed)
        return self._by_person(**{f"pv_{k + 1}": column for k, column in enumerate(values.T)})

    @cached_property
    def _checks(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        stage = self._stages[0]
        with workers(self._jobs):
            announce("Checking the model against replicas of the data")
            return predictive_checks(stage.fit, stage.grid, stage.draws.thinned(_N_REPLICAS), stage.seed)

    @property
    def pair_checks(self) -> pl.DataFrame:
        """Item pairs' odds ratios against the posterior predictive ones."""
        return self._checks[0]

    @property
    def score_checks(self) -> pl.DataFrame:
        """The number of persons with each raw score against the posterior predictive one."""
        return self._checks[1]

    @cached_property
    def loo(self) -> pl.DataFrame:
        """PSIS-LOO for each person: elpd_loo, p_loo and pareto_k."""
        stage = self._stages[0]
        with workers(self._jobs):
            elpd, p_loo, k = psis_loo(stage.fit, stage.grid, stage.draws.thinned(_N_LOO_DRAWS)).T
        return self._by_person(elpd_loo=elpd, p_loo=p_loo, pareto_k=k)

    @cached_property
    def loo_summary(self) -> dict[str, Any]:
        """The totals of `loo`, and a digest of the scores that it predicts."""
        known, sample = self.loo.drop_nulls("elpd_loo"), self._fitted.operational.sample
        cells, elpd = sample.cells, known["elpd_loo"].to_numpy()
        rank = np.argsort(np.argsort(sample.items))
        by_category = np.random.default_rng(0).integers(1 << 30, size=(len(rank), cells.category_score.max() + 1))
        totals = cells.rows.totals(by_category[rank[cells.category_item], cells.category_score])
        return {
            "elpd_loo": to_jsonable(elpd.sum()),
            "se": to_jsonable(np.sqrt(len(elpd)) * elpd.std()),
            "p_loo": to_jsonable(known["p_loo"].sum()),
            "n_high_k": (known["pareto_k"] > HIGH_PARETO_K).sum(),
            "data": hashlib.sha256(totals.astype("<i8").tobytes()).hexdigest(),
        }

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Write the tables, `draws.nc` and the report, and return the folder.

        A run that is unfinished, or interrupted here, leaves out what would take long. It never replaces an earlier
        result, but goes beside it, in a folder whose name ends in -unfinished.
        """
        require_usable_process()
        if not self.finished:
            return self._write_unfinished(Path(folder))
        try:
            return super().write(folder)
        except KeyboardInterrupt:
            saved_in = self._write_unfinished(Path(folder))
            raise KeyboardInterrupt(f"The draws are saved, without the checks, in {saved_in}.") from None

    def _write_unfinished(self, folder: Path) -> Path:
        if (folder / MANIFEST).exists():
            folder = folder.resolve().with_name(f"{folder.resolve().name}-unfinished")
        tables, summary = super().tables(), {**super()._written_summary(), "loo": None}
        report = self._named(fit_report(tables, summary, self._fitted, self._traces()))
        return Output(tables, summary, report, self._origins, files=self._files()).write(folder)

    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, under the name of the CSV file that `write` makes of it. An unfinished run has fewer."""
        return super().tables() | {name: getattr(self, name) for name in _SLOW_TABLES if self.finished}

    def _written_summary(self) -> Mapping[str, Any]:
        return {**super()._written_summary(), "loo": self.loo_summary if self.finished else None}

    def _files(self) -> Mapping[str, FileContent]:
        return {**super()._files(), "draws.nc": lambda path: self.draws.to_netcdf(path, engine="h5netcdf")}

    def _report(self) -> Report:
        return fit_report(self.tables(), self._written_summary(), self._fitted, self._traces())

    def _traces(self) -> pl.DataFrame:
        """The draws of the few testlet SDs, or else other parameters, that mixed worst."""
        stage = self._stages[0]
        rows = pl.DataFrame([row[:2] for row in stage.quantities.rows], ["unit", "parameter"], orient="row")
        sampled = rows.with_row_index().filter(np.isfinite(stage.reported[0, 0]))
        monitored = sampled.join(_monitored(self.parameters), on=rows.columns, maintain_order="left")
        worst = monitored.sort("ess", maintain_order=True).head(_N_TRACES)
        values = stage.reported[..., worst["index"].to_numpy()].transpose(2, 0, 1)
        which, chain, draw = np.indices(values.shape).reshape(3, -1)
        names = [f"{unit} {name.replace('testlet_sd', 'SD')}" for unit, name in worst["unit", "parameter"].rows()]
        units = worst["unit"].gather(which)
        return table(chain=chain + 1, draw=draw + 1, unit=units, name=labels(names, which), value=values.ravel())

    def _headline(self) -> str:
        sampler = self._record["sampler"]
        return (
            f"{sampler['chains']} chains of {sampler['draws']:,} draws, least ESS {sampler['least_ess']:,.0f}, "
            f"largest R-hat {sampler['largest_rhat']:.3f} ({sampler['judged_on']})"
        )
