"""`assemble`, and its result: the forms against their targets and their blueprint."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, cast

import numpy as np
import polars as pl

from itemlab.bank.bank import Bank, BankSummary, describe_bank
from itemlab.bank.cautions import data_cautions
from itemlab.bank.importing.command import read_calibration
from itemlab.calibration.left_out import left_out_table
from itemlab.core.arrays import Floats, Ints
from itemlab.core.commands import implements
from itemlab.core.errors import BeyondLimit, InvalidOption, counted
from itemlab.core.findings import Finding
from itemlab.core.pool import workers
from itemlab.core.progress import announce
from itemlab.core.spelling import for_shell, option
from itemlab.core.tables import labels, table, to_jsonable
from itemlab.planning.assemble.attributes import Attributes, read_item_sheet, read_passage_sheet, roles_of, usable_items
from itemlab.planning.assemble.blueprint import BlueprintRule, InformationTarget, read_blueprint
from itemlab.planning.assemble.candidates import Information, list_candidates
from itemlab.planning.assemble.limits import KEYS, Limit, limits_of, size_ranges
from itemlab.planning.assemble.programme import MaximinProgramme, first_forms, implied_limit
from itemlab.planning.assemble.report import assembly_findings, assembly_report
from itemlab.planning.assemble.search import Search
from itemlab.planning.options import AssembleOptions
from itemlab.planning.pool import Pool
from itemlab.planning.testlet_sds import TestletSds, read_predictions, with_testlet_sds
from itemlab.report.document import Report
from itemlab.report.provenance import record
from itemlab.report.result import Result
from itemlab.responses.scoring.marks import whole_if_possible
from itemlab.tables.files import Origin
from itemlab.tables.labels import normalize_label

MAX_TARGETS = 15
CLOSE_ENOUGH = 0.01  # the share by which a target that has an upper limit may be missed
_FURTHEST = 6  # a target lies within this many SDs of the mean ability


class AssemblySummary(BankSummary):
    """`objective` is the value that the search reached, `bound` the best possible, and `gap` the share between them."""

    n_forms: int
    targets_met: bool | None
    objective: float
    bound: float
    gap: float
    status: Literal["optimal", "within_gap", "time_limit"]
    time_limit: float
    field_test_items: list[str]
    most_shared_items: int


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Assembly(Result):
    """Forms that meet a blueprint. The tables are named like the files that `write` makes.

    Examples
    --------
    >>> import itemlab
    >>> bank = itemlab.simulate([{"passages": 4, "items": 3, "variance": 0.3}], n_persons=400)
    >>> forms = itemlab.assemble(itemlab.fit_irt(bank.responses, items=bank.items, model="rasch"), length=6, cut=0)
    >>> forms.checks["met"].all()
    True
    """

    form_items: pl.DataFrame
    form_passages: pl.DataFrame
    targets: pl.DataFrame
    checks: pl.DataFrame
    curves: pl.DataFrame
    left_out: pl.DataFrame
    summary: AssemblySummary
    _origins: Mapping[str, Origin]

    def _report(self) -> Report:
        return assembly_report(self.tables(), self.summary)


@implements(AssembleOptions)
def assemble(options: AssembleOptions) -> Assembly:
    announce("Reading")
    bank = read_calibration(options.calibration).require_one_ability("assemble")
    blueprint = None if options.blueprint is None else read_blueprint(options.blueprint)
    by_item = None if options.items is None else read_item_sheet(options.items)
    by_passage = None if options.passages is None else read_passage_sheet(options.passages)
    predicted = None if options.predictions is None else read_predictions(options.predictions)
    inputs = {
        "blueprint": blueprint,
        "items": by_item and by_item.table,
        "passages": by_passage and by_passage.table,
        "predictions": predicted,
    }
    origins = dict(bank.origins) | {role: given.origin for role, given in inputs.items() if given}
    rules = _rules(blueprint.rules if blueprint else (), options.length)
    cuts = list(map(float, options.cut))
    aims, reported = _targets(bank, blueprint.targets if blueprint else (), cuts)

    sheets = [sheet for sheet in (by_item, by_passage) if sheet]
    roles = roles_of(bank.records, sheets)
    pool = usable_items(bank, roles, by_item, operational_only=options.operational_only)
    sds = with_testlet_sds(pool, predicted, options.testlet_sd, needed=not options.ignore_dependence)
    limits = limits_of(rules, pool, Attributes(pool, roles, sheets), options.forms)
    default_gap = 0.01 if options.forms > 1 or any(aim.high for aim in aims) else 0.0
    gap = default_gap if options.gap is None else options.gap
    with workers(options.jobs):
        planned = pool.without_dependence() if options.ignore_dependence else sds.pool
        chosen, solver = _solve(planned, limits, aims, gap, options)
        at_targets, curves = precision_tables(sds, chosen, reported)
        form_passages = passage_table(sds, chosen, np.array([aim.theta for aim in aims]))
    not_in_bank = dict.fromkeys(
        by_item.unknown([*bank.records, *bank.rows]) if by_item else (), f"it is not in {bank.name}"
    )
    found = {
        "form_items": item_table(pool, chosen),
        "form_passages": form_passages,
        "targets": at_targets,
        "checks": check_table(pool, chosen, limits),
        "curves": curves,
        "left_out": left_out_table(pool.left_out | not_in_bank, {}).select("item", "reason", "kind", "count"),
    }

    unrecorded = {"calibration", *inputs, "jobs"}
    settings = {one.name: getattr(options, one.name) for one in options.settings if one.name not in unrecorded}
    settings |= {"cut": cuts, "gap": gap}
    size = f"Chosen from {counted(len(pool.names), 'item')} and {counted(len(pool.passages), 'passage')}."
    used = dict.fromkeys(bank.rows[normalize_label(row)][0].item for row in found["form_items"]["item"])
    summary = record("assemble", origins, [Finding("read_summary", size)], settings, _problems(bank, found["checks"]))
    summary |= describe_bank(bank) | solver
    summary |= {
        "n_forms": options.forms,
        "targets_met": at_targets["met"].all() if at_targets["met"].count() else None,
        "field_test_items": [name for name in used if roles[name] == "field_test"],
        "most_shared_items": max((len(np.intersect1d(*pair)) for pair in combinations(chosen.values(), 2)), default=0),
        "predictions_model": predicted and predicted.model,
    }
    summary = to_jsonable(summary)
    summary["findings"] = [*assembly_findings(found, summary), *data_cautions(bank, used)]
    return Assembly(**found, summary=cast(AssemblySummary, summary), _origins=origins)


def _rules(stated: Sequence[BlueprintRule], length: int | None) -> list[BlueprintRule]:
    """The blueprint's rules and the length. One of them must keep a form from growing without end."""
    rules = list(stated)
    if length:
        rules.append(BlueprintRule(for_shell(option("length")), "items", (), length, length))
    capped = [rule.counts for rule in rules if rule.high < np.inf]
    if all(counts.startswith(("shared", "uses", "items_", "enemies")) for counts in capped):
        raise InvalidOption(
            f"Nothing limits the length of a form. Give {option('length')}, or a blueprint with a max for items."
        )
    return rules


