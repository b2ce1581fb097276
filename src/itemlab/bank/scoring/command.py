"""`score`."""

from typing import Any

from itemlab.bank.administration import Administration
from itemlab.bank.bank import Bank
from itemlab.bank.cautions import require_same_reading
from itemlab.bank.crediting import with_map_rules
from itemlab.bank.importing.command import read_calibration
from itemlab.bank.scoring.categories import Categories
from itemlab.bank.scoring.groups import ScoredGroups
from itemlab.bank.scoring.lowest_scores import bank_for_file, bank_for_responses
from itemlab.bank.scoring.options import ScoreOptions
from itemlab.bank.scoring.persons import POSTERIOR, PersonScorer
from itemlab.bank.scoring.result import Scores
from itemlab.bank.scoring.run import ResponseFile, score_file, score_responses
from itemlab.bank.scoring.scored_test import ScoredTest
from itemlab.bank.scoring.subscores import SUBSCORES, Bands, CategoryScorer
from itemlab.core.commands import implements
from itemlab.core.errors import InputsDisagree, InvalidOption, listing
from itemlab.core.options import Source
from itemlab.core.pool import workers
from itemlab.core.spelling import option
from itemlab.responses.item_map_reading import read_item_map
from itemlab.responses.key_file import map_with_key_file
from itemlab.responses.layouts.table import FileLayout
from itemlab.responses.options import JoiningOptions, given_values
from itemlab.responses.read import read_responses
from itemlab.responses.responses import Responses
from itemlab.responses.scoring.blanks_and_codes import BlankRules
from itemlab.responses.testlet_patterns import testlets_from_names
from itemlab.responses.winsteps.control import is_control_file
from itemlab.tables.labels import normalize_label


@implements(ScoreOptions)
def score(options: ScoreOptions) -> Scores:
    bank = read_calibration(options.calibration)
    method = _method(bank, options.method)
    population = _population(bank, method, options.prior_mean, options.prior_sd)
    if options.testlet_pattern is not None:
        _require_its_testlets(bank, options.testlet_pattern)
    responses, rules = _responses_and_rules(bank, options)
    kept = [*options.keep, *(column for columns in options.nestings for column in columns)]
    key_origins = {}
    with workers(options.jobs):
        if isinstance(responses, Responses):
            bank, assumptions = bank_for_responses(bank, responses)
            bank, credits = with_map_rules(bank, responses.item_map, responses.scoring_rules)
            administration = Administration.of(bank, responses.item_map, read_with=responses.scoring_rules)
            administration = administration.on_forms(options.forms)
            scorer = _scorer(ScoredTest(administration, *population), method, options)
            run = score_responses(responses, scorer, kept)
        else:
            ignore_testlets = options.testlet_pattern is not None
            item_map = None if options.items is None else read_item_map(options.items, ignore_testlets=ignore_testlets)
            if options.keys is not None:
                item_map, key_origins["keys"] = map_with_key_file(options.keys, item_map, responses, options)
            layout = FileLayout(options, item_map)
            file = ResponseFile(responses, layout, rules, options.persons, kept, options.persons_by_row)
            bank, assumptions = bank_for_file(bank, file)
            bank, credits = with_map_rules(bank, item_map)
            administration = Administration.of(bank, item_map).on_forms(options.forms)
            scorer = _scorer(ScoredTest(administration, *population), method, options)
            run = score_file(file, scorer, blank_wrong_requested=options.blank == "wrong")
    run.origins.update(bank.origins, **key_origins)
    run.notes.extend([*assumptions, *credits])
    prior = {"prior_mean": population[0], "prior_sd": population[1]} if method in ("eap", "map") else {}
    settings = {"method": method, **prior, **rules.settings, "seed": options.seed}
    if isinstance(scorer, CategoryScorer):
        settings |= {"subscore_cut": scorer.bands.cut, "band_width": scorer.bands.width}
    settings |= {name: list(columns) for name in ("forms", "keep", "by") if (columns := getattr(options, name))}
    groups = ScoredGroups.of(
        run.scores.drop_nulls("scale_score" if bank.scaling else "theta"), options.nestings, run.years
    )
    return Scores(run.scores.drop(*POSTERIOR, SUBSCORES, strict=False), run, bank, scorer, settings, groups)


