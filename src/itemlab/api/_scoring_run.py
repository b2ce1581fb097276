"""One pass over new examinees' responses: mark them, score them, and note what the file lacks."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from itemlab.bank.administration import Administration
from itemlab.bank.scores import Scoring
from itemlab.core.arrays import Flags
from itemlab.core.errors import InputError, listing
from itemlab.core.progress import announce
from itemlab.data.batches import Batches, Indivisible
from itemlab.data.marking import Marker
from itemlab.data.names import resembling, respelled
from itemlab.data.responses import Responses
from itemlab.data.rules import Rules
from itemlab.data.strings import Strings
from itemlab.data.table import Origin, Source


@dataclass(frozen=True, eq=False)
class Run:
    """What one pass over the responses found."""

    scores: pl.DataFrame
    origins: dict[str, Origin]
    notes: list[str]
    n_omitted: int
    n_not_reached: int
    absent: list[str]  # items that count, but that the file lacks
    unknown: list[str]  # its columns or items that the calibration lacks


def _marker(use: Administration, rules: Rules) -> Marker:
    return Marker(use.bank.name, use.names, use.max_score, use.keys, use.forms, rules=rules, place=use.place)


def score_read(responses: Responses, scoring: Scoring, rules: Rules) -> Run:
    use, name = scoring.instrument.use, responses.origins["responses"].name
    marker = _marker(use, rules)
    cells, form = marker.remark(responses)
    item, points = cells.category_item, cells.category_score
    for k in np.flatnonzero((points > use.max_score[item]) & use.forms.counted[item])[:1]:
        raise InputError(
            f"{name}, item {use.names[item[k]]}: {points[k]} is not one of its scores in {use.bank.name}, "
            "which run from 0 "
            f"to {use.max_score[item[k]]}. If it is a code, name it as missing or omitted."
        )
    notes = marker.finish(name, insisted=rules.blank == "wrong")
    scores = responses.persons.select("person").hstack(scoring(cells, form))
    return Run(
        scores,
        dict(responses.origins),
        [*responses.notes, *notes],
        marker.n_omitted,
        marker.n_not_reached,
        [],
        list(responses.ignored),
    )


def score_file(
    source: Source, persons: Source | None, scoring: Scoring, rules: Rules, strings: Strings, *, insisted: bool
) -> Run:
    """In parts, unless the file must be read whole. `insisted` says that the user asked for blanks to be wrong."""
    try:
        return _in_batches(source, persons, scoring, rules, strings, insisted=insisted, whole=False)
    except Indivisible:
        return _in_batches(source, persons, scoring, rules, strings, insisted=insisted, whole=True)


def _in_batches(
    source: Source,
    persons: Source | None,
    scoring: Scoring,
    rules: Rules,
    strings: Strings,
    *,
    insisted: bool,
    whole: bool,
) -> Run:
    use, parts = scoring.instrument.use, []
    marker = _marker(use, rules)
    batches = Batches(source, use.names, marker.keyed, use.bank.name, strings, persons=persons, whole=whole)
    excluded = strings.item_map.excluded if strings.item_map else ()
    for answers in batches:
        cells, form = marker.mark(answers, None if batches.long else batches.present)
        parts.append(answers.persons.select("person").hstack(scoring(cells, form)))
        announce(f"Scored {sum(map(len, parts)):,} persons")
    scores, name = pl.concat(parts), batches.origin.name
    unknown = [
        column
        for column, same in zip(batches.unknown, respelled(batches.unknown, excluded), strict=True)
        if same not in excluded
    ]
    absent = _absent(use, batches.present)
    strangers = resembling(unknown, use.names) if batches.present.any() and not batches.long else unknown
    if strangers and (absent or not batches.present.any()):
        raise InputError(
            f"{name} has {listing(strangers)}, which {use.bank.name} lacks, and lacks its "
            f"{listing(absent or use.names)}. Correct the "
            "names; or give an item map with --items, in which new items have the role field_test or excluded."
        )
    notes = marker.finish(name, insisted=insisted)
    if batches.numbered and unknown:
        notes.append("Persons are numbered by row. If a column holds their ids, name it person.")
    return Run(
        scores,
        {"responses": batches.origin} | ({"persons": batches.persons_origin} if batches.persons_origin else {}),
        notes,
        marker.n_omitted,
        marker.n_not_reached,
        absent,
        unknown,
    )


def _absent(use: Administration, present: Flags) -> list[str]:
    """What the file lacks of the form that it comes nearest to holding."""
    forms = use.forms
    if forms.adaptive:
        return []
    due = (forms.items if forms.names else np.ones((1, len(present)), bool)) & forms.counted
    nearest = due[np.argmax((due & present).sum(axis=1) / np.maximum(due.sum(axis=1), 1))]
    return [use.names[i] for i in np.flatnonzero(nearest & ~present)]
