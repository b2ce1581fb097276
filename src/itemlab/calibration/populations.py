"""Groups, covariates and forms that move the ability distribution: a latent regression of its mean and log SD."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from itemlab.calibration.checks.assignment import forms_still_differ
from itemlab.calibration.checks.data import DataChecks
from itemlab.calibration.saved.document import SavedGroup
from itemlab.core.arrays import Floats, Ints
from itemlab.core.errors import BeyondLimit, InvalidOption, TooLittleData, UnknownName, counted, listing
from itemlab.core.findings import Finding
from itemlab.core.pool import workers
from itemlab.irt.estimation.estimate import Estimate
from itemlab.irt.model.population import Population
from itemlab.irt.scores.fitted_persons import pooled_moments
from itemlab.irt.terms import Term, terms_of
from itemlab.report.small_groups import MIN_PERSONS, fewest_persons, hide_in_rows
from itemlab.responses.persons import ids_across_years
from itemlab.responses.responses import Responses
from itemlab.tables.columns import label_column, typed_column
from itemlab.tables.labels import normalize_label

Groups = Mapping[str, str | None] | Sequence[str]
_MAX_TERMS = 200
_POOLED_GROUP = "(other or blank)"
_FORM_COLUMN = "form"


@dataclass(frozen=True, slots=True, eq=False)
class AbilityTerms:
    """The terms of the regression of mean ability. A group's categories are also terms of the log SD."""

    terms: tuple[Term, ...]
    population: Population
    notes: list[Finding]

    @property
    def per_unit(self) -> Floats:
        """The factors that turn the effects of standardised terms into effects per unit of their columns."""
        return np.array([1 / term.scale for term in self.terms])

    def effects_table(self, effects: pl.DataFrame) -> pl.DataFrame:
        """The table `ability_effects`: these estimates, with each term's reference category."""
        reference = pl.col("unit").replace_strict({t.name: t.reference for t in self.terms}, return_dtype=pl.String)
        return effects.with_columns(reference=reference).rename({"unit": "term"}).drop("note")


def group_references(groups: Groups) -> dict[str, str | None]:
    """Each grouping column's reference category, from a mapping or from texts such as COLUMN or COLUMN=REFERENCE."""
    if isinstance(groups, Mapping):
        return {name: None if value is None else str(value) for name, value in groups.items()}
    parts = (text.partition("=") for text in ([groups] if isinstance(groups, str) else groups))
    return {name.strip(): value.strip() or None for name, _, value in parts}


class _DistinctPersons:
    """Counts the persons who answered anything. One who has a row for each of several years counts once."""

    def __init__(self, responses: Responses) -> None:
        self.answered = pl.Series(responses.cells.rows.sizes > 0)
        self._ids = ids_across_years(responses.persons)

    def count(self, where: pl.Series) -> int:
        return self._ids.filter(where & self.answered).n_unique()

    def by_value(self, column: pl.Series) -> dict[Any, int]:
        values = pl.DataFrame({"value": column, "person": self._ids}).filter(self.answered).unique()
        return dict(values.drop_nulls().group_by("value").len().iter_rows())


def ability_terms(responses: Responses, groups: Groups, covariates: Sequence[str]) -> AbilityTerms | None:
    """The terms that these columns about the persons make, or None if no column is named.

    Small categories and blanks are pooled. If the pool is small too, its persons count as the reference category, or
    as having the mean of a number.
    """
    requested = group_references(groups)
    names = [*requested, *covariates]
    if not names:
        return None
    persons, columns = _DistinctPersons(responses), dict[str, pl.Series]()
    references, group_columns, notes = {}, set(), []
    for name in names:
        source, k = responses.person_column(name)
        if (header := source.header[k]) in columns:
            raise InvalidOption(f"{header} is given twice as a group or covariate. Give it once.")
        column = label_column(source, k) if name in requested else typed_column(source, k)
        if column.dtype == pl.String:
            sizes = {label: n for label, n in sorted(persons.by_value(column).items()) if n >= MIN_PERSONS}
            if (reference := _reference(header, sizes, requested.get(name))) is not None:
                references[header] = reference
            is_rare = ~column.is_in(list(sizes)).fill_null(False)
            n_rare = persons.count(is_rare)
            column = column.set(is_rare, _POOLED_GROUP if n_rare >= MIN_PERSONS else None)
            if n_rare:
                who = f"Those whose {header} is blank or shared by fewer than {MIN_PERSONS}"
                fate = f"are the group {_POOLED_GROUP}" if n_rare >= MIN_PERSONS else "count as the reference"
                notes.append(Finding("small_groups_pooled", f"{who} ({counted(n_rare, 'person')}) {fate}."))
        # The effect of a number on which only a few persons differ from the rest would reveal their ability.
        counts = persons.by_value(column).values()
        if sum(counts) - max(counts, default=0) < MIN_PERSONS:
            raise TooLittleData(f"{header} does not tell {MIN_PERSONS} or more persons from the others. Leave it out.")
        columns[header] = column
        if name in requested:
            group_columns.add(header)
    frame = pl.DataFrame(columns)
    terms = tuple(
        term
        for term in terms_of(frame.filter(persons.answered), references)
        if term.kind != "blank" or persons.count(frame[term.column].is_null()) >= MIN_PERSONS
    )
    if len(terms) > _MAX_TERMS:
        raise BeyondLimit(
            f"The groups and covariates make {len(terms):,} terms, and the limit is {_MAX_TERMS}. Merge some groups."
        )
    mean = {term.name: term.values(frame) for term in terms}
    log_sd = {term.name: mean[term.name] for term in terms if term.column in group_columns}
    return AbilityTerms(terms, Population.of(mean, log_sd), notes)


