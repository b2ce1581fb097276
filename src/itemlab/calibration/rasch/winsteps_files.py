"""IFILE, PFILE and SFILE in Winsteps' layout."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import polars as pl

from itemlab.core.arrays import Floats, Ints, numbered
from itemlab.rasch.measures import Measures, point_correlations
from itemlab.responses.responses import Responses
from itemlab.responses.winsteps.run import NULL_STEP, FileStyle
from itemlab.tables.csv_files import guard_formulas

_WIDTHS = {"ENTRY": 5, "MEASURE": 8, "ST": 3, "COUNT": 8, "SCORE": 9}
_WIDTHS |= dict.fromkeys(["MODLSE", "IN.MSQ", "INZSTD", "OUTMSQ", "OUTZST", "DISPL", "PTMA", "WEIGHT"], 7)
_WIDTHS |= {"OBSMA": 6, "EXPMA": 6}
_EXTREMES = "lowest score", "highest score"
_STATUS_CODES = {"estimated": 1, "anchored": 2, **dict.fromkeys(_EXTREMES, -1), "no responses": -2, "inestimable": -4}


def winsteps_files(measures: Measures, responses: Responses, taken: Collection[str]) -> dict[str, str]:
    """The three files' texts by name. A name that is among those `taken` gets a prefix."""
    run, units = responses.run, measures.units
    style = run.style if run else FileStyle(responses.origins["responses"].name)
    entry, item_labels, deleted_items = np.arange(len(units.names)), list(units.names), []
    if run and len(units.names) == responses.n_items:  # summed testlets have no entry numbers in the control file
        entry, deleted_items = np.array(run.entry), list(run.deleted_items)
        item_labels = [run.labels[k] or name for k, name in zip(entry.tolist(), units.names, strict=True)]
    item_r, person_r = _correlations(measures, style.correlation)
    items = measures.items.with_columns(
        entry=entry + 1, name=pl.Series(item_labels), r=item_r, deleted=np.isin(entry, deleted_items)
    )
    order = np.arange(responses.n_persons)
    persons = measures.persons.with_columns(
        entry=order + 1,
        name=responses.persons["label" if run else "person"],
        r=person_r,
        weight=1.0,
        deleted=np.isin(order, list(run.deleted_persons if run else ())),
    )
    of_items, of_persons = _EXTREMES if measures.unit > 0 else reversed(_EXTREMES)
    texts = (
        _measure_file(items.sort("entry"), style, style.nouns[0], higher_extreme=of_items),
        _measure_file(persons, style, style.nouns[1], higher_extreme=of_persons),
        _structure_file(measures, entry + 1, style),
    )
    files: dict[str, str] = {}
    for name, text in zip(style.names, texts, strict=True):
        while name.casefold() in {other.casefold() for other in (*taken, *files)}:
            name = f"winsteps_{name}"
        files[name] = "\n".join([*text, ""])
    return files


def _correlations(measures: Measures, kind: str) -> tuple[Floats, Floats]:
    """The items' and the persons' point-measure or point-biserial correlations, as the control file asks."""
    if kind == "measure":
        return measures.items["point_measure_r"].to_numpy(), measures.persons["point_measure_r"].to_numpy()
    totals = (frame["score"].to_numpy().astype(float) for frame in (measures.persons, measures.items))
    return point_correlations(measures.units.cells, *totals, exclude_self=kind == "excluding")


