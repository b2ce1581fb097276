"""Wrong keys and reversed scores, over all persons and within each form.

A form that is keyed differently hides among the others if it is small, so each form is also looked at alone. Where so
many items are wrong that the total means little, persons are ranked by the scoring that makes their answers agree.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtri

from itemlab.core.arrays import Flags, Floats, Ints, correlation, members, ratio, sum_by
from itemlab.core.tables import labels, table
from itemlab.responses.responses import Responses

_RIVAL_SHARE, _RIVAL_Z = 0.05, 2.5  # a rival to the key draws this share of persons, and abler ones beyond chance
_REVERSED_Z = 2.0
_MIN_PERSONS = 15
_ALPHA = 0.01  # over all the items of all forms
_CLEAR_R = 0.15  # routing by earlier answers makes correlations of the wrong sign, but smaller ones
_FLAT_R = 0.05  # an item-rest correlation that is as good as none
_ROUNDS = 6
_ROUTED_SHARE = 0.06  # the share of an item's variance that lies between forms
_MAX_PATHS = 20  # beyond these, routing is so fine that a path all but fixes the answers
_SOUND_R = 0.45  # a good item-rest correlation. The further a test's fall short of it, the more routing may have done


class _NumberedOptions:
    """The options that someone chose, numbered. A version is an item under one key."""

    def __init__(self, responses: Responses) -> None:
        options, item_map = responses.options, responses.item_map
        used = np.flatnonzero(options.rows.counts(options.score.size))
        self.rows, self.cells, self.n_versions = options.rows, responses.cells, len(options.item)
        self.responses = responses
        self.number = np.full(options.score.size, -1)
        self.number[used] = np.arange(len(used))
        self.version, self.word = np.divmod(used, len(options.tokens))
        self.score, self.keyed = 1.0 * options.score.ravel()[used], item_map.keyed[options.item]
        self.counts = item_map.operational[options.item]
        self.choice = self.keyed[self.version] & ~np.isin(self.word, options.omitted)

    def by_version(self, values: Floats) -> Floats:
        return sum_by(self.version, values, self.n_versions)

    def best(self, values: Floats, allowed: Flags) -> Ints:
        """Each version's allowed option with the highest value, or -1."""
        order = np.flatnonzero(allowed & np.isfinite(values))
        order, best = order[np.argsort(values[order], kind="stable")], np.full(self.n_versions, -1)
        best[self.version[order]] = order
        return best


@dataclass(frozen=True, slots=True, eq=False)
class _KeyEvidence:
    """What one group of persons shows about each version's key.

    `r` is the item-rest correlation. The `rival` is the wrong option that correlates best with the rest, or -1.
    """

    n: Floats
    root_n: Floats  # of the effective number; 0 if they are too few
    r: Floats
    key_share: Floats
    rival: Ints
    rival_r: Floats
    rival_share: Floats
    rescored: bool  # whether the persons had to be ranked by another scoring


