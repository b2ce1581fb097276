"""The findings on rater agreement, and its sections of a chapter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from itemlab.core.arrays import Flags, Ints
from itemlab.core.errors import counted
from itemlab.core.findings import Finding
from itemlab.core.spelling import option
from itemlab.report.charts import forest
from itemlab.report.document import Section
from itemlab.report.formats import half_up
from itemlab.report.layout import Part, numbered_chart, numbered_section
from itemlab.report.next_steps import Steps
from itemlab.report.small_groups import MIN_PERSONS, hide_in_rows, hide_linked, small
from itemlab.report.subtotals import ALL
from itemlab.report.tabulation import Columns, headings, numbered_table, numbers

ROUNDING = 1e-12  # a figure this close to a criterion reaches it
_STATISTIC_NAMES = {
    "agreement": "exact agreement",
    "kappa": "kappa",
    "kappa_linear": "linear kappa",
    "kappa_quadratic": "quadratic kappa",
    "icc": "ICC",
}
_MAX_ROWS_DRAWN = 40
_RECEIVED, _USABLE, _DROPPED, _FIRST_REASON = range(4)  # the columns of a `_CountTable`


@dataclass(frozen=True, slots=True, eq=False)
class _CountTable:
    """The counts of samples or of observations. The first row is of them all."""

    kind: str
    parts: pl.DataFrame  # each row's `by` and `value`
    reasons: list[str]
    n: Ints  # [part, column]
    hidden: Flags  # [part, column]

    @property
    def shows_all_usable(self) -> bool:
        """Whether the page shows that none was dropped. A count that is suppressed shows nothing."""
        return not (self.n[0, _DROPPED] or self.hidden[0, _DROPPED] or self.n[0, _RECEIVED] < MIN_PERSONS)

    def headline(self) -> str:
        received, usable = self.n[0, [_RECEIVED, _USABLE]].tolist()
        if received < MIN_PERSONS:
            return f"Fewer than {MIN_PERSONS} {self.kind} were received"
        if self.hidden[0, _RECEIVED]:
            text = f"The number of {self.kind} received is suppressed, since it would reveal a small count"
            of_usable = f"; {usable:,} were usable"
        else:
            text = f"{counted(received, self.kind.removesuffix('s'))} were received"
            of_usable = f", and {usable:,} ({half_up(100 * usable / received)}%) were usable"
        return text if self.hidden[0, _USABLE] else text + of_usable

    def table(self) -> Part:
        titles = ["Received", "Usable", "Dropped", *(f"Dropped: {reason}" for reason in self.reasons)]
        names = list(map(str, range(len(titles))))
        labels = headings(["by", "value"] if len(self.parts) > 1 else [])
        return numbered_table(
            f"{self.kind.capitalize()} received, usable and dropped",
            self.parts.with_columns(map(pl.Series, names, self.n.T)),
            {**labels, **numbers(",d", **dict(zip(names, titles, strict=True)))},
            says=self.headline(),
            note="Each is counted under the first reason that applies." if len(self.reasons) > 1 else None,
            hidden=dict(zip(names, self.hidden.T, strict=True)),
        )


def _count_tables(counts: pl.DataFrame, summary: Mapping[str, Any]) -> dict[str, _CountTable]:
    tables = {}
    for (kind,), rows in counts.partition_by("kind", as_dict=True).items():
        reasons = rows["reason"].drop_nulls().unique(maintain_order=True).to_list()
        width = _FIRST_REASON + len(reasons)
        n, parts = rows["n"].to_numpy().reshape(-1, width), rows.gather_every(width).select("by", "value")
        # Agreement and its interval give away the usable count, so hiding that count costs the whole row of figures.
        cost_of_hiding = np.zeros(n.shape, np.int64)
        if kind == "samples" and "ratings" in summary["inputs"]:
            cost_of_hiding[:, _USABLE] = 2
        cost_of_hiding[0, :_FIRST_REASON] += 1  # the headline
        hidden = hide_linked(n.ravel(), _known_sums(parts, width, summary["nested"][kind]), cost_of_hiding.ravel())
        tables[kind] = _CountTable(kind, parts, reasons, n, hidden.reshape(n.shape))
    return tables


def _known_sums(parts: pl.DataFrame, width: int, nested: list[dict[str, Any]]) -> list[tuple[int, list[int]]]:
    """Each cell that a reader knows to be a total, with the cells that add up to it. Cells are numbered by row."""
    cell = np.arange(len(parts) * width).reshape(-1, width)
    sums = [(row[_RECEIVED], [row[_USABLE], row[_DROPPED]]) for row in cell.tolist()]
    if width > _FIRST_REASON:
        sums += [(row[_DROPPED], row[_FIRST_REASON:]) for row in cell.tolist()]
    for name in parts["by"].unique(maintain_order=True)[1:]:
        sums += [(k, cell[(parts["by"] == name).to_numpy(), k].tolist()) for k in range(width)]
    row_of = {part: row for row, part in enumerate(parts.iter_rows())}
    for whole in nested:
        inner = [row_of[whole["parts_by"], value] for value in whole["parts"]]
        sums += [(cell[row_of[whole["by"], whole["value"]], k], cell[inner, k].tolist()) for k in range(width)]
    return sums


def _hidden_rows(agreement: pl.DataFrame, count_tables: Mapping[str, _CountTable]) -> Flags:
    """The rows whose counts must be hidden, and so their figures: a percentage and its interval give the count."""
    n = agreement["n_samples"].to_numpy()
    if not len(n):
        return small(n)
    samples = count_tables["samples"]
    hidden_parts = set(samples.parts.filter(samples.hidden[:, _USABLE]).iter_rows())
    hidden = np.array([part in hidden_parts for part in agreement.select("by", "value").iter_rows()], bool) | small(n)
    for name in set(agreement["by"]) - set(samples.parts["by"]):  # by item, the pairs add up to those overall
        rows = (agreement["by"] == name).to_numpy()
        hidden[rows] |= hide_in_rows(n[rows]) | hidden[0]
    return hidden


def _row_label(row: Mapping[str, Any]) -> str:
    return "overall" if row["by"] == ALL else f"{row['by']} {row['value']}"


def _unit(statistic: str) -> str:
    return "%" if statistic == "agreement" else ""


def _figure(row: Mapping[str, Any], statistic: str, limit: float = np.inf) -> str:
    """With as many decimals as it takes to stay under `limit`."""
    usual = 1 if statistic == "agreement" else 2
    decimals = next((k for k in range(usual, 5) if half_up(row[statistic], k) < limit), 5)
    return f"{half_up(row[statistic], decimals)}{_unit(statistic)}"


def agreement_findings(agreement: pl.DataFrame, counts: pl.DataFrame, summary: Mapping[str, Any]) -> list[Finding]:
    """The findings, which name every missed criterion."""
    findings, count_tables = [], _count_tables(counts, summary)
    rows = agreement.with_columns(hidden=_hidden_rows(agreement, count_tables))
    if len(rows := rows.filter(pl.col("n_samples") >= MIN_PERSONS)):
        findings.append(_overall_finding(rows.row(0, named=True)))
        findings += [_criterion_finding(rows, len(agreement), *criterion) for criterion in summary["criteria"].items()]
    elif "ratings" in summary["inputs"]:
        sentence = f"Fewer than {MIN_PERSONS} usable samples have two ratings, so no agreement is shown."
        findings.append(Finding("too_few_samples", sentence))
    return findings + [
        Finding("received", f"{table.headline()}.", kind=kind, all_usable=table.shows_all_usable)
        for kind, table in count_tables.items()
    ]


def agreement_steps(findings: Sequence[Finding]) -> Steps:
    missed = [finding.fields["n_missed"] for finding in findings if finding.code == "agreement_criterion"]
    retrain = "sharpen the scoring guide, retrain the raters and rate a new sample."
    judgement = f"Set these figures against your programme's criterion. Where they fall short, {retrain}"
    if any(missed):
        judgement = f"Where a criterion is missed, {retrain}"
    elif missed:
        judgement = "Cite these tables as evidence that the ratings are reliable."
    more = "Have more samples rated twice, and run again."
    all_usable = all(finding.fields["all_usable"] for finding in findings if finding.code == "received")
    dropped = "If cases were dropped, check in the table of what was received that they are not of one kind."
    return {
        "overall_agreement": judgement,
        "agreement_suppressed": more,
        "too_few_samples": more,
        "received": None if all_usable else dropped,
    }


def _overall_finding(row: Mapping[str, Any]) -> Finding:
    if row["hidden"]:
        sentence = "The overall agreement is suppressed, since it would reveal a small count of samples."
        return Finding("agreement_suppressed", sentence)
    text = f"Raters agreed exactly in {_figure(row, 'agreement')} of {row['n_pairs']:,} pairs of ratings."
    for statistic, subject, authors in ("kappa", "Kappa", "Landis and Koch"), ("icc", "The ICC", "Cicchetti"):
        if row[statistic] is not None:
            low, high = row[f"{statistic}_low"], row[f"{statistic}_high"]
            interval = "" if low is None else f" (95% interval {low:.2f} to {high:.2f})"
            band = row[f"{statistic}_band"]
            text += f" {subject} is {_figure(row, statistic)}{interval}, which is {band} by the bands of {authors}."
    return Finding("overall_agreement", text)


def _criterion_finding(rows: pl.DataFrame, n_rows: int, statistic: str, limit: float) -> Finding:
    """`rows` are those of the `n_rows` that have enough samples to be judged."""
    missed = [
        _row_label(row) if row["hidden"] else f"{_row_label(row)}, {_figure(row, statistic, limit)}"
        for row in rows.filter(pl.col(statistic) < limit - ROUNDING).iter_rows(named=True)
    ]
    n_judged = rows[statistic].count()
    text = f"The criterion of {limit:g}{_unit(statistic)} for {_STATISTIC_NAMES[statistic]} is "
    text += f"missed: {'; '.join(missed)}." if missed else f"reached in {counted(n_judged, 'row')}, and missed in none."
    if n_judged < n_rows:
        text += f" It could not be judged in {counted(n_rows - n_judged, 'row')}."
    return Finding("agreement_criterion", text, statistic=statistic, n_missed=len(missed))


def agreement_sections(agreement: pl.DataFrame, counts: pl.DataFrame, summary: Mapping[str, Any]) -> list[Section]:
    count_tables = _count_tables(counts, summary)
    title = " and ".join(count_tables).capitalize()
    sections = [numbered_section(title, [counts.table() for counts in count_tables.values()])]
    if len(agreement):
        sections.append(_agreement_section(agreement, _hidden_rows(agreement, count_tables), summary))
    return sections


def _with_interval(name: str, heading: str, style: str = ".2f") -> Columns:
    return numbers(style, **{name: heading, f"{name}_low": "95% low", f"{name}_high": "95% high"})


def _agreement_section(agreement: pl.DataFrame, hidden_rows: Flags, summary: Mapping[str, Any]) -> Section:
    hidden = dict.fromkeys(agreement.columns[2:], hidden_rows) | {"missed": small(agreement["n_samples"].to_numpy())}
    labels = {**headings(["by", "value"]), **numbers(",d", n_samples="Samples", n_pairs="Pairs")}
    undefined = "Kappa is undefined where both raters gave one and the same rating throughout."
    nominal = numbered_table(
        "Exact agreement and Cohen's kappa",
        agreement,
        {
            **labels,
            **_with_interval("agreement", "Exact, %", ".1f"),
            **_with_interval("kappa", "Kappa"),
            "kappa_band": "Band",
            **({"missed": "Criteria missed"} if summary["criteria"] else {}),
        },
        says="A sample is one person's work, and a pair is two ratings of it on one item. The bands that put kappa "
        "into words are those of Landis and Koch",
        note=undefined if agreement["kappa"].has_nulls() else None,
        hidden=hidden,
    )
    shown = agreement.filter(~hidden_rows)
    ordinal = shown["kappa_linear"].count() > 0 and numbered_table(
        "Weighted kappa and the intraclass correlation",
        agreement,
        {
            **labels,
            **_with_interval("kappa_linear", "Linear kappa"),
            **_with_interval("kappa_quadratic", "Quadratic kappa"),
            **_with_interval("icc", "ICC"),
            "icc_band": "Band",
        },
        says="These count a near miss as better than a far one. The ICC is the one-way random-effects one, with "
        "Cicchetti's bands",
        hidden=hidden,
    )
    unordered = (agreement["kappa_linear"].is_null() & agreement["kappa"].is_not_null()).any() and (
        f"Some ratings are words in no known order, and have no weighted kappa or ICC. {option('scale')} gives their "
        "order."
    )
    method = _pairing_method(agreement, summary["settings"]["reference"])
    chart = _kappa_chart(shown, summary["criteria"].get("kappa"))
    return numbered_section("Rater agreement", method, nominal, chart, ordinal, unordered, name="agreement")


def _pairing_method(agreement: pl.DataFrame, reference: str | None) -> str:
    text = (
        f"Each rating by {reference} was paired with another rater's, drawn at random where there were several."
        if reference
        else "Two ratings of each response were paired, drawn at random where there were more."
    )
    text += (
        " Each option of a multi-select item counts as an item scored 0 or 1. Intervals are 95% ones. They assume a "
        "simple random sample, and allow for several items on one sample."
    )
    if (agreement["n_pairs"] > agreement["n_samples"]).any():
        text += (
            " A row that pools items counts the differences between them as agreement, so its kappa and ICC can "
            "exceed every item's."
        )
    return text


def _kappa_chart(agreement: pl.DataFrame, criterion: float | None) -> Part:
    rows = agreement.drop_nulls("kappa_low").head(_MAX_ROWS_DRAWN)
    if len(rows) < 2:
        return None
    misses = rows["kappa"] < (-np.inf if criterion is None else criterion)
    labels = list(map(_row_label, rows.iter_rows(named=True)))
    figure = forest(labels, rows.select("kappa", "kappa_low", "kappa_high", marked=misses), "Kappa", criterion)
    note = None if criterion is None else "The dotted line is the criterion."
    return numbered_chart("Kappa with 95% intervals", figure, note=note)
