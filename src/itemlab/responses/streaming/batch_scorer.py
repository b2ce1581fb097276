"""New examinees' answers, scored batch after batch under rules and forms that were fixed beforehand.

What a person was presented with follows from the calibration's forms and that person's record alone.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from itemlab.core.arrays import Flags, Ints
from itemlab.core.errors import InputError, counted, listing
from itemlab.core.findings import Finding
from itemlab.core.rows import Rows
from itemlab.core.spelling import option
from itemlab.responses.cells import Cells
from itemlab.responses.checks import (
    MANY_PERSONS,
    check_answers,
    check_codes,
    refuse_full_score_rows,
    refuse_headings,
    refuse_other_versions,
    refuse_rows_of_means,
)
from itemlab.responses.forms.forms import PresentedItems, form_numbers
from itemlab.responses.forms.inference import (
    CompatibleForms,
    FormAmbiguity,
    ZeroIfPresented,
    answer_patterns,
    compatible_forms,
    find_ambiguities,
    testlets_entered,
)
from itemlab.responses.layouts.answers import RawAnswers, apply_value_labels, items_of
from itemlab.responses.layouts.long import STACKED_SHARE
from itemlab.responses.persons import form_column
from itemlab.responses.responses import Responses
from itemlab.responses.scoring.blanks_and_codes import CellKind, codes_that_are_not_options
from itemlab.responses.scoring.keys import KeyReader
from itemlab.responses.scoring.marks import in_units, whole_if_possible
from itemlab.responses.scoring.parts import Parts, incomplete_items_note
from itemlab.responses.scoring.rules import ScoringRules, require_same_keys
from itemlab.responses.scoring.scorer import (
    AnswerCounts,
    CellsByKind,
    Presentation,
    ScoredAnswers,
    cells_by_kind,
    classify_answers,
    form_dependent_cells,
    score_answers,
    versions_by_form,
)
from itemlab.responses.scoring.spellings import exact_spelling, loose_spelling, spelling_habits

_MAX_SHARE_WITHOUT_EVIDENCE = 0.25  # of the cells that are assumed to be presented to persons without a known form
_NAME_THE_FORMS = f"If only some of the forms were given this time, name those with {option('forms', flag='form')}."


@dataclass(frozen=True, slots=True, eq=False)
class FormAssignment:
    """The form and the presented items of each person in a batch."""

    form: Ints  # of each person, or -1
    items: PresentedItems
    n_assumed: Ints  # by item: persons of no known form, who are taken to have had every item
    n_without_evidence: Ints  # those of them who answered neither it nor anything in its testlet
    ambiguities: list[FormAmbiguity]  # persons whose answers fit several forms, and who are given only what those share


@dataclass(frozen=True, eq=False)
class KnownForms:
    """What a calibration knows about its forms."""

    names: tuple[str, ...]
    items: Flags  # [form, item]
    field_test_only: Flags  # items that count elsewhere, but that the form only field-tested
    whole: Flags  # False for a form with items that this administration lacks, which only a label can choose
    given: Flags  # False for a form that is said not to be in use this time, which also only a label can choose
    support: Ints  # its persons in the calibration
    established: Flags  # False for a form that was only inferred, from very few persons
    adaptive: bool  # known to have no fixed forms
    testlet: Ints
    usual: Flags  # the items that whoever gets their testlet gets
    counted: Flags  # the items that enter a score

    def by_row(self, parts: Parts) -> "KnownForms":
        """The same forms, with each part of an item in the item's place."""
        item = parts.item
        return replace(
            self,
            items=self.items[:, item],
            field_test_only=self.field_test_only[:, item],
            testlet=parts.given_together(self.testlet[item]),
            usual=self.usual[item] | (parts.is_part & (self.testlet[item] < 0)),
            counted=self.counted[item],
        )

    def assign(
        self, answered: Rows, form: Ints, columns: Flags | None, zeros: ZeroIfPresented, positions: Ints
    ) -> FormAssignment:
        """Match each person's `answered` items to a form, unless `form` gives it. A wide file has item `columns`."""
        n_items, in_file = len(self.testlet), self.counted if columns is None else self.counted & columns
        patterns, pattern = answer_patterns(answered.recode(np.where(self.counted, np.arange(n_items), -1)), n_items)
        empty_pattern = patterns.shape[0] - 1
        possible = np.flatnonzero(self.whole & self.given & ~(self.items & self.counted & ~in_file).any(axis=1))
        items = self.items[possible] & self.counted
        compatible = compatible_forms(patterns, items, self.support[possible])
        unlabelled = np.where(form < 0, pattern, empty_pattern)
        ambiguities = find_ambiguities(
            compatible, patterns, unlabelled, items, self.established[possible], zeros, lambda: positions[possible]
        )
        of_pattern, common = self._with_field_test_forms(compatible, patterns, possible)
        testlets, testlet_items = testlets_entered(patterns, self.testlet)
        entered = sparse.csr_array(testlets @ testlet_items.multiply(self.usual & in_file))
        # The sets are the forms, then the whole file, then one for each pattern.
        fixed_sets = sparse.csr_array(np.vstack([self.items & in_file, in_file]))
        sets = sparse.vstack([fixed_sets, entered if self.adaptive else common], "csr", np.float32)
        inferred, pattern_set = of_pattern[pattern], len(self.names) + 1 + pattern
        assumed = (form < 0) & (inferred < 0) & (pattern < empty_pattern) & (not self.adaptive)
        set_of_person = np.where(form >= 0, form, np.where(assumed, len(self.names), pattern_set))
        evident = sparse.csr_array(entered + patterns > 0)[pattern[assumed]].sum(axis=0)
        return FormAssignment(
            np.where(form >= 0, form, inferred),
            PresentedItems(sets, set_of_person),
            assumed.sum() * in_file,
            (assumed.sum() - evident) * in_file,
            [replace(ambiguity, forms=possible[ambiguity.forms]) for ambiguity in ambiguities],
        )

    def _with_field_test_forms(
        self, compatible: CompatibleForms, patterns: sparse.csr_array, possible: Ints
    ) -> tuple[Ints, sparse.csr_array]:
        """Return each pattern's form, and the items common to all forms that hold it.

        A form that counts all the answers is preferred to one that only field-tested some, so that a guess loses none.
        """
        form, common = compatible.smallest, compatible.common
        if self.field_test_only[possible].any():
            printed = (self.items | self.field_test_only)[possible] & self.counted
            wider = compatible_forms(patterns, printed, self.support[possible])
            form, common = np.where(form < 0, wider.smallest, form), common + wider.common.multiply(form[:, None] < 0)
        return np.append(possible, -1)[form], sparse.csr_array(common)

    def listed_form(self, parts: list[Rows]) -> Ints:
        """Return the form whose items are exactly those of a person's rows in a long file, blank or not; or -1."""
        listed = sum((part.incidence(len(self.testlet)) for part in parts[1:]), parts[0].incidence(len(self.testlet)))
        form, n_counted = np.full(listed.shape[0], -1), listed @ self.counted
        for k in np.flatnonzero(self.whole & self.given):
            form_items = self.items[k] & self.counted
            form[(n_counted == form_items.sum()) & (listed @ form_items == n_counted)] = k
        return np.where(self._is_sparse(listed.sum(axis=1)), form, -1)

    def _is_sparse(self, n_rows: Ints) -> Flags:
        return n_rows < STACKED_SHARE * len(self.testlet)

    def shows_blanks(self, n_rows: Ints) -> Flags:
        """Whether a long file's blank rows show what was presented, for persons with this many rows."""
        return self._is_sparse(n_rows) & self.adaptive