class _Takers:
    """Some persons, and how their answers go with the rest of their test."""

    def __init__(self, answers: _NumberedOptions, persons: Ints) -> None:
        self.answers, self.weight = answers, answers.cells.weight[persons]
        self.chose = answers.rows.take(persons, answers.number)
        counts = 1.0 * self.chose.counts(len(answers.version))
        self.choosers = self.chose.sums(self.weight, len(counts)) if answers.cells.survey else counts
        self.takers, self.n = answers.by_version(self.choosers), answers.by_version(counts)
        self.root_n = np.sqrt(self.takers / answers.cells.kish_design_effect) * (self.n >= _MIN_PERSONS)
        self.share = ratio(self.choosers, self.takers[answers.version])
        self.common = answers.choice & (self.share >= _RIVAL_SHARE)

    def correlations(self, ranking: Floats, score: Floats) -> tuple[Floats, Floats]:
        """How each version's `score`, and each option, correlates with the rest of the test scored by `ranking`."""
        answers, n = self.answers, self.choosers
        mean = np.nan_to_num(ratio(answers.by_version(n * ranking), self.takers))
        above = (ranking - mean[answers.version]) * answers.counts[answers.version]
        standing = self.chose.totals(above)
        first, second = (self.chose.sums(self.weight * standing**k, len(n)) for k in (1, 2))
        rest, squares = first - n * above, second - 2 * above * first + n * above**2
        x, y, xx, yy, xy = map(answers.by_version, (n * score, rest, n * score**2, squares, rest * score))
        option_r = correlation(self.takers[answers.version], n, y[answers.version], n, yy[answers.version], rest)
        return correlation(self.takers, x, y, xx, yy, xy), option_r

    def _best_scoring(self, r: Floats, popular: Ints) -> tuple[Floats, Floats]:
        """The scoring under which the items agree best, and their item-rest correlations under it.

        It starts from the most popular options, or from the most discriminating item. In each round, every item then
        takes the option or the direction that correlates best with the rest.
        """
        answers, keyed = self.answers, self.answers.keyed[self.answers.version]
        options = np.arange(len(keyed))
        score = 1.0 * (popular[answers.version] == options)
        if not score.any():
            score = answers.score * (answers.version == np.argmax(np.nan_to_num(np.abs(r)) * self.root_n))
        for _ in range(_ROUNDS):
            r, option_r = self.correlations(score, answers.score)
            is_reversed = ~answers.keyed & (r < 0)
            if not self.common.any() and 2 * is_reversed.sum() > np.isfinite(r).sum():
                is_reversed = r > 0  # most items are the right way up
            chosen = answers.best(option_r, self.common)[answers.version] == options
            score = np.where(keyed, chosen, np.where(is_reversed[answers.version], -answers.score, answers.score))
        return score, self.correlations(score, score)[0]

    def evidence(self, gain: float) -> _KeyEvidence:
        """Another scoring ranks the persons if it raises the items' mean correlation by more than `gain`."""
        answers = self.answers
        r, option_r = self.correlations(answers.score, answers.score)
        judged, rescored = answers.counts & (self.root_n > 0), False
        popular = answers.best(self.share, self.common)
        odd = ~(r > _FLAT_R) | (popular >= 0) & (answers.score[popular] == 0)
        if judged.sum() >= 4 and odd[judged].mean() > 0.15:
            score, better = self._best_scoring(r, popular)
            before, after = (np.nan_to_num(correlations[judged]).mean() for correlations in (r, better))
            noise = 1 / np.median(self.root_n[judged])
            if rescored := bool(after > max(before + max(noise, gain), _CLEAR_R, 1.5 * noise)):
                r, option_r = self.correlations(score, answers.score)
        rival = answers.best(option_r, self.common & (answers.score == 0))
        rival_r, rival_share = (np.append(values, np.nan)[rival] for values in (option_r, self.share))
        key_share = answers.by_version(np.nan_to_num(self.share) * (answers.score > 0))
        return _KeyEvidence(self.n, self.root_n, r, key_share, rival, rival_r, rival_share, rescored)