def _problems(bank: Bank, checks: pl.DataFrame) -> list[Finding]:
    return [Finding("not_converged", f"{problem} Do not rely on these forms.") for problem in bank.problems] + [
        Finding("rule_broken", f"Form {form} breaks the rule: {rule}.", reveals_key=about == KEYS, form=form)
        for form, rule, about in checks.filter(~pl.col("met")).select("form", "rule", "about").rows()
    ]


def _targets(
    bank: Bank, stated: Sequence[InformationTarget], cuts: list[float]
) -> tuple[list[InformationTarget], list[InformationTarget]]:
    """What the search aims at, and what is reported."""
    if not cuts and (scaling := bank.scaling):
        cuts = scaling.cut_abilities.tolist()
    reported = {theta: InformationTarget(theta) for theta in cuts} | {target.theta: target for target in stated}
    if not reported:
        raise InvalidOption(
            f"Say where the forms should be precise: give {option('cut')} with an ability, or put a rule for the "
            "information or the error in the blueprint."
        )
    if len(reported) > MAX_TARGETS:
        raise BeyondLimit(
            f"There are {len(reported)} targets, and the limit is {MAX_TARGETS}. A few fix the whole curve."
        )
    mean, sd = bank.population or (0.0, 2.0)
    for theta in reported:
        if not abs(theta - mean) <= _FURTHEST * sd:
            raise InvalidOption(
                f"A cut or target at {theta:g} is far outside the abilities of {bank.name}. Give it as an ability "
                "(theta), not as a raw or scale score."
            )
    return list(stated or reported.values()), [reported[theta] for theta in sorted(reported)]