def _scorer(test: ScoredTest, method: str, options: ScoreOptions) -> PersonScorer:
    if categories := Categories.of(test, has_prior=method in ("eap", "map")):
        bands = Bands.of(test.bank.scaling, options.subscore_cut, options.band_width)
        return CategoryScorer(categories, method, bands, fit=options.person_fit)
    if options.subscore_cut is not None:
        raise InvalidOption(
            f"No item that counts has a reporting category, so there are no subscores for {option('subscore_cut')}. "
            f"Give an item map with the column reporting_category, with {option('items')}."
        )
    return PersonScorer(test, method, fit=options.person_fit)


def _responses_and_rules(bank: Bank, options: ScoreOptions) -> tuple[Responses | Source, BlankRules]:
    """The responses, with the rules for their blanks and codes. Only a Winsteps control file is read at once."""
    responses, stated = options.responses, BlankRules.of(vars(options))
    reading: dict[str, Any] = {name: getattr(options, name) for name in ("items", "persons", "data")}
    reading |= options.layout() | given_values(options, JoiningOptions.settings)
    if isinstance(responses, Responses):
        if any(value is not None for value in reading.values()) or any(stated.settings.values()):
            raise InvalidOption(
                "These responses are already read. Give items, persons, data, the file's layout and the rules for "
                "blanks and codes to read_responses."
            )
        require_same_reading(bank, responses)
        return responses, responses.rules
    rules = stated.over(bank.saved.scoring.rules)
    if is_control_file(responses):
        responses = read_responses(responses, **reading, **rules.settings)
        return responses, responses.rules
    if options.data is not None:
        raise InvalidOption(f"These responses are not a Winsteps control file, so they take no {option('data')}.")
    return responses, rules


def _require_its_testlets(bank: Bank, pattern: str) -> None:
    def first_items(testlets: list[str | None]) -> list[int]:
        """For each item, the first item of its testlet. Equal groupings give equal lists, whatever their names."""
        first: dict[str, int] = {}
        return [first.setdefault(normalize_label(label), k) if label else k for k, label in enumerate(testlets)]

    names = [row.item for _, row in bank.rows.values()]
    stored = first_items([item.testlet for item, _ in bank.rows.values()])
    stated = first_items(testlets_from_names(pattern, names))
    if differing := [name for name, one, other in zip(names, stored, stated, strict=True) if one != other]:
        raise InputsDisagree(
            f"The testlet pattern groups {listing(differing)} otherwise than {bank.name}, whose testlets scores must "
            "use. Leave out the pattern, or calibrate with it."
        )


def _method(bank: Bank, method: str | None) -> str:
    usual = bank.scaling.method if bank.scaling else "raw" if bank.saved.model.method == "jml" else "eap"
    method = method or usual
    if method != "eap":
        bank.require_one_ability(f"the method {method}")
    if bank.scaling and method != usual:
        raise InvalidOption(
            f"The scale in {bank.name} is defined on the method {usual}, so {method} would change scores and levels. "
            "Leave the method out, or use the calibration that the scale was added to."
        )
    return method


def _population(bank: Bank, method: str, mean: float | None, sd: float | None) -> tuple[float, float]:
    if method not in ("eap", "map"):
        if mean is not None or sd is not None:
            raise InvalidOption(f"The method {method} has no prior. Leave out its mean and SD, or choose eap or map.")
        return bank.standard
    if bank.population is None and (mean is None or sd is None):
        raise InvalidOption(
            f"{bank.name} does not say how ability is distributed. Give {option('prior_mean')} and "
            f"{option('prior_sd')}, or choose the method raw, wle or ml."
        )
    known = bank.standard
    mean, sd = known[0] if mean is None else mean, known[1] if sd is None else sd
    if not (abs(mean) <= 20 and 0 < sd <= 10):
        raise InvalidOption(
            f"The prior needs a mean within 20 of 0 and an SD above 0 and up to 10, in logits; got {mean:g} and {sd:g}."
        )
    return mean, sd
