"""The new side of a link: a cohort's responses, fitted apart or with the anchors fixed; or a second calibration."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from itemlab.bank.bank import Bank
from itemlab.bank.cautions import data_cautions
from itemlab.bank.editing import form_name_of_file
from itemlab.bank.linking.constants import AnchorParameters
from itemlab.calibration.checks.data import DataChecks
from itemlab.calibration.model import FittedModel, fit_model
from itemlab.calibration.populations import with_form_terms
from itemlab.calibration.saved.building import items_of_responses
from itemlab.calibration.saved.document import SavedCalibration, SavedEstimate, SavedForm, SavedItem
from itemlab.core.arrays import Floats, Ints
from itemlab.core.errors import InputsDisagree
from itemlab.core.findings import Finding
from itemlab.core.progress import announce
from itemlab.irt.estimation.estimate import Estimate, estimate
from itemlab.irt.estimation.profile import profile_variances
from itemlab.irt.model.population import Population
from itemlab.irt.model.priors import PriorChoice
from itemlab.irt.model.specification import Model, Sample
from itemlab.irt.model.structure import (
    GUESSING,
    INTERCEPT,
    LOG_SD,
    MEAN,
    SLOPE,
    SPECIFIC_SLOPE,
    VARIANCE,
    ZERO_VARIANCE,
    ParameterLabel,
)
from itemlab.irt.scores.fitted_persons import pooled_moments
from itemlab.report.common_parts import model_in_words
from itemlab.responses.responses import Responses
from itemlab.tables.labels import match_spelling

_MEAN, _LOG_SD = ParameterLabel(MEAN, "cohort"), ParameterLabel(LOG_SD, "cohort")


@dataclass(frozen=True, slots=True)
class NewFormItem:
    """An item on the new form, with the scores that occurred there."""

    testlet: str | None
    operational: bool
    scores: tuple[int, ...]
    n_persons: int | None
    record: SavedItem  # which has its parts and scoring rules

    @classmethod
    def of(cls, item: SavedItem, scores: list[int]) -> "NewFormItem":
        return cls(item.testlet, item.operational, tuple(scores), item.n_persons, item)


class Cohort:
    """A new cohort's responses, under the bank's spelling of their items and testlets."""

    def __init__(self, bank: Bank, responses: Responses) -> None:
        self.bank, self.origins, self.name = bank, responses.origins, responses.origins["responses"].name
        item_map, forms = responses.item_map, responses.forms
        if not item_map.forms and not forms.column:  # forms that were found in the responses are named after the file
            stem = form_name_of_file(self.name)
            form_names = [f"{stem}, {form}" for form in forms.names] if len(forms.names) != 1 else [stem]
            forms = replace(forms, names=tuple(form_names))
        names, testlets = match_spelling(item_map.names, bank.records), match_spelling(item_map.testlets, bank.testlets)
        item_map = replace(item_map, names=tuple(names), testlets=tuple(testlets))
        self.checks = DataChecks.for_model(replace(responses, item_map=item_map, forms=forms), *_model_of(self.bank))
        self.responses = self.checks.responses
        self.subsets, self.weighting_effect = self.checks.subsets, self.responses.cells.kish_design_effect
        self.problems: list[str] = []

    @cached_property
    def items(self) -> dict[str, NewFormItem]:
        items = items_of_responses(self.responses, {})
        return {item.item: NewFormItem.of(item, item.categories) for item in items}

    @cached_property
    def _forms_population(self) -> Population | None:
        """A mean and SD for each form, if the forms' takers differ."""
        return terms.population if (terms := with_form_terms(self.checks)) else None

    @cached_property
    def unanchored(self) -> FittedModel:
        """The bank's model, fitted to these responses alone."""
        fitted = fit_model(self.checks, *_model_of(self.bank), self._forms_population)
        self.problems += fitted.problems
        return fitted

    @property
    def population(self) -> tuple[float, float]:
        return self.unanchored.ability_moments

    @property
    def n_persons(self) -> int | None:
        return self.unanchored.operational.sample.cells.n_persons

    @property
    def effective_size(self) -> float:
        """The size of a simple random sample whose mean would be as precise."""
        fit = self.unanchored.operational
        n, theta = fit.sample.cells.n_persons, fit.eap[0]
        if not (survey := fit.sample.cells.survey):
            return n
        deviation = theta - np.average(theta, weights=survey.weight)
        of_total = survey.variance_of_totals(np.arange(n), np.zeros(n, int), deviation, 1)[0]
        return float(survey.weight.sum() * (survey.weight @ deviation**2) / of_total)

    def cautions(self) -> list[Finding]:
        return self.unanchored.cautions()

    def anchor_parameters(self, anchors: list[str]) -> AnchorParameters:
        fit = self.unanchored.operational
        chosen, params = np.flatnonzero(np.isin(fit.sample.items, anchors)), fit.params.copy()
        params[fit.items.slope_index] /= fit.ability_sd
        return AnchorParameters(fit.items.take(chosen), params[fit.structure.param_indices(chosen)])

    def separate(self) -> Bank:
        """The cohort's calibration without anchors, on the cohort's scale."""
        return Bank.of(self._document(self.unanchored), self.name)

    def anchored(
        self, anchors: list[str], mean: float, sd: float
    ) -> tuple[SavedCalibration, tuple[float, float, float]]:
        """The calibration with the anchors fixed, and the cohort's mean, SD and the mean's sampling error."""
        announce("Calibrating with the anchors fixed")
        responses, item_map = self.responses, self.responses.item_map
        everything = Sample.of(responses, self._forms_population)
        stages = [np.flatnonzero(responses.varies & item_map.operational), np.flatnonzero(responses.varies)]
        fits = _fit_anchored(self.bank, everything, stages[: len(self.unanchored.stages)], anchors, mean, sd)
        fitted = FittedModel(self.checks, tuple(fits))
        self.problems += fitted.problems
        saved, first = self._document(fitted), fits[0]
        for testlet, source in zip(saved.testlets, first.identification.source, strict=True):
            variance = first.fixed.get(ParameterLabel(VARIANCE, item_map.testlets[source])) if source >= 0 else None
            if variance is not None and testlet.testlet_sd is None and self.bank.model.effect != "none":
                note = "not identified alone: shared with an anchor passage"
                testlet.testlet_sd = SavedEstimate.without_error(variance**0.5, note)
        items = {item.item: item for item in saved.items}
        for copy, twin in saved.fit.copies.items():
            if twin in anchors:  # an anchor has no estimates here, so its copy takes those in the bank
                items[copy].parameters = parameters = dict(self.bank.records[twin].parameters or {})
                if items[copy].testlet != items[twin].testlet:
                    parameters.pop("specific_slope", None)
        return saved, (*pooled_moments(first, first.params), float(first.se[first.structure.labels.index(_MEAN)]))

    def _document(self, fitted: FittedModel) -> SavedCalibration:
        announce("Profiling the testlet variances")
        parameters = fitted.parameters([profile_variances(stage, test=False) for stage in fitted.stages])
        return fitted.document(parameters, self.bank.saved.model.to_json(), self.problems)