class BatchScorer:
    """Scores each batch and keeps the counts for `finish`. A file can be refused, but no score depends on a batch."""

    def __init__(self, rules: ScoringRules, forms: KnownForms, positions: Ints) -> None:
        """`positions` are the `item_positions` of the forms."""
        self.rules, self.forms = rules, forms
        self.positions = np.full_like(positions, -1) if forms.adaptive else positions
        self.n_omitted = 0  # all that are scored 0 without an answer, whether they were reached or not
        self.n_not_reached = 0
        self._n_assumed, self._n_without_evidence = np.zeros((2, len(rules.items)), np.int64)  # see `FormAssignment`
        self._n_scored, self._n_right = np.zeros((2, len(rules.items)), np.int64)
        self._n_undecided = self._n_unanswered = self._n_incomplete = 0
        self._undecided_items = np.zeros(len(rules.items), bool)
        self._tally: AnswerCounts | None = None
        # The items whose answers may yet show that their key means something else, and whether that key is a text.
        self._keys_to_confirm = {
            number: any(len(text) > 1 for key in item.keys.values() for text in (key.assumed_from or "", *key.answers))
            for number, item in enumerate(rules.items)
            if item.counted and any(key.match is None or key.assumed_from for key in item.keys.values())
        }
        self._spellings: dict[int, Counter[str]] = {}
        self._codes = codes_that_are_not_options(rules.blanks, rules.options)
        self._deferred_refusals: dict[tuple[int, ...], InputError] = {}  # by items, which a long file may never hold
        self._notes: dict[Finding, None] = {}

    def score_batch(self, answers: RawAnswers, columns: Flags | None) -> tuple[Cells, Ints]:
        """Return the joined scores, and each person's form or -1. `columns` flags the rows that a wide file has."""
        rules, codes = self.rules, self.rules.blanks.codes
        answers, notes = apply_value_labels(answers, rules.names, rules.options, codes, rules.exact_items.items)
        self._notes |= dict.fromkeys([*answers.notes, *notes, *self._check_key_rows(answers)])
        self._count_spellings(answers)
        batch = classify_answers(answers, rules)
        answers, entries = batch.answers, batch.entries
        column = form_column(answers.persons, self.forms.names)
        labelled = self._labelled_forms(answers.persons, column)
        refuse_headings(batch, rules)
        refuse_rows_of_means(batch, rules)
        refuse_other_versions(batch, rules, column, forms_known=bool((labelled >= 0).all()))
        scored = self._score(entries, labelled, columns, answers)
        refuse_full_score_rows(answers, scored.cells)
        self._tally = batch.tally if self._tally is None else self._tally + batch.tally
        self._n_unanswered += batch.n_unanswered
        self.n_not_reached += int(batch.tally.counts[:, entries.kinds == CellKind.NOT_REACHED].sum())
        cells = scored.cells
        self._n_scored += cells.item_counts
        np.add.at(self._n_right, cells.category_item, cells.category_counts * (cells.category_score > 0))
        return self._joined(cells), scored.form

    def _joined(self, cells: Cells) -> Cells:
        cells, n_lost = self.rules.parts.join(cells, self.rules.max_score, self.rules.counted)
        self._n_incomplete += n_lost
        return cells

    def rescore(self, responses: Responses) -> tuple[Cells, Ints]:
        """Rescore responses that were read for an analysis, if other persons' answers decided how a blank counts."""
        responses = responses.as_answered
        forms, n_persons = responses.forms, responses.n_persons
        if responses.item_map.forms or not self._needs_forms:
            self.n_omitted, self.n_not_reached = responses.blanks.wrong, responses.blanks.not_reached
            form = forms.of_person if responses.item_map.forms else np.full(n_persons, -1)
            return self._joined(self._in_own_units(responses)), form
        entries = cells_by_kind(responses.options)
        for rows in entries.shown, entries.left_out:
            if rows is not None and (unreached := entries.kinds == CellKind.NOT_REACHED).any():
                self.n_not_reached += int(unreached[rows.values % len(entries.tokens)].sum())
        labelled = self._labelled_forms(responses.persons, forms.column)
        scored = self._score(entries, labelled, np.ones(responses.n_items, bool), responses)
        return self._joined(scored.cells), scored.form

    def _in_own_units(self, responses: Responses) -> Cells:
        """The scores of responses that were read without the calibration, in its units of marks."""
        cells, unit = responses.cells, responses.item_map.unit
        if (unit == self.rules.unit).all():
            return cells
        score = cells.category_score.astype(float)
        for k in np.flatnonzero(unit != self.rules.unit):
            row, own = self.rules.items[k].row, cells.category_item == k
            score[own] = in_units(score[own] * unit[k], row.unit, rounds=row.rounds)
        return Cells.of(cells.rows, cells.category_item, whole_if_possible(score), cells.n_items, cells.survey)

    def _labelled_forms(self, persons: pl.DataFrame, column: str | None) -> Ints:
        return np.full(len(persons), -1) if column is None else form_numbers(persons[column], self.forms.names)

    def _score(
        self, entries: CellsByKind, labelled: Ints, columns: Flags | None, source: RawAnswers | Responses
    ) -> ScoredAnswers:
        scored = score_answers(entries, self._presentation(entries, labelled, columns, source), self.rules)
        self.n_omitted += scored.n_zeros
        self.n_not_reached += scored.n_not_reached_blanks
        return scored

    @property
    def _needs_forms(self) -> bool:
        """Whether a score can depend on what a person was presented with."""
        return bool(self.rules.wrong_if_blank.any() or self.rules.blanks.not_reached_as or len(self.forms.names) > 1)

    def _presentation(
        self, entries: CellsByKind, labelled: Ints, columns: Flags | None, source: RawAnswers | Responses
    ) -> Presentation:
        """Decide what each person was presented with, from that person's record alone."""
        forms, wrong, n_tokens = self.forms, self.rules.wrong_if_blank, np.uint32(len(entries.tokens))
        rows, listed = entries.shown, entries.listed_blanks
        if listed is not None:
            rows = rows.where(rows.values % n_tokens > 0)
        if isinstance(source, RawAnswers) and (labelled >= 0).any():
            self._require_on_form(items_of(rows, len(entries.tokens)), labelled, source)
        if not self._needs_forms:
            return Presentation(rows, None, forms.names, labelled, self.positions)
        answered = items_of(rows, len(entries.tokens))
        if listed is not None and columns is None and len(forms.names) > 1:
            others = [items_of(part, len(entries.tokens)) for part in (listed, entries.left_out) if part is not None]
            labelled = np.where((labelled < 0) & (rows.sizes > 0), forms.listed_form([answered, *others]), labelled)
        zeros = form_dependent_cells(entries, self.rules, forms.counted)
        assignment = forms.assign(answered, labelled, columns, zeros, self.positions)
        for ambiguity in assignment.ambiguities:
            self._n_undecided += len(ambiguity.persons)
            self._undecided_items[ambiguity.items] = True
            if self.rules.blanks.blank != "wrong":
                readings = f"{ambiguity.readings(forms.names, self.rules.source)} {_NAME_THE_FORMS}"
                refusal = ambiguity.refusal(source.place_of_person, self.rules.names, readings)
                if columns is not None or not ambiguity.nested:
                    raise refusal
                self._deferred_refusals.setdefault(tuple(ambiguity.items.tolist()), refusal)
        if self.rules.keys_differ:
            self._require_one_key(answered, labelled, assignment.form, source)
        if wrong.any():
            self._n_assumed += assignment.n_assumed
            self._n_without_evidence += assignment.n_without_evidence
        if listed is not None and wrong.any():
            shows_blanks = forms.shows_blanks(rows.sizes + listed.sizes) & (rows.sizes > 0)
            kept = shows_blanks[listed.owners()] & wrong[listed.values // n_tokens]
            person = np.concatenate([rows.owners(), listed.owners()[kept]])
            values = np.concatenate([rows.values, listed.values[kept]])
            order = np.lexsort([values, person])
            rows = Rows(np.searchsorted(person[order], np.arange(len(rows) + 1)), values[order])
        return Presentation(rows, assignment.items, forms.names, assignment.form, self.positions, forms.field_test_only)

    def _require_on_form(self, answered: Rows, form: Ints, answers: RawAnswers) -> None:
        forms, person = self.forms, answered.owners()
        on_form = np.vstack([forms.items | forms.field_test_only | ~forms.counted, np.ones(len(forms.counted), bool)])
        if len(off_form := np.flatnonzero(~on_form[form[person], answered.values])):
            row, item = int(person[off_form[0]]), self.rules.names[answered.values[off_form[0]]]
            raise InputError(
                f"{answers.place_of_person(row)}: item {item} is answered, but is not on form "
                f"{forms.names[form[row]]} in {self.rules.source}. Correct the form, or give the forms with "
                f"{option('items')}.",
                code="answer_off_form",
                item=item,
            )

    def _require_one_key(self, answered: Rows, labelled: Ints, form: Ints, source: RawAnswers | Responses) -> None:
        """Refuse a person without a form label, unless all forms that fit their answers agree on the keys."""
        forms, versions = self.forms, versions_by_form(self.rules, self.forms.names)
        unsure = np.flatnonzero((labelled < 0) & (answered.sizes > 0))
        taken = answered.take(unsure).incidence(len(forms.counted))
        for k in np.flatnonzero(forms.given):
            items = forms.items[k]
            fits = (taken @ (forms.counted & ~items) == 0) | (form[unsure] < 0)
            differs = (versions != versions[k]) & items & forms.counted
            if len(persons := unsure[fits & (np.asarray(taken.multiply(differs[form[unsure]]).sum(axis=1)) > 0)]):
                raise InputError(
                    f"{source.place_of_person(int(persons[0]))}: the keys in {self.rules.source} differ by form, and "
                    f"nothing says which of {listing(forms.names)} this person took. Add a column named form.",
                    code="form_unknown",
                )

    def _check_key_rows(self, answers: RawAnswers) -> list[Finding]:
        if not answers.keys:
            return []
        keys = [{form: key.answers for form, key in item.keys.items()} for item in self.rules.items]
        require_same_keys(answers.keys, keys, self.rules.names, answers.keys_place, self.rules.source)
        return [Finding("row_of_keys", f"Taken as keys, not as a person: {answers.keys_place}.")]

    def _count_spellings(self, answers: RawAnswers) -> None:
        items = [item for item, is_text in self._keys_to_confirm.items() if is_text or answers.has_lookalikes]
        for item, given in answers.spellings(items, len(self.rules.items), self._codes).items():
            self._spellings.setdefault(item, Counter()).update(given)

    def _confirm_keys(self, tally: AnswerCounts) -> None:
        """Refuse the file if its answers show that a key means something other than was assumed in scoring them."""
        rules = self.rules
        some_key = {k: min(options) for k, options in enumerate(rules.options) if options}
        habits = spelling_habits(tally.tokens, tally.counts, self._spellings, some_key)
        for number, given in self._spellings.items():
            reader = KeyReader(rules.names[number], rules.source, given, habits)
            for key in rules.items[number].keys.values():
                credited = key.credited_spellings(given)
                if not given or not (key.assumed_from or len(set(map(loose_spelling, credited))) == 1):
                    continue
                written = key.assumed_from or max(sorted(credited), key=given.__getitem__)
                due = reader.read(written, None).credited_spellings(given)
                if differing := sorted(credited ^ due if key.assumed_from else credited - due):
                    raise InputError(
                        f"{rules.source}: the key of item {rules.names[number]} is "
                        f"{exact_spelling(key.assumed_from or '|'.join(key.answers))}, and it is not clear whether "
                        f"{listing(differing)} is right. Give an item map with {option('items')}, with the key as it "
                        "is written among the answers and a column key_match: exact to credit only that answer, or "
                        "loose to set letter case, number format and order aside.",
                        code="lookalike_answers",
                        item=rules.names[number],
                    )

    def finish(self, name: str, *, blank_wrong_requested: bool) -> list[Finding]:
        """Refuse a file that the keys or forms cannot belong to, and return notes."""
        rules, notes = self.rules, list(self._notes)
        share = self._n_without_evidence[rules.wrong_if_blank].sum() / max(self._n_assumed.sum(), 1)
        if self._tally is not None:
            for items, refusal in self._deferred_refusals.items():
                if self._tally.counts[list(items)].any():
                    raise refusal
            notes += check_codes(self._tally, rules)
            self._confirm_keys(self._tally)
            notes += check_answers(self._tally, rules, name, n_unanswered=self._n_unanswered)
        if share > _MAX_SHARE_WITHOUT_EVIDENCE and not blank_wrong_requested:
            raise InputError(
                f"{name}: {share:.0%} of the answers are blank in whole passages or stand-alone items, and "
                f"{rules.source} has no form that says whether those were presented. Give the forms with "
                f"{option('items')}; or, if every blank is a skipped item, add {option('blank', 'wrong')}.",
                code="skipped_or_not_presented",
            )
        if self._tally is not None:
            notes += self._check_unanswered_items(self._tally, name, blank_wrong_requested=blank_wrong_requested)
        if self._n_undecided:
            notes.append(self._undecided_note())
        if self._n_incomplete:
            notes.append(incomplete_items_note(self._n_incomplete))
        return notes

    def _undecided_note(self) -> Finding:
        items = np.array(self.rules.names)[self._undecided_items].tolist()
        sentence = (
            f"The answers of {counted(self._n_undecided, 'person')} fit several forms, so their blanks on "
            f"{listing(items)}, which not all of those forms have, are left out and do not count as wrong. "
            f"{_NAME_THE_FORMS} A column named form would also settle it."
        )
        return Finding("several_forms_fit", sentence, n_persons=self._n_undecided, items=items)

    def _check_unanswered_items(self, tally: AnswerCounts, name: str, *, blank_wrong_requested: bool) -> list[Finding]:
        rules, names = self.rules, np.array(self.rules.names)
        n_answered = tally.counts[:, tally.kinds != CellKind.BLANK].sum(axis=1)
        due = rules.counted & ~rules.credits_everyone & (self._n_scored >= MANY_PERSONS)
        if not blank_wrong_requested and (unseen := due & (n_answered == 0)).any():
            raise InputError(
                f"{name} has no answer to {listing(names[unseen])}, so all would score 0 there. If that was not "
                f"presented, give an item map without it, with {option('items')}; if all skipped it, add "
                f"{option('blank', 'wrong')}.",
                code="skipped_or_not_presented",
                items=names[unseen].tolist(),
            )
        failed = names[due & rules.keyed & (n_answered >= MANY_PERSONS) & (self._n_right == 0)].tolist()
        if not failed:
            return []
        sentence = f"Nobody chose the key of {listing(failed)}. Check the keys, and how the options are coded."
        return [Finding("nobody_chose_key", sentence, reveals_key=True, items=failed)]
