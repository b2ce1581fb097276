"""Global fit: Maydeu-Olivares and Joe's M2 (with polytomous items, Cai and Hansen's M2*), its RMSEA, and the SRMSR.

The margins are the items' means and products. With their residuals e, covariance L L' and derivatives D by the
parameters, M2 is the squared length of the part of `inverse(L) e` outside the columns of `inverse(L) D`. That is
chi-square for any choice of margins, so a long test can use some of its pairs, and for any consistent estimate.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas, lapack
from scipy.special import chdtr, chdtrc, chndtrinc

from itemlab.classical.cross_products import by_category
from itemlab.classical.pair_sums import find_pairs, pair_products
from itemlab.core.arrays import Flags, Floats, Ints, members, ratio, slices, starts, sum_by
from itemlab.core.jit import Float1D, Float3D, Int1D, kernel
from itemlab.irt.estimation.estimate import Estimate
from itemlab.irt.estimation.influence import NUDGE, nudged_items, nudged_populations
from itemlab.irt.model.items import ScoreCurves, TestletCurves
from itemlab.responses.cells import Cells

MAX_ITEMS, MIN_CLUSTERS = 500, 20  # for M2
_ROUTED = (
    "Persons were given items according to their earlier answers, so an item's takers are not the population, and "
    "the margins that M2 and SRMSR compare do not follow from the model."
)
MAX_MARGINS = 2600  # of a stratum: all the means and pairs of 71 items
_FULL_STRATA = 4  # with more strata than this each gets fewer margins, whose cost grows with their cube
_COVARIANCE_NODES = 41
_REDUNDANT = 1e-8  # a unit derivative this near to the span of the others costs no degree of freedom
_REPLICATES = 400  # groups of a survey's clusters
_GOLDEN = (np.sqrt(5) - 1) / 2

_PERSONS_PER_PAIR = 100  # for a pair of items to count, or in a small sample half as many as any pair has
MIN_PERSONS = 30
_MAX_STRATA, _SHARE_IN_STRATA = 40, 0.9
_SPARSE_BLANKS = 0.02  # the share of wholly blank margins under which sparse products are the faster
_MAX_ENTRIES = 1 << 22  # numbers held for some nodes at a time


class Stratum:
    """Some persons with one ability distribution, and the pairs of items that enough of them answered."""

    def __init__(self, cells: Cells, persons: Ints) -> None:
        if len(persons) < cells.n_persons:
            cells = replace(cells, rows=cells.rows.take(persons), survey=cells.survey_of(persons))
        self.persons, self.cells, item = persons, cells, cells.category_item
        totals = sum_by(item, cells.category_weights * cells.category_score)
        self.mean = np.nan_to_num(ratio(totals, cells.item_weights))  # of each item
        deviation = cells.category_score - self.mean[item]
        variance = ratio(sum_by(item, cells.category_weights * deviation**2), cells.item_weights)
        pairs, varies = find_pairs(cells, MIN_PERSONS), variance > 1e-12
        pairs = pairs.where((pairs.n >= MIN_PERSONS) & varies[pairs.first] & varies[pairs.second])
        pairs = pairs.where(pairs.n >= min(_PERSONS_PER_PAIR, pairs.n.max(initial=0) / 2))
        self.first, self.second, self.n = pairs.first, pairs.second, pairs.n  # each pair's items, and its persons
        self.covariance = pair_products(cells, pairs, by_category(cells, deviation)) / pair_products(cells, pairs, None)
        self.correlation = self.covariance / np.sqrt(variance[self.first] * variance[self.second])


def strata_of(fit: Estimate) -> list[Stratum]:
    """The strata are the population's groups; or the booklets, if covariates make too many groups; or everyone."""
    cells, population = fit.sample.cells, fit.sample.population
    parts: list[Ints] = [np.arange(cells.n_persons)]
    if population and len(population.design) > 1:
        for stratum in population.kind, fit.target.likelihood.layout.booklets.of_row.values.astype(np.int64):
            sizes = np.bincount(stratum)
            large = np.flatnonzero(sizes >= MIN_PERSONS)
            n_covered = sizes[sizes >= _PERSONS_PER_PAIR].sum()
            if len(large) <= _MAX_STRATA and n_covered >= _SHARE_IN_STRATA * cells.n_persons:
                place = np.full(len(sizes), -1)
                place[large] = np.arange(len(large))
                parts = members(place[stratum], len(large))
                break
    strata = [Stratum(cells, persons) for persons in parts]
    return [stratum for stratum in strata if len(stratum.first)]


