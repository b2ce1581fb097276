"""A wide or long response table as rows of answers, not yet scored."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from itemlab.core.arrays import Flags, Ints, slices, starts
from itemlab.core.errors import InputError, counted, listing
from itemlab.core.tables import labels
from itemlab.data.item_map import ITEM_COLUMNS, ItemMap, token
from itemlab.data.names import refuse_totals
from itemlab.data.persons import (
    describe_persons,
    gather_persons,
    number_rows,
    person_ids,
    person_years,
    require_distinct,
)
from itemlab.data.rows import Rows
from itemlab.data.strings import Strings
from itemlab.data.table import DECLARED, Source, Table, fold, fold_name, is_workbook, read_table

MOST_RESPONSES = 200_000_000
MOST_TOKENS = 2_000
NO_ANSWER = "(NO ANSWER)"  # the token of a blank that a Winsteps control file scores wrong
# In order of preference: a bare `id` beside another of these is usually a row number.
PERSON_COLUMNS = (
    *(who + end for who in ("person", "student", "examinee", "candidate") for end in ("", "_id", "id")),
    "id",
)
FORM_COLUMNS = tuple(what + end for what in ("form", "booklet", "test_form") for end in ("", "_id"))
_SCORE_COLUMNS = ("score", "resp", "response", "answer")


@dataclass(frozen=True, slots=True, eq=False)
class Answers:
    """A row per person. The value `item * len(tokens) + k` stands for the answer `tokens[k]`; token 0 is the blank."""

    table: Table
    layout: str  # "wide" or "long"
    rows: Rows
    tokens: list[str]
    persons: pl.DataFrame  # `person`, then whatever else describes them
    id_name: str | None  # the column that the ids came from
    table_rows: Ints  # of each person if wide, of each answer if long
    unmapped: tuple[str, ...] = ()  # items of a long table that the map does not name

    def place(self, entry: int) -> str:
        """Where an entry of `rows.values` stands in the table."""
        person = int(np.searchsorted(self.rows.start, entry, side="right")) - 1
        return self.table.place(int(self.table_rows[person if self.layout == "wide" else entry]))

    def counts(self, n_items: int) -> Ints:
        """How often each item has each token."""
        return self.rows.counts(n_items * len(self.tokens)).reshape(n_items, -1)

    def only(self, tokens: Flags, n_items: int) -> "Answers":
        """With just the answers whose token is marked."""
        if tokens.all():
            return self
        kept = np.tile(tokens, n_items)
        table_rows = self.table_rows if self.layout == "wide" else self.table_rows[kept[self.rows.values]]
        return replace(self, rows=self.rows.recode(np.where(kept, np.arange(len(kept)), -1)), table_rows=table_rows)

    def renamed(self, words: Mapping[tuple[int, str], str], n_items: int) -> "Answers":
        """With another token for some answers, which are known by item and token."""
        if not words:
            return self
        tokens = in_order({*self.tokens, *words.values()})
        number = {word: k for k, word in enumerate(tokens)}
        new = np.tile([number[word] for word in self.tokens], (n_items, 1))
        for (item, old), word in words.items():
            new[item, self.tokens.index(old)] = number[word]
        new += len(tokens) * np.arange(n_items)[:, None]
        return replace(self, rows=self.rows.recode(new.ravel()), tokens=tokens)


def in_order(tokens: Iterable[str]) -> list[str]:
    """The blank first, and 2 before 10."""
    return sorted(tokens, key=lambda word: (len(word), word))


def declared_codes(tokens: Iterable[str]) -> dict[str, str]:
    """The tokens that their file declares missing, each with its code."""
    return {word: token(word.removesuffix(DECLARED)) for word in tokens if word.endswith(DECLARED)}


def long_columns(header: list[str]) -> list[int]:
    """Those of the person, the item, the score and the option chosen; none if the table is wide."""
    names = [fold_name(name) for name in header]
    found = [[names.index(n) for n in kind if n in names] for kind in (PERSON_COLUMNS, ITEM_COLUMNS, _SCORE_COLUMNS)]
    if not all(found):
        return []
    raw = found[2][1] if len(found[2]) > 1 and names[found[2][0]] == "score" else found[2][0]  # for the keyed items
    return [found[0][0], found[1][0], found[2][0], raw]


def item_columns(header: list[str], items: Collection[str]) -> list[int]:
    """`items` are folded names."""
    return [k for k, name in enumerate(header) if fold(name) in items]


def read_response_table(source: Source, items: Collection[str], strings: Strings) -> Table:
    """A table in either layout, with its answers as categories and any strings spread out. `items` are folded names."""

    def likeness(fields: list[str]) -> int:
        if strings.column is not None:
            return strings.likeness(fields)
        n_items = len(items) + 1 if long_columns(fields) else sum(name in items for name in set(map(fold, fields)))
        # Beside a string, an id or a grade may spell an item's name.
        return max(2 * n_items, (0, 1, max(len(items), 3))[strings.likeness(fields)])

    def coded(header: list[str]) -> list[int]:
        return long_columns(header)[2:] or item_columns(header, items) or strings.columns(header)

    table = read_table(source, "response file", likeness, coded)
    if strings.column is None and (long_columns(table.header) or item_columns(table.header, items)):
        return table
    if (column := strings.find(table)) is None:
        return table
    if own := item_columns(table.header, items):
        raise InputError(
            f"{table.origin.name} has both response strings and a column for item {table.header[own[0]]}. Keep one."
        )
    return strings.spread(table, column)


def find_id_column(table: Table, before_items: Iterable[int]) -> int | None:
    """A wide table's column of ids: by its name, or else the first of `before_items` if its values mostly differ."""
    named = table.find(*PERSON_COLUMNS)
    if named is not None or (first := next(iter(before_items), None)) is None:
        return named
    return first if 2 * table.text(first).n_unique() > table.frame.height else None