def _solve(
    pool: Pool, limits: list[Limit], aims: list[InformationTarget], gap: float, options: AssembleOptions
) -> tuple[dict[str, Ints], dict[str, Any]]:
    """Each form's items, and how the search ended."""
    announce("Checking that the blueprint can be met")
    deadline = time.monotonic() + options.time_limit
    first = first_forms(pool, limits, options.forms, options.time_limit)
    announce("Working out the information of each set of items")
    low, high = np.array([(aim.low or 1.0, aim.high or np.inf) for aim in aims]).T
    information = Information(pool, np.array([aim.theta for aim in aims]))
    candidates = list_candidates(information, size_ranges(limits, pool), first, low, options.seed).within(limits)
    announce("Searching")
    limits = [*limits, *implied_limit(pool, limits, deadline)]
    slack = CLOSE_ENOUGH if all(aim.high for aim in aims) else 0
    needed = None if aims[0].low is None else 1 - slack
    search = Search(MaximinProgramme(candidates, limits, options.forms, low, high), gap, needed, deadline, options.seed)
    search.run()
    forms = sorted((candidates.items(form, len(pool.names)) for form in search.solution), key=np.ndarray.tolist)
    return {chr(ord("A") + f): form for f, form in enumerate(forms)}, {
        "objective": search.value,
        "bound": max(search.bound, search.value),
        "gap": search.gap,
        "status": "time_limit" if search.timed_out else "optimal" if search.gap <= 1e-6 else "within_gap",
        "time_limit": options.time_limit,
        "n_candidates": len(candidates.unit),
        "shortlisted": [pool.passages[unit] for unit in candidates.shortlisted],
    }


def _exact_information(pool: Pool, theta: Floats, forms: Sequence[Ints]) -> Floats:
    return np.concatenate(list(map(Information(pool, theta).of_form, forms)))