def check_keys(responses: Responses) -> pl.DataFrame:
    """A row for each doubtful key or scoring; `form` is null unless the doubt is about some forms alone.

    `problem` is other_option, reversed, or flat: the item tells nothing on this form, though it does on the others.
    """
    responses = responses.as_answered  # each part of an item has its own key
    answers, forms = _NumberedOptions(responses), responses.forms
    everyone = _Takers(answers, np.arange(responses.n_persons))
    groups, held = members(forms.of_person, len(forms.names)), forms.items[:, responses.item_map.operational]
    adaptive = not groups or ((held != held[0]).any() and _routed(everyone, groups))
    gain = _CLEAR_R if adaptive else _FLAT_R
    pooled, by_form = everyone.evidence(gain), {}
    for k, persons in enumerate([] if len(groups) == 1 or (adaptive and len(groups) > _MAX_PATHS) else groups):
        if len(persons) >= _MIN_PERSONS:
            group = _Takers(answers, persons)
            by_form[k] = (on_form := group.evidence(gain)), _rival_shift(everyone, group, on_form.rival)
    n_tests = sum(np.count_nonzero(on_form.root_n) for on_form, _ in by_form.values()) or answers.n_versions
    critical = float(-ndtri(_ALPHA / n_tests))

    if adaptive:
        rival, backwards = _doubts(pooled, critical, critical, max(_CLEAR_R, _SOUND_R - _median(np.abs(pooled.r))))
    else:
        rival, backwards = _doubts(pooled, _RIVAL_Z, _REVERSED_Z, 0)
    n_forms, n_sound, weight, total = np.zeros((4, answers.n_versions))
    for on_form, _ in by_form.values():
        n_forms += on_form.root_n > 0
        n_sound += on_form.r * on_form.root_n > 2
        weight += on_form.root_n**2 * np.isfinite(on_form.r)
        total += on_form.root_n**2 * np.nan_to_num(on_form.r)
    everywhere = (rival | backwards) & (n_forms != 1) & (n_sound == 0)  # such a doubt blames no form
    explained, parts = np.zeros(answers.n_versions, bool), []
    for k, (on_form, shift) in by_form.items():
        if adaptive:
            # The less a path's items say, the more nearly routing has fixed their sum, and set them against each other.
            min_r = 2 * _CLEAR_R if on_form.rescored else max(2 * _CLEAR_R, 4 * _CLEAR_R - 2 * _median(on_form.r))
            other_option, is_reversed = _doubts(on_form, critical, critical, min_r)
            flat = np.zeros(answers.n_versions, bool)
        else:
            elsewhere, gap = _against_others(on_form, total, weight * (n_forms > 1))
            flat = (on_form.r < _FLAT_R) & (elsewhere > _CLEAR_R + _FLAT_R) & (gap > critical)
            min_z = 2 if on_form.rescored else critical
            other_option, is_reversed = _doubts(on_form, min_z, min_z)
            is_reversed &= on_form.rescored | (elsewhere > _CLEAR_R)
            # A weaker rival is enough if it is chosen far more on this form, or if the item is at fault here anyway.
            other_option |= _doubts(on_form, 1, critical)[0] & (shift > critical)
            other_option |= _doubts(on_form, 2, critical)[0] & (flat | is_reversed)
        only_here = (n_forms == 1) & (on_form.root_n > 0)
        other_option, is_reversed = other_option | only_here & rival, is_reversed | only_here & backwards
        doubted = (other_option | is_reversed | flat) & ~everywhere
        explained |= doubted
        parts.append(_doubt_rows(answers, on_form, doubted, other_option, is_reversed, k))
    parts.append(_doubt_rows(answers, pooled, (rival | backwards) & ~explained, rival, backwards, -1))
    return pl.concat(parts).sort("order", maintain_order=True).drop("order")


def suggested_keys(doubts: pl.DataFrame) -> pl.DataFrame:
    """The table of `check_keys` by item: the key suggested by the most persons, and the forms that are in doubt."""
    by_item = doubts.sort("n", descending=True, maintain_order=True).group_by("item")
    forms = pl.col("form").drop_nulls().sort().str.join(", ").replace("", None)
    return by_item.agg(pl.col("suggested_key").drop_nulls().first(), doubted_on=forms)


def _routed(everyone: _Takers, groups: list[Ints]) -> bool:
    """Whether the forms' takers differ so much on the commonest items that the answers may have chosen the forms.

    On such a path the items that led to it correlate negatively, however sound they are.
    """
    answers = everyone.answers
    mean = ratio(answers.by_version(everyone.choosers * answers.score), everyone.takers)
    deviation, (between, n_forms) = answers.score - mean[answers.version], np.zeros((2, answers.n_versions))
    for persons in groups:
        choosers = everyone.chose.take(persons).sums(everyone.weight[persons], len(deviation))
        takers = answers.by_version(choosers)
        between += np.nan_to_num(ratio(answers.by_version(choosers * deviation) ** 2, takers))
        n_forms += takers > 0
    share = ratio(between, answers.by_version(everyone.choosers * deviation**2)) - ratio(n_forms - 1, everyone.n)
    return _median(share[n_forms == n_forms.max()]) > _ROUTED_SHARE


