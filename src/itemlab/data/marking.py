"""New examinees' answers to scores, by keys and rules that were settled beforehand."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from itemlab.core.arrays import Flags, Ints
from itemlab.core.errors import InputError, counted, listing
from itemlab.data.answers import Answers
from itemlab.data.blanks import Sittings
from itemlab.data.cells import Cells
from itemlab.data.codes import declared_note, sort_codes
from itemlab.data.item_map import token
from itemlab.data.keys import LIKE_CODE, of_another_kind, stray_note
from itemlab.data.presented import KnownForms
from itemlab.data.responses import Responses
from itemlab.data.rows import Rows
from itemlab.data.rules import Kind, Rules
from itemlab.data.scoring import NAME_THE_CODE, score_values
from itemlab.data.value_labels import with_labels

Keys = Mapping[str | None, tuple[str, ...]]  # an item's right options by form; under None, on any other form

_MOST_UNPROVEN = 0.25  # of the cells of persons without a known form
_MANY_PERSONS = 20


@dataclass(eq=False)
class Marker:
    """Marks batch after batch, and keeps count of what it saw. A batch can be refused, but never changes a mark."""

    source: str  # of the items
    names: Sequence[str]
    max_score: Ints
    keys: Sequence[Keys]
    forms: KnownForms
    rules: Rules
    place: Ints  # see `forms.places`
    n_omitted: int = 0  # all that are scored 0 without an answer, whether they were reached or not
    n_not_reached: int = 0
    chosen: Counter[str] = field(default_factory=Counter)  # the answers to keyed items

    def __post_init__(self) -> None:
        self.keys = [{form: tuple(map(token, key)) for form, key in keys.items()} for keys in self.keys]
        self.keyed: Flags = np.array([bool(keys) for keys in self.keys])
        self.place = np.full_like(self.place, -1) if self.forms.adaptive else self.place
        self.wrong = self.rules.wrong_if_blank(self.keyed) & self.forms.counted
        self._options = [{option for key in keys.values() for option in key} for keys in self.keys]
        self._assumed, self._unproven, self._scored, self._answered, self._right = np.zeros(
            (5, len(self.names)), np.int64
        )
        self._n_undecided = 0
        self._notes: dict[str, None] = {}
        self._given: list[set[str]] = [set() for _ in self.names]  # the answers to each keyed item
        self._left_out: Counter[str] = Counter()

    def mark(self, answers: Answers, columns: Flags | None) -> tuple[Cells, Ints]:
        """The scores, and each person's form or -1. `columns` says which items a wide file has."""
        answers, notes = with_labels(answers, self.names, self._options, self.rules.codes)
        self._notes |= dict.fromkeys([*notes, *self._key_notes(answers)])
        answers, kinds = sort_codes(answers, self.rules, self._options)
        tokens, n_items = answers.tokens, len(self.names)
        counts, blank, coded = answers.counts(n_items), kinds == Kind.BLANK, kinds >= Kind.MISSING
        skips = (kinds != Kind.ANSWER) & ~coded
        self.n_not_reached += int(counts[:, kinds == Kind.NOT_REACHED].sum())
        self._left_out.update({tokens[k]: int(counts[:, k].sum()) for k in np.flatnonzero(coded)})
        value = score_values(tokens)
        strange = (counts > 0) & ~(skips | coded) & (self.forms.counted & ~self.keyed)[:, None]
        for i, k in np.argwhere(strange & ((value < 0) | (value > self.max_score[:, None])))[:1]:
            raise InputError(
                f"{answers.place(int(np.argmax(answers.rows.values == i * len(tokens) + k)))}, item "
                f"{self.names[i]}: {tokens[k]} "
                f"is not one of its scores in {self.source}, which run from 0 to {self.max_score[i]}. "
                f"{NAME_THE_CODE}; if it is an option, give the keys with --items."
            )
        self.chosen.update(
            {
                tokens[k]: int(n)
                for k, n in enumerate(counts[self.keyed & self.forms.counted].sum(axis=0))
                if n and not (skips | coded)[k]
            }
        )

        for i, k in np.argwhere((counts > 0) & (kinds == Kind.ANSWER) & (self.keyed & self.forms.counted)[:, None]):
            self._given[i].add(tokens[k])

        def only(kind: Flags) -> Rows | None:
            return answers.only(kind, n_items).rows if counts[:, kind].any() else None

        rows = answers.only(~(blank | coded), n_items).rows if counts[:, blank | coded].any() else answers.rows
        labelled = self.forms.labelled(answers.persons["form"]) if "form" in answers.persons else np.full(len(rows), -1)
        self._check_forms(answers, rows, labelled)
        rows, form = self._with_blanks(rows, tokens, kinds, labelled, columns, only(blank), only(coded))
        self.n_omitted += int(rows.counts(counts.size).reshape(n_items, -1)[:, skips].sum())

        versions = sorted({(i, key) for i, keys in enumerate(self.keys) for key in keys.values() or [()]})
        score = np.array(
            [
                np.isin(tokens, key) * self.max_score[i] if key else np.clip(value, 0, self.max_score[i])
                for i, key in versions
            ]
        )
        score[:, skips] = 0
        if len(versions) > n_items:
            of_item, chosen = np.divmod(rows.values, np.uint32(len(tokens)))
            version = self._versions(answers, rows, versions, labelled, form)[form[rows.owners()], of_item]
            rows = Rows(rows.start, version * np.uint32(len(tokens)) + chosen)
        cells = Cells.of(rows, np.repeat([i for i, _ in versions], len(tokens)), score.ravel(), n_items)
        self._scored += cells.item_counts
        self._answered += counts[:, ~blank].sum(axis=1)
        np.add.at(self._right, cells.category_item, cells.category_counts * (cells.category_score > 0))
        return cells, form

    def _key_notes(self, answers: Answers) -> list[str]:
        if not answers.keys:
            return []
        differing = [
            self.names[i]
            for i, own in answers.keys.items()
            if self.keyed[i] and not {token(key) for key in own.values() if len(token(key)) == 1} <= self._options[i]
        ]
        if differing:
            raise InputError(
                f"{answers.keys_place}: the keys of {listing(differing)} are not those of {self.source}. Give "
                "the right "
                "keys with --items, and correct or remove the row."
            )
        return [f"Taken as keys, not as a person: {answers.keys_place}."]

    def remark(self, responses: Responses) -> tuple[Cells, Ints]:
        """Responses that were read for an analysis, with each blank decided afresh if their batch had a say in it."""
        options, n_tokens, forms = responses.options, len(responses.options.tokens), responses.forms
        if responses.item_map.forms or not self._needs_forms:
            self.n_omitted, self.n_not_reached = responses.blanks.wrong, responses.blanks.not_reached
            return responses.cells, forms.of_person if responses.item_map.forms else np.full(responses.n_persons, -1)
        for own in options.rows, options.missing:
            if own is not None and (unreached := options.kinds == Kind.NOT_REACHED).any():
                self.n_not_reached += int(unreached[own.values % n_tokens].sum())
        codes = np.arange(options.score.size)
        rows = options.rows.recode(np.where(codes % n_tokens, codes, -1))
        labelled = self.forms.labelled(responses.persons[forms.column]) if forms.column else np.full(len(rows), -1)
        rows, form = self._with_blanks(
            rows,
            options.tokens,
            options.kinds,
            labelled,
            np.ones(len(self.names), bool),
            options.blanks,
            options.missing,
        )
        self.n_omitted = int(rows.counts(len(codes)).reshape(-1, n_tokens)[:, options.omitted].sum())
        return Cells.of(rows, np.repeat(options.item, n_tokens), options.score.ravel(), len(self.names)), form

    @property
    def _needs_forms(self) -> bool:
        """Whether a score can depend on what a person was given."""
        return bool(self.wrong.any() or self.rules.not_reached_as or len(self.forms.names) > 1)

    def _with_blanks(
        self,
        rows: Rows,
        tokens: list[str],
        kinds: Ints,
        labelled: Ints,
        columns: Flags | None,
        listed: Rows | None,
        coded: Rows | None,
    ) -> tuple[Rows, Ints]:
        """Add the omissions. `listed` holds a long file's blank rows, and `coded` the answers that are left out."""
        if not self._needs_forms:
            return rows, labelled
        n_tokens = len(tokens)
        items = [Rows(own.start, own.values // np.uint32(n_tokens)) for own in (rows, listed, coded) if own is not None]
        if listed is not None and columns is None and len(self.forms.names) > 1:
            labelled = np.where((labelled < 0) & (rows.sizes > 0), self.forms.listed_form(items), labelled)
        shown = self.forms.presented(items[0], labelled, columns)
        if self.wrong.any():
            self._assumed += shown.assumed
            self._unproven += shown.unproven
            self._n_undecided += shown.n_undecided
        if listed is not None and self.wrong.any():
            kept = (self.forms.shows_blanks(rows.sizes + listed.sizes) & (rows.sizes > 0))[
                listed.owners()
            ] & self.wrong[listed.values // n_tokens]
            person = np.concatenate([rows.owners(), listed.owners()[kept]])
            values = np.concatenate([rows.values, listed.values[kept]])
            order = np.lexsort([values, person])
            rows = Rows(np.searchsorted(person[order], np.arange(len(rows) + 1)), values[order])
        sittings = Sittings(shown.given, shown.form, self.place, coded, tokens, kinds)
        rows, n_unreached, _ = sittings.settle(rows, self.wrong, self.rules.not_reached_as)
        self.n_not_reached += n_unreached
        return self.forms.without_trials(rows, n_tokens, shown.form), shown.form

    def _check_forms(self, answers: Answers, rows: Rows, form: Ints) -> None:
        if (form < 0).all():
            return
        on_form = np.vstack(
            [self.forms.items | self.forms.trials | ~self.forms.counted, np.ones(len(self.names), bool)]
        )
        person, item = rows.owners(), rows.values // len(answers.tokens)
        for entry in np.flatnonzero(~on_form[form[person], item])[:1]:
            raise InputError(
                f"{answers.place(answers.rows.start[person[entry]])}: item {self.names[item[entry]]} is "
                "answered, but is not on "
                f"form {self.forms.names[form[person[entry]]]} in {self.source}. Correct the form, or give "
                "the forms with --items."
            )

    def _versions(
        self, answers: Answers, rows: Rows, versions: list[tuple[int, tuple[str, ...]]], labelled: Ints, form: Ints
    ) -> Ints:
        """Each item's key on each form, and last on none. Without a label, all forms that fit must agree on it."""
        number = {version: k for k, version in enumerate(versions)}
        table = np.array(
            [
                [
                    number[i, keys.get(name) or keys.get(None) or next(iter(keys.values()), ())]
                    for i, keys in enumerate(self.keys)
                ]
                for name in (*self.forms.names, None)
            ],
            np.uint32,
        )
        unsure = np.flatnonzero((labelled < 0) & (rows.sizes > 0))
        taken = Rows(rows.start, rows.values // np.uint32(len(answers.tokens))).take(unsure).incidence(len(self.names))
        for k, items in enumerate(self.forms.items):
            fits = (taken @ (self.forms.counted & ~items) == 0) | (form[unsure] < 0)
            differs = (table != table[k]) & items & self.forms.counted
            for person in unsure[fits & (np.asarray(taken.multiply(differs[form[unsure]]).sum(axis=1)) > 0)][:1]:
                raise InputError(
                    f"{answers.place(answers.rows.start[person])}: the keys in {self.source} differ by form, "
                    "and nothing says which of "
                    f"{listing(self.forms.names)} this person took. Add a column named form."
                )
        return table

    def finish(self, name: str, *, insisted: bool) -> list[str]:
        """Refuse a file that the keys or forms cannot belong to, and return notes."""
        right = {option for keys in self.keys for key in keys.values() for option in key}
        chosen, digits = set(self.chosen), any(option.isdecimal() for option in right)
        scored = "0" not in right and chosen <= {"0", "1"} and ("0" in chosen or not digits)
        if (chosen and not chosen & right and ({word.isdecimal() for word in chosen} == {not digits})) or (
            chosen and scored
        ):
            raise InputError(
                f"The keys in {self.source} are {listing(sorted(right))}, but the answers in {name} are "
                f"{listing(sorted(chosen))}. If the file is already scored, give an item map without keys, "
                "with --items."
            )
        for item, key, own in zip(self.names, self._options, self._given, strict=True):
            if len(own) > 1 and of_another_kind(key, own):
                raise InputError(
                    f"The key of item {item} in {self.source} is {listing(sorted(key))}, but its answers in {name} are "
                    f"{listing(sorted(own))}. Give an item map with the keys as they are written there, with --items."
                )
        step = "Give the forms with --items; or, if every blank is a skipped item, add --blank wrong."
        share = self._unproven[self.wrong].sum() / max(self._assumed.sum(), 1)
        if share > _MOST_UNPROVEN and not insisted:
            raise InputError(
                f"{name}: {share:.0%} of the answers are blank in whole passages or stand-alone items, and "
                f"{self.source} "
                f"has no form that says whether those were presented. {step}"
            )
        due, names = self.forms.counted & (self._scored >= _MANY_PERSONS), np.array(self.names)
        if not insisted and (unseen := due & (self._answered == 0)).any():
            raise InputError(
                f"{name} has no answer to {listing(names[unseen])}, so all would score 0 there. If that was not "
                "presented, give an item map without it, with --items; if all skipped it, add --blank wrong."
            )
        odd = [
            (word, n)
            for word, n in self.chosen.most_common()
            if word not in right and re.fullmatch(rf"{LIKE_CODE}|[F-Z]|#\S+", word)
        ]
        failed = names[due & self.keyed & (self._answered >= _MANY_PERSONS) & (self._right == 0)]
        notes = [
            (
                odd,
                stray_note(odd),
            ),
            (len(failed), f"Nobody chose the key of {listing(failed)}. Check the keys, and how the options are coded."),
            (
                self._n_undecided,
                f"The answers of {counted(self._n_undecided, 'person')} fit several forms, so their blanks count as "
                "wrong only on the items that those share. Add a column named form, or give this administration's "
                "items with --items.",
            ),
        ]
        found = [text for applies, text in notes if applies]
        return [*self._notes, *found, *declared_note(self._left_out, self.rules.codes)]