def overlap(cells: Cells, first: Ints, second: Ints) -> Floats | float:
    """The factor from the covariance of two margins in one person to that of their means over those who answered them.

    It is `n_ab / (n_a n_b)`, or its weighted form. The margins are numbered as in `Margins`.
    """
    weight, rows = cells.weight, cells.rows
    used_items = np.flatnonzero(cells.item_counts)
    if len(rows.values) == cells.n_persons * len(used_items):
        return float(weight @ weight / weight.sum() ** 2)
    items, n_items = first[second == cells.n_items], int((second == cells.n_items).sum())
    column = np.full(cells.n_items + 1, n_items)  # the last column stands for the constant, and for unused items
    column[items] = np.arange(n_items)
    answered_by = np.ones((cells.n_persons, n_items + 1), bool)
    to_column = column[cells.category_item].astype(np.int32)
    for a, b in rows.slabs():
        start = rows.start[a : b + 1]
        columns = to_column[rows.values[start[0] : start[-1]]]
        slab = sparse.csr_array((np.ones(len(columns), bool), columns, start - start[0]), (b - a, n_items + 1))
        answered_by[a:b, :-1] = slab.toarray()[:, :-1]
    n_blanks = n_items + 1.0 - answered_by.sum(axis=1)
    few = np.sqrt(np.mean((n_blanks * (n_blanks + 1)) ** 2)) < _SPARSE_BLANKS * n_items * (n_items + 1)
    alone, together = (_by_blanks if few else _by_patterns)(answered_by, weight, column[first], column[second])
    together /= alone
    together /= alone[:, None]
    return together


def _by_patterns(answered_by: Flags, weight: Floats, first: Ints, second: Ints) -> tuple[Floats, Floats]:
    """The summed weight of those who answered each margin, and the summed squared weight of those with each two."""
    packed = np.packbits(answered_by, axis=1)
    _, example, pattern = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    total, root = sum_by(pattern, weight), np.sqrt(sum_by(pattern, weight**2))
    alone, together = np.zeros(len(first)), np.zeros((len(first), len(first)))
    for part in slices(len(example), 2048):
        patterns = answered_by[example[part]]
        has = patterns[:, first] & patterns[:, second]
        scaled = has * root[part, None].astype(np.float32)
        alone += total[part] @ has
        together += scaled.T @ scaled
    return alone, together


def _by_blanks(answered_by: Flags, weight: Floats, first: Ints, second: Ints) -> tuple[Floats, Floats]:
    """The same by inclusion and exclusion: with b for a blank, a pair is answered if `1 - b_i - b_j + b_i b_j` is 1."""
    n_items, n_margins = answered_by.shape[1] - 1, len(first)
    blank, pairs = sparse.csc_array(~answered_by[:, :-1]), np.arange(n_items, n_margins)
    both = blank[:, first[pairs]].multiply(blank[:, second[pairs]])
    terms = sparse.hstack([blank, both, sparse.csc_array(np.ones((len(answered_by), 1)))], format="csr")
    margins = np.arange(n_margins)
    row = np.concatenate([margins, margins, pairs, pairs])
    term = np.concatenate([np.full(n_margins, n_margins), first, second[pairs], pairs])
    sign = np.repeat([1.0, -1.0, -1.0, 1.0], [n_margins, n_margins, len(pairs), len(pairs)])
    answered = sparse.csr_array((sign, (row, term)), (n_margins, n_margins + 1))
    weighted = sparse.diags_array(weight) @ terms
    return answered @ (weight @ terms), answered @ ((weighted.T @ weighted) @ answered.T).toarray()


@dataclass(frozen=True, slots=True, eq=False)
class Margins:
    """Margin a is the product of the scores on `first[a]` and `second[a]`, each less its `centre`.

    One past the last item stands for the constant 1, so a margin with that as its second is an item's mean. The means
    come first, in the items' order.
    """

    first: Ints
    second: Ints
    centre: Floats
    persons: Ints  # whose ability distribution holds

    def expected(self, curves: ScoreCurves, weight: Floats) -> Floats:
        return self.with_means(curves, curves, weight)[self.first, self.second]

    def with_means(self, curves: ScoreCurves, other: ScoreCurves, weight: Floats) -> Floats:
        """The matrix `ScoreCurves.products`, with a last column for the constant that holds the items' means."""
        return np.column_stack([curves.products(other, weight, self.centre), curves.mean @ weight - self.centre])

    def within(self, testlet: TestletCurves) -> tuple[Ints, Ints, Ints]:
        """The margins that are pairs inside a testlet, and their two items' places in it."""
        pairs = np.flatnonzero(np.isin(self.first, testlet.items) & np.isin(self.second, testlet.items))
        first, second = (np.searchsorted(testlet.items, side[pairs]) for side in (self.first, self.second))
        return pairs, first, second