def _measure_file(frame: pl.DataFrame, style: FileStyle, noun: str, higher_extreme: str) -> Iterable[str]:
    """The lines of an IFILE or a PFILE.

    Status 0 is the extreme with the higher measure, and -1 the other. Extremes get Winsteps' placeholder fit.
    """
    codes = _STATUS_CODES | {higher_extreme: 0}
    status = pl.when("deleted").then(-3).otherwise(pl.col("status").replace_strict(codes))
    suffix = "" if style.total_score else "_not_extreme"

    def padded(title: str, text: pl.Expr) -> pl.Expr:
        return text if style.separator else (text if title == "ENTRY" else " " + text).str.pad_start(_WIDTHS[title])

    def field(title: str, column: pl.Expr, decimals: int, absent: float = 0.0) -> pl.Series:
        """A column as Winsteps prints it, with no zero before the point. Each distinct value is formatted once."""
        known = column.cast(pl.Float64).fill_nan(None).fill_null(absent).clip(-1e9, 1e9)
        values = frame.select(known.round(decimals, "half_away_from_zero")).to_series().to_numpy()
        steps, place = numbered(np.rint((values - values.min()) * 10.0**decimals))
        distinct = np.empty(len(steps))
        distinct[place] = values
        text = pl.lit(pl.Series(distinct)).cast(pl.Decimal(38, decimals)).cast(pl.String)
        text = text.str.strip_prefix("0").str.replace("-0.", "-.", literal=True) if decimals else text
        return pl.select(padded(title, text)).to_series().gather(place)

    fields = [
        padded("ENTRY", pl.col("entry").cast(pl.String)),
        field("MEASURE", pl.col("measure"), style.decimals),
        field("ST", status, 0),
        field("COUNT", pl.col(f"count{suffix}"), 1),
        field("SCORE", pl.col(f"score{suffix}"), 1),
        field("MODLSE", pl.col("se"), style.decimals),
        field("IN.MSQ", pl.col("infit_mnsq"), 2, absent=1.0),
        field("INZSTD", pl.col("infit_zstd"), 2),
        field("OUTMSQ", pl.col("outfit_mnsq"), 2, absent=1.0),
        field("OUTZST", pl.col("outfit_zstd"), 2),
        field("DISPL", pl.col("displacement"), style.decimals),
        field("PTMA", pl.col("r"), 2),
        field("WEIGHT", pl.col("weight"), 2),
        field("OBSMA", 100 * pl.col("match_observed"), 1, absent=100.0),
        field("EXPMA", 100 * pl.col("match_expected"), 1, absent=100.0),
    ]
    name = pl.col("name").fill_null("").str.replace_all(r"\s", " ")
    mark = pl.when((status < 1) & style.headings).then(pl.lit(";")).otherwise(pl.lit("" if style.separator else " "))
    titles = ["PTBS" if title == "PTMA" and style.correlation != "measure" else title for title in _WIDTHS]
    if style.separator:
        quoted = '"' + guard_formulas(name).str.replace_all('"', '""') + '"'
        line = mark + pl.concat_str([*fields, quoted], separator=style.separator)
        heading = style.separator.join([*titles, "NAME"])
    else:
        line = pl.concat_str([mark, *fields, pl.lit(" "), name])
        heading = "".join(title.rjust(width) for title, width in zip(titles, _WIDTHS.values(), strict=True)) + " NAME"
    title = " ".join(f"; {noun} {style.title}".replace(style.separator or " ", " ").replace('"', "").split())
    return [*([title, f";{heading}"] if style.headings else []), frame.select(line.str.join("\n")).item()]


def andrich_thresholds(steps: Ints, cumulative: Floats) -> Floats:
    """The threshold into each category from 0 to the top, from their sums up to the `steps` that were observed.

    Winsteps bars a category that nobody got by a very high threshold into it, and an equally low one out of it.
    """
    every_step = np.arange(steps[-1] + 1)
    return np.diff(np.interp(every_step, steps, cumulative) + NULL_STEP * ~np.isin(every_step, steps), prepend=0)


def _structure_file(measures: Measures, entry: Ints, style: FileStyle) -> Iterator[str]:
    """Each scale's thresholds, in the form that SAFILE= reads."""
    solution, scales = measures.solution, measures.solution.scales
    group, measured = solution.design.group, np.flatnonzero(np.isfinite(solution.curves.measure))
    with_item = style.item_in_sfile or len(set(group.tolist())) > 1
    if style.headings:
        yield "; STRUCTURE MEASURE ANCHOR FILE"
        yield f"; {'ITEM ' if with_item else ''}CATEGORY Rasch-Andrich threshold MEASURE"
    for i in np.sort(measured[np.unique(group[measured], return_index=True)[1]]):
        span = scales.categories(i)
        thresholds = andrich_thresholds(scales.step[span], solution.curves.cumulative[scales.shared[span]])
        scores = (
            scales.score[span] if solution.design.close_gaps else scales.score[span][0] + np.arange(len(thresholds))
        )
        for score, threshold in zip(scores, thresholds * measures.unit, strict=True):
            fields = [str(score), f"{round(threshold, style.decimals) + 0:.{style.decimals}f}"]  # adding 0 clears a -0
            if with_item:
                fields.insert(0, str(entry[i]))
            yield style.separator.join(fields) if style.separator else "".join(f" {field:>7}" for field in fields)