def precision_tables(
    testlet_sds: TestletSds, forms: dict[str, Ints], targets: Sequence[InformationTarget]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each form's information and errors at the targets, and along the scale."""
    whole_pool, names, used = testlet_sds.pool, list(forms), np.unique(np.concatenate(list(forms.values())))
    # A pool of just these forms' items is quicker to draw curves from.
    pool = Pool(whole_pool.bank, [whole_pool.entries[k] for k in np.unique(whole_pool.entry[used])], {})
    on_forms = [np.searchsorted(used, items) for items in forms.values()]
    theta, (mean, sd) = np.array([target.theta for target in targets]), pool.bank.standard
    along = np.union1d((mean + sd * np.linspace(-3, 3, 61)).round(6), theta)
    curves, at = Information(pool, along), np.searchsorted(along, theta)
    raw_score, raw, raw_independent = curves.of_raw_scores(on_forms)
    actual, independent = curves.curves(on_forms), Information(pool.without_dependence(), along).curves(on_forms)
    exact = _exact_information(testlet_sds.pool, theta, list(forms.values()))
    certain = testlet_sds.at_upper_limit.entries == testlet_sds.pool.entries  # no SD is a prediction
    worst = exact if certain else _exact_information(testlet_sds.at_upper_limit, theta, list(forms.values()))
    actual[:, at] = exact.reshape(len(on_forms), -1)
    low, high = np.array([(target.low, target.high) for target in targets] * len(forms), float).T
    slack = CLOSE_ENOUGH * np.isfinite(high) + 1e-9
    met = pl.Series((exact >= low * (1 - slack)) & ~(exact > high * (1 + slack))).set(pl.Series(np.isnan(low)), None)
    at_targets = table(
        form=np.repeat(names, len(theta)).tolist(),
        theta=np.tile(theta, len(on_forms)),
        target_low=low,
        target_high=high,
        met=met,
        information=exact,
        information_independent=independent[:, at].ravel(),
        se=exact**-0.5,
        se_independent=independent[:, at].ravel() ** -0.5,
        se_high=worst**-0.5,
        raw_score=raw_score[:, at].ravel(),
        se_raw=np.maximum(raw[:, at].ravel(), 1e-12) ** -0.5,
        se_raw_independent=np.maximum(raw_independent[:, at].ravel(), 1e-12) ** -0.5,
    )
    return at_targets, table(
        form=np.repeat(names, len(along)).tolist(),
        theta=np.tile(along, len(on_forms)),
        information=actual.ravel(),
        information_independent=independent.ravel(),
        se=actual.ravel() ** -0.5,
        raw_score=raw_score.ravel(),
    )


def item_table(pool: Pool, forms: dict[str, Ints]) -> pl.DataFrame:
    """An item map of the forms. Passages keep their items together, in the bank's order."""
    first_of_unit = np.array([members[0] for members in pool.members])[pool.unit]
    chosen = np.concatenate([items[np.argsort(first_of_unit[items], kind="stable")] for items in forms.values()])
    records = [pool.bank.records[pool.names[i]] for i in chosen]
    # An item of several parts has a row for each, which repeats the item's slope and difficulty.
    place, items, rows = zip(*((k, item, row) for k, item in enumerate(records) for row in item.rows), strict=True)
    form_of_item = [form for form, on_form in forms.items() for _ in on_form]
    item_map = table(
        item=[row.item for row in rows],
        testlet=[item.testlet for item in items],
        form=[form_of_item[k] for k in place],
        position=np.zeros(len(rows), np.int64),
        key=["|".join(row.placements[-1].key or ()) or None for row in rows],
        max_score=whole_if_possible(
            np.array([item.marks(row.max_score) for item, row in zip(items, rows, strict=True)])
        ),
        role=["operational"] * len(rows),
    ).with_columns(position=pl.int_range(1, pl.len() + 1).over("form"))
    weight = np.array([item.weight_of_marks if item.operational else 1.0 for item in items])
    rules = table(
        part_of=[item.item if item.parts else None for item in items],
        needs=[row.needs for row in rows],
        scores=[row.scores for row in rows],
        weight=np.where(weight == 1, np.nan, weight),
        mark_unit=np.array([item.mark_unit if item.rounds_marks else np.nan for item in items]),
        reporting_category=[item.reporting_category for item in items],
    )
    parameters = pool.describe().select("slope", "difficulty")[chosen[list(place)]]
    return item_map.hstack([column for column in rules if column.count()]).hstack(parameters)


def passage_table(testlet_sds: TestletSds, forms: dict[str, Ints], theta: Floats) -> pl.DataFrame:
    """Each passage on each form. Its information is the mean over the targets."""
    pool = testlet_sds.pool
    parts = [
        (form, unit, items[pool.unit[items] == unit])
        for form, items in forms.items()
        for unit in np.unique(pool.unit[items]).tolist()
        if unit < len(pool.passages)
    ]
    actual, independent = (
        np.array([information.of_set(items).mean() for _, _, items in parts])
        for information in (Information(pool, theta), Information(pool.without_dependence(), theta))
    )
    units = np.array([unit for _, unit, _ in parts], int)
    return table(
        form=[form for form, _, _ in parts],
        testlet=labels(pool.passages, units),
        n_items=np.array([len(items) for _, _, items in parts], int),
        n_available=np.bincount(pool.unit)[units],
        **testlet_sds.columns([pool.passages[unit] for unit in units]),
        information=actual,
        information_loss=np.maximum(1 - actual / np.maximum(independent, 1e-300), 0),
    )


def check_table(pool: Pool, forms: dict[str, Ints], limits: Sequence[Limit]) -> pl.DataFrame:
    """Each limit on each form, counted afresh from the chosen items."""
    choices, rows = np.zeros((len(forms), pool.n_members)), []
    for choice, items in zip(choices, forms.values(), strict=True):
        choice[items] = choice[len(pool.names) + pool.unit[items]] = 1
    for f, form in enumerate(forms):
        for limit in limits:
            observed, tolerance = limit.observed(pool, choices, f), 1e-6 * max(np.abs(limit.weights).max(initial=0), 1)
            met = bool(((observed >= limit.low - tolerance) & (observed <= limit.high + tolerance)).all())
            span = (observed.min(), observed.max()) if len(observed) else (None, None)
            ends = [end if np.isfinite(end) else None for end in (limit.low, limit.high)]
            rows.append((form, limit.name, *ends, *span, met, limit.place, limit.about))
    numbers = dict.fromkeys(("min", "max", "least", "most"), pl.Float64)
    schema = {"form": pl.String, "rule": pl.String, **numbers, "met": pl.Boolean, "source": pl.String}
    return pl.DataFrame(rows, schema | {"about": pl.String}, orient="row")