def margin_derivatives(fit: Estimate, curves: ScoreCurves, strata: list[Margins]) -> Floats:
    """The derivatives of the strata's expected margins by the free parameters, as [margin, parameter]."""
    items, structure, grid = fit.items, fit.structure, fit.grid
    weights = [fit.ability_weights(margins.persons) for margins in strata]
    base = [margins.with_means(curves, curves, weight) for margins, weight in zip(strata, weights, strict=True)]
    top, entries = starts([len(margins.first) for margins in strata]), []

    for index, params in nudged_items(fit):
        moved = np.append(index >= 0, False)
        nudged = ScoreCurves.of(items, params, grid)
        for margins, weight, before, first_row in zip(strata, weights, base, top, strict=False):
            change = (margins.with_means(nudged, curves, weight) - before) / NUDGE
            for item, partner in (margins.first, margins.second), (margins.second, margins.first):
                rows = np.flatnonzero(moved[item])
                entries.append((change[item[rows], partner[rows]], first_row + rows, index[item[rows]]))

    for param_index, moved_fit in nudged_populations(fit):
        same = np.array_equal(moved_fit.grid.abilities, grid.abilities)
        nudged = curves if same else ScoreCurves.of(items, fit.params, moved_fit.grid)
        for margins, before, first_row in zip(strata, base, top, strict=False):
            after = margins.expected(nudged, moved_fit.ability_weights(margins.persons))
            change = (after - before[margins.first, margins.second]) / NUDGE
            entries.append((change, first_row + np.arange(len(change)), np.full(len(change), param_index)))

    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    by_param = sparse.csr_array((values, (rows, columns)), (top[-1], len(fit.params)))
    return (by_param @ structure.jacobian(fit.x)).toarray()