def _reference(column: str, sizes: Mapping[str, int], requested: str | None) -> str | None:
    """The reference category: the one requested, in any letter case, or else the largest."""
    if requested is None:
        return max(sizes, key=sizes.__getitem__, default=None)
    for label in sizes:
        if normalize_label(label) == normalize_label(requested):
            return label
    raise UnknownName(
        f"{column} has no group {requested} of {MIN_PERSONS} or more persons. "
        f"Choose the reference from {listing(sizes, 12) or 'another column'}."
    )


def with_form_terms(checks: DataChecks, given: AbilityTerms | None = None) -> AbilityTerms | None:
    """Add the forms as groups if their takers differ in ability, unless the `given` terms explain the difference."""
    if not (reference := checks.assignment.reference):
        return given
    sample = checks.sample
    terms = tuple(Term(_FORM_COLUMN, "category", form.name, origin.name) for form, origin in reference.items())
    indicators: dict[str, Floats] = {term.name: np.zeros(checks.responses.n_persons) for term in terms}
    for term, form in zip(terms, reference, strict=True):
        indicators[term.name][sample.persons[form.persons]] = 1.0
    if given is None:
        return AbilityTerms(terms, Population.of(indicators, indicators), [])
    mean, log_sd = given.population.by_term()
    if mean.keys() & indicators.keys():
        return given
    with_forms = Population.of(mean | indicators, log_sd | indicators)
    with workers(1):
        if not forms_still_differ(sample, given.population.take(sample.persons), with_forms.take(sample.persons)):
            return given
    return AbilityTerms(given.terms + terms, with_forms, given.notes)


def form_populations(checks: DataChecks, fit: Estimate) -> list[dict[str, object]] | None:
    """Each form's mean and SD on the reported scale, if the fit gave the forms separate distributions."""
    reference, population = checks.assignment.reference, fit.sample.population
    if not (reference and population):
        return None
    parts = population.split(fit.coefficients)
    mean = dict(zip(population.mean_terms, parts.mean.tolist(), strict=True))
    log_sd = dict(zip(population.sd_terms, parts.log_sd.tolist(), strict=True))
    if any(f"{_FORM_COLUMN}={form.name}" not in log_sd for form in reference):
        return None
    return [
        {
            "form": form.name,
            "n_persons": len(form.persons),
            "mean": fit.ability_sd * mean.get(f"{_FORM_COLUMN}={form.name}", 0.0),
            "sd": fit.ability_sd * np.exp(log_sd.get(f"{_FORM_COLUMN}={form.name}", 0.0)),
            "reference": form not in reference,
        }
        for form in [*dict.fromkeys(reference.values()), *reference]
    ]


def saved_groups(terms: AbilityTerms, fit: Estimate, summary: Mapping[str, Any]) -> Iterator[SavedGroup]:
    """Each group's size, and its persons' mean and SD on the reported scale.

    All three are withheld for a small group, and for any other from which the small one's could be worked out.
    """
    grouping = [term for term in terms.terms if term.name in terms.population.sd_terms]
    for column in dict.fromkeys(term.column for term in grouping):
        of_column = [term for term in grouping if term.column == column]
        groups = [(name, persons) for name, persons in _group_members(of_column, fit) if len(persons)]
        is_withheld = hide_in_rows(fewest_persons([len(persons) for _, persons in groups], summary))
        for (name, persons), hidden in zip(groups, is_withheld, strict=True):
            if hidden:
                yield SavedGroup(column, name, None, None, None)
            else:
                mean, sd = pooled_moments(fit, fit.params, persons)
                yield SavedGroup(column, name, len(persons), fit.ability_sd * mean, fit.ability_sd * sd)


def _group_members(terms: list[Term], fit: Estimate) -> Iterator[tuple[str, Ints]]:
    """The name and the persons of each of one column's groups, the reference first."""
    population = fit.sample.population
    assert population
    of_kind = population.design[:, [population.mean_terms.index(term.name) for term in terms]] != 0
    references = list(dict.fromkeys(term.reference for term in terms if term.reference))
    yield listing(references, len(references)), np.flatnonzero(~of_kind.any(axis=1)[population.kind])
    for term, is_member in zip(terms, of_kind.T, strict=True):
        yield term.category or "(blank)", np.flatnonzero(is_member[population.kind])