class SecondCalibration:
    """A calibration of the new form that was made apart, under the bank's spelling of its items and testlets."""

    def __init__(self, bank: Bank, new: Bank) -> None:
        if _model_kind(bank) != _model_kind(new):
            raise InputsDisagree(
                f"{new.name} has {model_in_words(new.saved.model.to_json())}, but {bank.name} has "
                f"{model_in_words(bank.saved.model.to_json())}. Fit the bank's model, or link the responses themselves."
            )
        self._new = Bank.of(_in_bank_spelling(bank, new), new.name)
        self.name, self.population = new.name, new.standard
        self.problems, self.subsets = new.problems, self._new.subsets
        self.origins = {f"new {role}": origin for role, origin in new.origins.items()}
        self.n_persons = new.saved.fit.n_persons
        self.effective_size, self.weighting_effect = self.n_persons or np.nan, 1.0
        self.items = {
            name: NewFormItem.of(item, item.categories if item.parameters else [])
            for name, item in self._new.records.items()
        }

    def cautions(self) -> list[Finding]:
        return data_cautions(self._new)

    def anchor_parameters(self, anchors: list[str]) -> AnchorParameters:
        return AnchorParameters(*self._new.curves(anchors))

    def separate(self) -> Bank:
        return self._new


NewSide = Cohort | SecondCalibration


def _model_kind(bank: Bank) -> tuple[bool, bool, bool, bool, str]:
    """What two calibrations must share to be linked."""
    model = bank.model
    return model.probit, model.cumulative, model.common_slope, model.guessing, _model_of(bank)[0].effect