def _median(values: Floats) -> float:
    """The median of the finite values, or 0 if there are none."""
    return float(np.median(values[np.isfinite(values)])) if np.isfinite(values).any() else 0.0


def _doubts(found: _KeyEvidence, rival_z: float, reversed_z: float, min_r: float = _CLEAR_R) -> tuple[Flags, Flags]:
    """The versions with a rival to their key, and those on which abler persons score lower."""
    rival = (found.rival_r > np.maximum(np.nan_to_num(found.r), min_r)) & (found.rival_r * found.root_n > rival_z)
    return rival, (found.r < -min_r) & (found.r * found.root_n < -reversed_z)


def _against_others(on_form: _KeyEvidence, total: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Each version's correlation on the other forms, and the z by which it falls short here. Sums are of all forms.

    In a narrow or weak group every item says less, which is allowed for unless hardly any says anything.
    """
    here = on_form.root_n**2 * np.isfinite(on_form.r)
    others = np.maximum(weight - here, 0)
    elsewhere = ratio(total - here * np.nan_to_num(on_form.r), others)
    both = (here > 0) & np.isfinite(elsewhere)
    usual = float(ratio(np.median(on_form.r[both]), np.median(elsewhere[both]))) if both.sum() >= 4 else 1.0
    expected = elsewhere * (usual if 0.25 < usual < 1 else 1)
    return elsewhere, (expected - on_form.r) * np.sqrt(ratio(here * others, here + others))


def _rival_shift(everyone: _Takers, form: _Takers, rival: Ints) -> Floats:
    """The z of how much more the rival leads the key on this form than on the others.

    A weak group shifts on every item, so half the form's usual z is taken off.
    """
    answers = form.answers
    lead = (rival[answers.version] == np.arange(len(answers.version))) - 1.0 * (answers.score > 0)
    others = everyone.takers - form.takers
    here, total = answers.by_version(form.choosers * lead), answers.by_version(everyone.choosers * lead)
    squares = answers.by_version(everyone.choosers * lead**2)
    variance = ratio(squares, everyone.takers) - ratio(total, everyone.takers) ** 2
    variance *= answers.cells.kish_design_effect * (ratio(1, form.takers) + ratio(1, others * (everyone.n > form.n)))
    z = ratio(ratio(here, form.takers) - ratio(total - here, others), np.sqrt(np.maximum(variance, 0)))
    return z - max(_median(z), 0) / 2


def _doubt_rows(
    answers: _NumberedOptions, found: _KeyEvidence, doubted: Flags, rival: Flags, is_reversed: Flags, form: int
) -> pl.DataFrame:
    responses, options, at = answers.responses, answers.responses.options, np.flatnonzero(doubted)
    named = np.where(rival[at], 1.0, np.nan)
    return table(
        order=options.item[at],
        item=labels(responses.item_map.names, options.item[at]),
        form=labels(responses.forms.names, np.full(len(at), form)),
        problem=labels(["other_option", "reversed", "flat"], np.where(rival[at], 0, np.where(is_reversed[at], 1, 2))),
        n=found.n[at].astype(np.int64),
        key=["|".join(options.key[version]) or None for version in at],
        key_share=np.where(answers.keyed[at], found.key_share[at], np.nan),
        item_rest_r=found.r[at],
        suggested_key=labels(options.tokens, np.where(rival[at], answers.word[found.rival[at]], -1)),
        suggested_share=found.rival_share[at] * named,
        suggested_rest_r=found.rival_r[at] * named,
    )