def covariance_over_ability(margins: Margins, curves: ScoreCurves, weight: Floats) -> Floats:
    """The covariance of the margins' expectations given ability. Here and below, only the lower triangle is filled."""
    mean = np.vstack([curves.mean - margins.centre[:, None], np.ones(len(weight))])
    expected, out = margins.expected(curves, weight), np.zeros((len(margins.first),) * 2)
    inside = [margins.within(testlet) for testlet in curves.testlets]
    for nodes in slices(len(weight), _MAX_ENTRIES // len(margins.first)):
        values = mean[margins.first, nodes] * mean[margins.second, nodes] - expected[:, None]
        for testlet, (pairs, first, second) in zip(curves.testlets, inside, strict=True):
            deviation = testlet.deviation[:, :, nodes]
            values[pairs] += testlet.z_weight @ (deviation[first] * deviation[second])
        values *= np.sqrt(weight[nodes])
        out = blas.dsyrk(1.0, values.T, 1.0, out.T, trans=True, overwrite_c=True).T
    return out


def add_covariance_given_ability(margins: Margins, curves: ScoreCurves, weight: Floats, out: Floats) -> None:
    """Add the margins' covariance given ability, averaged over ability.

    Given ability, units (testlets and stand-alone items) are independent. A pair inside a testlet is taken as one
    further variable of that testlet, so that every margin multiplies two variables of different units.
    """
    n_items = constant = len(margins.centre)
    left, right = margins.first.copy(), margins.second.copy()
    inside = [margins.within(testlet) for testlet in curves.testlets]
    n_variables = n_items + 1 + sum(len(pairs) for pairs, _, _ in inside)
    unit, row, column = np.arange(n_variables), np.arange(n_variables), np.zeros(n_variables, np.int64)
    next_variable = next_row = n_items + 1
    variables = []
    for testlet, (pairs, _, _) in zip(curves.testlets, inside, strict=True):
        left[pairs], right[pairs] = next_variable + np.arange(len(pairs)), constant
        variables.append(its_variables := np.append(testlet.items, left[pairs]))
        unit[its_variables], column[its_variables] = its_variables[0], np.arange(len(its_variables))
        row[its_variables] = next_row + len(its_variables) * column[its_variables]
        next_variable, next_row = next_variable + len(pairs), next_row + len(its_variables) ** 2

    for nodes in slices(len(weight), max(_MAX_ENTRIES // next_row, 1)):
        n_nodes = nodes.stop - nodes.start
        mean, covariance = np.ones((n_variables, n_nodes)), np.zeros((next_row, n_nodes))
        mean[:n_items] = curves.mean[:, nodes] - margins.centre[:, None]
        covariance[:n_items] = curves.variance[:, nodes]
        for testlet, (_, first, second), its_variables in zip(curves.testlets, inside, variables, strict=True):
            mean[its_variables], block = _testlet_moments(testlet, mean[testlet.items], first, second, nodes)
            covariance[row[its_variables[0]] : row[its_variables[0]] + len(block)] = block
        node_weight = weight[nodes].copy()
        _add_product_covariances(left, right, unit, row, column, mean[None], covariance[None], node_weight, out[None])


def _testlet_moments(
    testlet: TestletCurves, item_mean: Floats, first: Ints, second: Ints, nodes: slice
) -> tuple[Floats, Floats]:
    """The means of a testlet's items and then these pairs, as [variable, node], and their flattened covariance.

    Given the testlet's effect each item is a unit, so the same kernel serves, with the effect's nodes as its nodes.
    """
    n_items, n_nodes = item_mean.shape
    mean, variance = np.ones((2, n_nodes, n_items + 1, len(testlet.z_weight)))
    mean[:, :-1] = (testlet.deviation[:, :, nodes] + item_mean[:, None]).transpose(2, 0, 1)
    variance[:, :-1], variance[:, -1] = testlet.variance[:, :, nodes].transpose(2, 0, 1), 0.0
    left, right = np.append(np.arange(n_items), first), np.append(np.full(n_items, n_items), second)
    given_effect = mean[:, left] * mean[:, right]
    expected = given_effect @ testlet.z_weight
    deviation = given_effect - expected[..., None]
    covariance = (deviation * testlet.z_weight) @ deviation.transpose(0, 2, 1)
    each = np.arange(n_items + 1)
    _add_product_covariances(left, right, each, each, np.zeros_like(each), mean, variance, testlet.z_weight, covariance)
    return expected.T, covariance.reshape(n_nodes, -1).T


@kernel
def _add_product_covariances(
    left: Int1D,
    right: Int1D,
    unit: Int1D,
    row: Int1D,
    column: Int1D,
    mean: Float3D,
    covariance: Float3D,
    weight: Float1D,
    out: Float3D,
) -> None:
    """Add to `out[case, a, b]` the covariance of products a and b <= a at each node, averaged by the nodes' weights.

    Product a multiplies the variables `left[a]` and `right[a]`, which are of different units. Variable u has the mean
    `mean[case, u, node]`, and `covariance[case, row[u] + column[v], node]` with a variable v <= u of its unit.
    """
    for case in range(len(out)):
        m, c = mean[case], covariance[case]
        for a in range(len(left)):
            for b in range(a + 1):
                u, v, x, y = left[a], right[a], left[b], right[b]
                if unit[u] == unit[y] or unit[v] == unit[x]:
                    x, y = y, x
                if unit[u] != unit[x]:
                    if unit[v] != unit[y]:
                        continue
                    u, v, x, y = v, u, y, x
                # u and x share a unit, and v and y may share another.
                ux, total = row[max(u, x)] + column[min(u, x)], 0.0
                if unit[v] == unit[y]:
                    vy = row[max(v, y)] + column[min(v, y)]
                    for q in range(len(weight)):
                        both = c[ux, q] * (c[vy, q] + m[v, q] * m[y, q]) + c[vy, q] * m[u, q] * m[x, q]
                        total += weight[q] * both
                else:
                    for q in range(len(weight)):
                        total += weight[q] * c[ux, q] * m[v, q] * m[y, q]
                out[case, a, b] += total


@dataclass(frozen=True, slots=True)
class GlobalFit:
    """A figure that is not valid is None, and `reason` says why. The RMSEA's interval is the customary 90% one."""

    m2: float | None = None
    df: int | None = None
    p_value: float | None = None
    rmsea: float | None = None
    rmsea_low: float | None = None
    rmsea_high: float | None = None
    srmsr: float | None = None
    srmsr_by_chance: float | None = None  # about the most that sampling alone gives
    n_pairs: int | None = None  # of items, in the SRMSR
    share_of_pairs_in_m2: float | None = None
    reason: str | None = None

    def record(self) -> dict[str, Any]:
        return asdict(self)


def global_fit(fit: Estimate, *, routed: bool) -> GlobalFit:
    """The indices of a fit. None is valid if the test was `routed`, that is, adaptive or multistage."""
    if routed:
        return GlobalFit(reason=_ROUTED)
    if not (strata := strata_of(fit)):
        return GlobalFit(reason=f"No two items were answered by {MIN_PERSONS} of the same persons.")
    curves = ScoreCurves.of(fit.items, fit.params, fit.grid)
    found = _srmsr(fit, curves, strata)
    if len(fit.items) > MAX_ITEMS:
        return replace(found, reason=f"M2 is worked out for up to {MAX_ITEMS} items.")
    if (survey := fit.sample.cells.survey) and survey.n_clusters < MIN_CLUSTERS:
        return replace(found, reason=f"M2 needs at least {MIN_CLUSTERS} clusters.")
    if not fit.converged:
        return replace(found, reason="M2 needs a fit that converged.")
    if (test := _m2_test(fit, curves, strata)) is None:
        return replace(found, reason="M2 cannot be worked out, because some items are all but identical or constant.")
    if test.df < 1:
        return replace(found, reason="M2 needs more means and pairs of items than the model has parameters.")
    noncentrality = np.array([_noncentrality(test.value, test.df, below) for below in (0.95, 0.05)])
    low, high = np.sqrt(noncentrality / (test.df * test.n_persons)).tolist()
    return replace(
        found,
        m2=test.value,
        df=test.df,
        p_value=float(chdtrc(test.df, test.value)),
        rmsea=float(np.sqrt(max(test.value / test.df - 1, 0) / (test.n_persons - 1))),
        rmsea_low=low,
        rmsea_high=high,
        share_of_pairs_in_m2=test.n_pairs / sum(len(stratum.first) for stratum in strata),
    )


def _srmsr(fit: Estimate, curves: ScoreCurves, strata: list[Stratum]) -> GlobalFit:
    """The root mean square of observed less fitted correlations. A pair's residual is first averaged over strata."""
    pairs, residuals, sizes = [], [], []
    for stratum in strata:
        first, second = stratum.first, stratum.second
        pairs.append(first * len(fit.items) + second)
        residuals.append(stratum.correlation - curves.correlations(fit.ability_weights(stratum.persons), first, second))
        sizes.append(stratum.n * stratum.cells.weight.mean() / stratum.cells.kish_design_effect)
    pair = np.unique(np.concatenate(pairs), return_inverse=True)[1]
    n = np.concatenate(sizes)
    total = sum_by(pair, n)
    residual = sum_by(pair, n * np.concatenate(residuals)) / total
    srmsr, by_chance = np.sqrt([np.mean(residual**2), np.mean(1 / total)]).tolist()
    return GlobalFit(srmsr=srmsr, srmsr_by_chance=by_chance, n_pairs=len(total))


def _noncentrality(value: float, df: int, below: float) -> float:
    """The noncentrality at which a chi-square is under `value` with probability `below`; 0 if there is none."""
    return float(chndtrinc(value, df, below)) if chdtr(df, value) > below else 0.0


@dataclass(frozen=True, slots=True)
class _M2Test:
    value: float
    df: int
    n_persons: float  # behind a margin on average, allowing for a survey's design
    n_pairs: int  # used, counted in each stratum


def _m2_test(fit: Estimate, curves: ScoreCurves, strata: list[Stratum]) -> _M2Test | None:
    """M2, or None if the margins' covariance is singular. `curves` are on the fit's grid."""
    max_margins = int(MAX_MARGINS * min(_FULL_STRATA / len(strata), 1) ** (1 / 3))
    chosen = [_choose_margins(stratum, max_margins) for stratum in strata]
    derivatives = margin_derivatives(fit, curves, [margins for margins, _ in chosen])
    coarse = fit.grid.evenly(_COVARIANCE_NODES)
    coarse_curves, survey = ScoreCurves.of(fit.items, fit.params, coarse), fit.sample.cells.survey
    replicate = np.unique(survey.cluster, return_inverse=True)[1] % _REPLICATES if survey else None
    first_row, whitened, sizes = starts([len(observed) for _, observed in chosen]), [], []
    for k, (stratum, (margins, observed)) in enumerate(zip(strata, chosen, strict=True)):
        weight = fit.ability_weights(stratum.persons)
        covariance = covariance_over_ability(margins, curves, weight)
        coarse_weight = fit.ability_weights(stratum.persons, coarse)
        add_covariance_given_ability(margins, coarse_curves, coarse_weight, covariance)
        shared = overlap(stratum.cells, margins.first, margins.second)
        covariance *= shared
        sizes.append(1 / np.broadcast_to(shared, covariance.shape).diagonal())
        columns = [derivatives[first_row[k] : first_row[k + 1]], observed - margins.expected(curves, weight)]
        if replicate is not None:
            groups = members(replicate[stratum.persons], int(replicate.max()) + 1)
            columns.append(_by_replicate(stratum, margins, observed, groups))
        root, failed = lapack.dpotrf(covariance.T, overwrite_a=True, clean=False)
        if failed:
            return None
        whitened.append(linalg.solve_triangular(root, np.column_stack(columns), trans="T", check_finite=False))
    products, rank = _unexplained(*np.hsplit(np.vstack(whitened), [len(fit.x)]))
    value, df, n_persons = float(products[0, 0]), int(first_row[-1]) - rank, float(np.concatenate(sizes).mean())
    if survey and df:
        mean, variance = _design_moments(products[1:, 1:])
        scale = np.sqrt(2 * df / variance)
        value, n_persons = df + scale * (value - mean), n_persons * scale
    n_pairs = sum(int((margins.second < len(fit.items)).sum()) for margins, _ in chosen)
    return _M2Test(max(value, 0.0), df, n_persons, n_pairs)


def _choose_margins(stratum: Stratum, max_margins: int) -> tuple[Margins, Floats]:
    """A stratum's means and pairs, with their observed values. Too many pairs are thinned evenly."""
    items, pairs = np.union1d(stratum.first, stratum.second), np.arange(len(stratum.first))
    pairs = np.sort(np.argsort(pairs * _GOLDEN % 1)[: max(max_margins - len(items), 3 * len(items))])
    first = np.append(items, stratum.first[pairs])
    second = np.append(np.full(len(items), len(stratum.mean)), stratum.second[pairs])
    observed = np.append(np.zeros(len(items)), stratum.covariance[pairs])
    return Margins(first, second, stratum.mean, stratum.persons), observed


def _by_replicate(stratum: Stratum, margins: Margins, observed: Floats, groups: list[Ints]) -> Floats:
    """How far each group of persons moves the observed margins, as [margin, group]."""
    cells, items = stratum.cells, np.arange(stratum.cells.n_items)
    centred = np.append(cells.category_score - margins.centre[cells.category_item], 0.0)
    totals, weights = np.zeros((2, len(observed), len(groups)))
    for g, persons in enumerate(groups):
        categories = cells.matrix(items, persons)
        for out, values in (totals, centred[categories]), (weights, categories >= 0):
            with_constant = np.column_stack([values, np.ones(len(persons))])
            out[:, g] = ((with_constant.T * cells.weight[persons]) @ with_constant)[margins.first, margins.second]
    return (totals - observed[:, None] * weights) / weights.sum(axis=1, keepdims=True)


def _design_moments(products: Floats) -> tuple[float, float]:
    """A survey's statistic under a true model: its mean, and its variance about that estimate of the mean.

    `products` are those of the replicates' residuals. The statistic is then shifted and scaled to a chi-square's mean
    and variance, which is a second-order Rao-Scott correction.
    """
    n = len(products)
    squared_eigenvalues = n**3 / (n - 2) * products[np.triu_indices(n, 1)].var()  # of the residuals' covariance
    return float(np.trace(products)) * n / (n - 1), float(2 * squared_eigenvalues) * n / (n - 1)


def _unexplained(derivatives: Floats, residuals: Floats) -> tuple[Floats, int]:
    """The products of the residuals' parts outside the derivatives' span, and the dimension of that span."""
    length = np.linalg.norm(derivatives, axis=0)
    unit = derivatives[:, length > 0] / length[length > 0]
    explained, triangle, _ = linalg.qr_multiply(unit, residuals.T, mode="right", pivoting=True)
    rank = int((np.abs(np.diag(triangle)) > _REDUNDANT).sum())
    return residuals.T @ residuals - explained[:, :rank] @ explained[:, :rank].T, rank