def _in_bank_spelling(bank: Bank, new: Bank) -> SavedCalibration:
    """The new calibration with the bank's spelling of their common names. If it names no form, it is given one."""
    saved = new.editable()
    item_name = dict(zip(new.records, match_spelling(new.records, bank.records), strict=True))
    testlet_name = dict(zip(new.testlets, match_spelling(new.testlets, bank.testlets), strict=True))

    def renamed(items: Iterable[str]) -> list[str]:
        return [item_name[name] for name in items]

    if saved.forms is None:
        trials = [item.item for item in saved.items if not item.operational]
        saved.forms = [SavedForm("new form", None, [item.item for item in saved.items if item.operational], trials)]
    for form in saved.forms:
        form.form = "new form" if form.form == "all items" else form.form
        form.items, form.trials = renamed(form.items), renamed(form.trials)
    for item in saved.items:
        item.item, item.testlet = item_name[item.item], item.testlet and testlet_name[item.testlet]
    for testlet in saved.testlets:
        testlet.testlet = testlet_name[testlet.testlet]
    saved.fit.subsets = [renamed(subset) for subset in saved.fit.subsets]
    saved.fit.copies = {item_name[copy]: item_name[twin] for copy, twin in saved.fit.copies.items()}
    return saved


def _model_of(bank: Bank) -> tuple[Model, PriorChoice]:
    """The bank's model and priors. Its prior on guessing, if it learned one, is now taken as given."""
    stated, model = bank.saved.model, bank.model.as_fitted
    if not model.guessing and any(entry.guessing for entry in bank.entries.values()):
        model = replace(model, adds_guessing=True)
    prior = stated.guessing_prior if model.guessing else None
    guessing = f"{prior.family}:{prior.parameters[0]},{prior.parameters[1]}" if prior else None
    without_priors = stated.method == "ml" and stated.prior == "none"
    return model, PriorChoice.parse("none" if without_priors else "weak", guessing, model)


@dataclass(frozen=True, eq=False)
class _AnchoredSample(Sample):
    """An anchor keeps its testlet's effect, which is known, even if the rest of the testlet is not on the form."""

    known: frozenset[int] = frozenset()

    @cached_property
    def testlet(self) -> Ints:
        sizes = np.bincount(self.declared + 1)
        return np.where((sizes[self.declared + 1] > 1) | np.isin(self.declared, list(self.known)), self.declared, -1)


def _anchor_values(bank: Bank, anchors: Collection[str]) -> dict[ParameterLabel, float]:
    """The anchors' parameters, under every label by which a model may ask for them."""
    held: dict[ParameterLabel, float] = {ParameterLabel(SLOPE, ""): 1.0}
    loadings: dict[str, list[float]] = {}
    for name in anchors:
        entry = bank.entries[name]
        held |= {ParameterLabel(SLOPE, name): entry.slope, ParameterLabel(SPECIFIC_SLOPE, name): entry.specific}
        for score, intercept in zip(entry.scores[1:], entry.intercepts, strict=True):
            held[ParameterLabel(INTERCEPT, name, score)] = intercept
        held[ParameterLabel(GUESSING, name)] = entry.guessing_logit
        if entry.testlet:
            loading = entry.specific / entry.slope if bank.model.effect == "scaled" else entry.specific
            loadings.setdefault(entry.testlet, []).append(loading)
    for testlet, sds in loadings.items():
        held[ParameterLabel(VARIANCE, testlet)] = max(abs(sds[0] * sds[-1]), ZERO_VARIANCE)
    return held


def _fit_anchored(
    bank: Bank, everything: Sample, stages: Sequence[Ints], anchors: Collection[str], mean: float, sd: float
) -> list[Estimate]:
    """A fit for each of the growing sets of items in `stages`, with the estimates of the one before held fixed."""
    (model, choice), fixed, fits = _model_of(bank), _anchor_values(bank, anchors), []
    with_effect = np.isin(everything.items, [name for name in anchors if bank.entries[name].specific])
    known = frozenset(everything.declared[with_effect].tolist())
    everything = replace(everything, population=_with_free_cohort(everything))
    for items in stages:
        selected = everything.select(items)
        sample = _AnchoredSample(**{part.name: getattr(selected, part.name) for part in fields(selected)}, known=known)
        fit = estimate(sample, model, choice, fixed=fixed, start={_MEAN: mean, _LOG_SD: math.log(sd)})
        labels = [ParameterLabel(SPECIFIC_SLOPE, name) for name in sample.items]
        loadings = dict(zip(labels, fit.params[fit.items.specific_slope_index].tolist(), strict=True))
        fits.append(fit)
        fixed = loadings | fixed | fit.values
    return fits


def _with_free_cohort(sample: Sample) -> Population:
    """The sample's population with a free origin and unit. The term `cohort` is the mean of all who answered."""
    cohort: dict[str, Floats] = {"cohort": np.ones(len(sample.persons))}
    mean, log_sd = sample.population.by_term() if sample.population else ({}, {})
    weight = sample.cells.weight * (sample.cells.rows.sizes > 0)
    centred: dict[str, Floats] = {term: values - np.average(values, weights=weight) for term, values in mean.items()}
    return Population.of(cohort | centred, cohort | log_sd)