def read_answers(source: Source, item_map: ItemMap, string_column: str | None = None) -> Answers:
    """Read the responses to the items of the map. `source` may be a long table that was read already."""
    index = {fold(name): k for k, name in enumerate(item_map.names)}
    table = (
        source if isinstance(source, Table) else read_response_table(source, index, Strings(string_column, item_map))
    )
    if columns := long_columns(table.header):
        return _read_long(table, item_map, index, *columns)
    return _read_wide(table, item_map, index, item_columns(table.header, index))


def _require(table: Table, item_map: ItemMap, present: set[int], where: str) -> None:
    if lacking := [name for k, name in enumerate(item_map.names) if k not in present]:
        hint = "Correct the names, or give those items the role `excluded`."
        if not present:
            hint = (
                f"Its columns are {listing(table.header)}. A wide file needs a column for each item, and a long one "
                "the columns person, item and score. Name a column of strings such as ABDC.A with --string-column."
            ) + " Only the first sheet is read." * is_workbook(table.origin.path)
        raise InputError(
            f"{table.origin.name} has no {where} for {counted(len(lacking), 'item')} that "
            f"{item_map.origin.name} names: "
            f"{listing(lacking)}. {hint}"
        )


def answer_tokens(table: Table, columns: list[int]) -> tuple[list[str], Ints]:
    """The distinct answers, and the one that each categorical code stands for. The last code is for null."""
    texts = table.frame.dtypes[columns[0]].categories.to_series().to_list()  # type: ignore[attr-defined]
    if len(texts) > MOST_TOKENS:
        worst = max(columns, key=lambda k: table.frame.to_series(k).n_unique())
        examples = listing(table.text(worst).drop_nulls().unique(maintain_order=True).head(3))
        raise InputError(
            f"{table.origin.name}, column {table.header[worst]}: values such as {examples} are not options or whole "
            f"scores (the limit is {MOST_TOKENS:,} different answers). Score that item first, or exclude it."
        )
    words = [token(text) for text in [*texts, None]]
    # A declared code is listed as well, so that it is seen to occur when a calibration has a rule for it.
    tokens = in_order({*words, *declared_codes(words).values()})
    number = {word: k for k, word in enumerate(tokens)}
    return tokens, np.array([number[word] for word in words], np.uint32)


def _check_size(table: Table, n_responses: int) -> None:
    if n_responses > MOST_RESPONSES:
        raise InputError(
            f"{table.origin.name} has {n_responses:,} responses, and the limit is {MOST_RESPONSES:,}. Draw a sample."
        )


