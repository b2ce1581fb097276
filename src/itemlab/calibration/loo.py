"""The command `loo`: compare Bayesian fits by leave-one-out cross-validation over persons."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from itemlab.calibration.options import LooOptions
from itemlab.core.arrays import Floats
from itemlab.core.commands import implements
from itemlab.core.errors import DamagedFile, InputsDisagree, InvalidOption, UnreadableFile, counted
from itemlab.core.findings import Finding
from itemlab.core.manifest import MANIFEST, digest
from itemlab.core.spelling import option
from itemlab.core.tables import table
from itemlab.report.charts import interval_chart
from itemlab.report.document import Report
from itemlab.report.layout import build_report, chart, section
from itemlab.report.next_steps import steps_after
from itemlab.report.provenance import Summary, record
from itemlab.report.result import Result
from itemlab.report.tabulation import numbers, tabulate
from itemlab.tables.files import Origin

HIGH_PARETO_K = 0.7
_CLEAR_Z = 2.0  # standard errors by which a model must lead
_MIN_DIFFERENCE = 4.0  # under this difference in elpd, its standard error cannot be trusted (Sivula et al., 2020)


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Result):
    """Bayesian fits in order of how well they predict. `models` has a row for each, the best first.

    Examples
    --------
    >>> import itemlab
    >>> demo = itemlab.demo()
    >>> responses = itemlab.read_responses(demo.responses[:1000, :4], items=demo.items.head(3))
    >>> fit = itemlab.fit_irt(responses, model="rasch", testlet_effect="none", method="bayes", max_draws=25)
    >>> itemlab.loo(fit, fit).models.columns
    ['model', 'elpd_loo', 'se', 'p_loo', 'difference', 'difference_se', 'n_high_k', 'converged']
    """

    models: pl.DataFrame
    summary: Summary
    _origins: dict[str, Origin]

    def _report(self) -> Report:
        loss, margin = -pl.col("difference"), _CLEAR_Z * pl.col("difference_se")
        losses = self.models.select("model", loss, low=loss - margin, high=loss + margin, group=pl.lit(""))
        figure = interval_chart(losses, "Loss of elpd against the best, with two standard errors")
        models = section(
            "models",
            "Predicting a person who was left out",
            "The best model comes first. Judge a difference by its own error, which is far smaller than either "
            "total's.",
            chart("losses", figure, "Each model's loss against the best"),
            tabulate(
                self.models,
                {"model": "Model"},
                numbers(",.1f", elpd_loo="elpd", se="Error", p_loo="Effective parameters"),
                numbers(",.1f", difference="Difference", difference_se="Its error"),
                numbers(",d", n_high_k=f"Persons with k > {HIGH_PARETO_K}"),
            ),
        )
        method = (
            "Leave-one-out cross-validation over persons by Pareto-smoothed importance sampling, with ability and the "
            "testlet effects integrated out."
        )
        return build_report(
            "Comparison of models",
            self.summary,
            [models],
            next_steps=self._next_steps(),
            terms=["elpd", "item_model", "testlet_effect"],
            method={"Method": method},
        )

    def _next_steps(self) -> list[Finding]:
        findings = self.summary["findings"]
        choice = "Of the models that the data do not choose between, use the simplest."
        if all(finding.fields["clear"] for finding in findings if finding.code == "elpd_difference"):
            choice = f"Use the model that predicts best: {self.models['model'][0]}."
        steps = {
            "not_converged": "Give the fits that did not converge more draws, and compare them again.",
            "high_pareto_k": "Do not lean on a small difference, since some persons' parts of it are unreliable.",
        }
        return steps_after(findings, steps, choice)


@dataclass(frozen=True, slots=True, eq=False)
class _CrossValidated:
    """A Bayesian fit's summary and its persons' elpd. `origin` is its folder, if it was read from one."""

    summary: Mapping[str, Any]
    elpd: Floats
    origin: Origin | None = None

    @property
    def person_terms(self) -> list[str]:
        return [term for key in ("groups", "person_covariates") for term in self.summary["settings"].get(key, ())]

    @property
    def description(self) -> str:
        model = self.summary["model"]
        parts = [model["name"], model["testlet_effect"], *(f"by {term}" for term in self.person_terms)]
        if "covariates" in self.summary:
            parts.append("with covariates")
        if model["prior"] == "custom":
            parts.append("custom priors")
        return ", ".join(parts)


@implements(LooOptions)
def loo(options: LooOptions) -> Ranking:
    fits: tuple[Any, ...] = options.fits
    together = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    if len(together) < 2:
        raise InvalidOption("Give at least two Bayesian fits to compare.")
    opened = [_open(fit) for fit in (together.values() if isinstance(together, Mapping) else together)]
    models = _rank(list(map(str, together)) if isinstance(together, Mapping) else _default_names(opened), opened)
    problems = [
        Finding("not_converged", f"The fit “{name}” did not converge, so do not rely on its figures.")
        for name in models.filter(~pl.col("converged"))["model"]
    ]
    findings = [*problems, *ranking_findings(models)]
    if len({tuple(sorted(fit.person_terms)) for fit in opened}) > 1:
        sentence = "The fits differ in what they know of the persons, and that counts towards the difference."
        findings.append(Finding("unlike_person_terms", sentence))
    origins = {f"fit {k}": fit.origin for k, fit in enumerate(opened, 1) if fit.origin}
    read = Finding("read_summary", f"Compared {len(opened)} fits on {counted(len(opened[0].elpd), 'person')}.")
    summary = record("loo", origins, [read], {}, problems) | {"findings": findings}
    return Ranking(models, cast(Summary, summary), origins)


def _open(fit: Any) -> _CrossValidated:
    advice = f"Only a finished fit with {option('method', 'bayes')} can be compared."
    if not isinstance(fit, str | os.PathLike):
        if not getattr(fit, "finished", False):
            raise InvalidOption(advice)
        return _CrossValidated(fit.summary | {"loo": fit.loo_summary}, fit.loo["elpd_loo"].drop_nulls().to_numpy())
    summary_file, loo_file = Path(fit, MANIFEST), Path(fit, "loo.csv")
    try:
        summary = json.loads(summary_file.read_bytes())
        elpd = pl.read_csv(loo_file.read_bytes(), columns=["elpd_loo"], schema_overrides={"elpd_loo": pl.Float64})
        is_unchanged = digest(loo_file) == summary["files"]["loo.csv"]
    except (OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError):
        raise UnreadableFile(f"{fit} holds no cross-validation that can be read. {advice}") from None
    if not is_unchanged:
        raise DamagedFile(f"{loo_file} has changed since it was written. Run the fit again.")
    origin = Origin(Path(fit).resolve().name, summary_file)
    return _CrossValidated(summary, elpd.to_series().drop_nulls().to_numpy(), origin)


def _default_names(fits: list[_CrossValidated]) -> list[str]:
    """Name each fit by its model, and by its folder or position too where two have the same."""
    names = [fit.description for fit in fits]
    places = [fit.origin.name if fit.origin else f"fit {k}" for k, fit in enumerate(fits, 1)]
    return [f"{name} ({place})" if names.count(name) > 1 else name for name, place in zip(names, places, strict=True)]


def _rank(names: list[str], fits: list[_CrossValidated]) -> pl.DataFrame:
    """The table `models`. A difference's standard error is sqrt(N) times the SD of the persons' differences."""
    totals = [fit.summary["loo"] for fit in fits]
    for name, fit in zip(names, fits, strict=True):
        if fit.summary["loo"]["data"] != totals[0]["data"] or len(fit.elpd) != len(fits[0].elpd):
            raise InputsDisagree(
                f"{names[0]} and {name} were not fitted to the same scores of the same persons, in the same order. "
                "Fit both from one file, with the same items and the same rule for blanks."
            )
    pointwise = [fit.elpd for fit in fits]
    difference = np.array(pointwise) - max(pointwise, key=np.sum)
    return table(
        model=names,
        **{key: np.array([total[key] for total in totals]) for key in ("elpd_loo", "se", "p_loo")},
        difference=difference.sum(axis=1),
        difference_se=np.sqrt(difference.shape[1]) * difference.std(axis=1),
        n_high_k=np.array([total["n_high_k"] for total in totals]),
        converged=np.array([fit.summary["converged"] for fit in fits]),
    ).sort("difference", descending=True, maintain_order=True)


def ranking_findings(models: pl.DataFrame) -> Iterator[Finding]:
    """Each model against the best, and then the models whose importance sampling is unreliable for some persons."""
    best, *others = models.to_dicts()
    for row in others:
        gap, error = -row["difference"], row["difference_se"]
        clear = gap > max(_CLEAR_Z * error, _MIN_DIFFERENCE)
        claim = f"The data do not choose between the fits “{best['model']}” and “{row['model']}”"
        if clear:
            claim = f"The fit “{best['model']}” predicts better than “{row['model']}”"
        sentence = f"{claim}: the difference in elpd is {gap:,.1f}, with a standard error of {error:,.1f}."
        yield Finding("elpd_difference", sentence, clear=clear)
    for row in models.filter(pl.col("n_high_k") > 0).to_dicts():
        yield Finding(
            "high_pareto_k",
            f"Under {row['model']}, the estimate is unreliable for {counted(row['n_high_k'], 'person')} "
            f"(Pareto k above {HIGH_PARETO_K}).",
        )