def _read_wide(table: Table, item_map: ItemMap, index: dict[str, int], columns: list[int]) -> Answers:
    column_of: dict[int, int] = {}
    for k in columns:
        if column_of.setdefault(index[fold(table.header[k])], k) != k:
            raise InputError(f"{table.origin.name} has two columns for item {table.header[k]}. Remove or rename one.")
    _require(table, item_map, set(column_of), "column")
    excluded = set(map(fold, item_map.excluded))
    others = [k for k, name in enumerate(table.header) if fold(name) not in index and fold(name) not in excluded]
    others = [k for k in others if table.header[k] or table.text(k).null_count() < table.frame.height]
    if (id_column := find_id_column(table, (k for k in others if k < min(columns)))) is not None:
        refuse_totals(table, id_column)
    numbered = pl.int_range(1, table.frame.height + 1, eager=True).cast(pl.String)
    ids = numbered if id_column is None else person_years(table, person_ids(table, id_column), others)
    require_distinct(table, ids)

    tokens, token_of = answer_tokens(table, columns)
    scores = table.frame.select(pl.nth([column_of[i] for i in range(len(index))]))
    _check_size(table, scores.height * scores.width - sum(scores.null_count().row(0)))
    sizes, values, base = [], [], np.arange(len(index), dtype=np.uint32) * np.uint32(len(tokens))
    for part in slices(scores.height, max(4_000_000 // scores.width, 1)):
        answer = token_of[scores[part].select(pl.all().to_physical().fill_null(len(token_of) - 1)).to_numpy(order="c")]
        answered = answer > 0
        sizes.append(np.count_nonzero(answered, axis=1))
        values.append((answer + base)[answered])
    persons = describe_persons(table, ids, [k for k in others if k != id_column])
    return Answers(
        table,
        "wide",
        Rows(starts(np.concatenate(sizes)), np.concatenate(values)),
        tokens,
        persons,
        None if id_column is None else table.header[id_column],
        np.arange(len(ids)),
    )


def _read_long(
    table: Table,
    item_map: ItemMap,
    index: dict[str, int],
    id_column: int,
    item_column: int,
    score_column: int,
    raw_column: int,
) -> Answers:
    _check_size(table, table.frame.height)
    others = [k for k in range(len(table.header)) if k not in (id_column, item_column, score_column, raw_column)]
    ids, names = person_years(table, person_ids(table, id_column), others), table.text(item_column)
    if names.has_nulls():
        raise InputError(
            f"{table.place(names.is_null().arg_true()[0])}: the item is blank. Fill it in or remove the row."
        )
    person, first_rows = number_rows(ids)
    name_of, distinct = number_rows(names)
    ids, names = ids[first_rows], names[distinct]
    item = np.array([index.get(fold(name), -1) for name in names], np.int32)[name_of]
    _require(table, item_map, set(np.unique(item[distinct]).tolist()), "row")
    tokens, token_of = answer_tokens(table, [score_column, raw_column])
    answer, raw = (
        token_of[table.frame.to_series(k).to_physical().fill_null(len(token_of) - 1).to_numpy()]
        for k in (score_column, raw_column)
    )
    np.copyto(answer, raw, where=item_map.keyed[item])
    del raw

    cell = np.where(item >= 0, person.astype(np.int64) * len(index) + item, -1)
    rows = np.argsort(cell, kind="stable")[np.count_nonzero(item < 0) :]
    cell = cell[rows]
    if len(repeats := np.flatnonzero(cell[1:] == cell[:-1])):
        first, second = rows[repeats[0] : repeats[0] + 2].tolist()
        raise InputError(
            f"{table.place(first, second)}: person {ids[int(person[first])]} has item "
            f"{names[int(name_of[first])]} twice. "
            "Keep one row for each person and item, or give each attempt its own id or year."
        )
    del cell
    # A row without an answer shows that the item was presented, unless the table is a wide one stacked.
    stacked, answering = (
        len(rows) > 0.9 * len(ids) * len(index),
        np.bincount(person[(item >= 0) & (answer > 0)], minlength=len(ids)) > 0,
    )
    rows = rows[answer[rows] > 0 if stacked else answering[person[rows]]]
    values = item[rows].astype(np.uint32) * np.uint32(len(tokens)) + answer[rows]
    subject = item_map.column("subject") if others else None
    subjects = None if subject is None else labels(subject.to_list(), item)
    known = index.keys() | set(map(fold, item_map.excluded))
    return Answers(
        table,
        "long",
        Rows(starts(np.bincount(person[rows], minlength=len(ids))), values),
        tokens,
        gather_persons(table, ids, person, others, subjects),
        table.header[id_column],
        rows,
        tuple(name for name in names.sort() if fold(name) not in known),
    )
