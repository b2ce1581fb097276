"""Figures of the validity chapter, as `charts` makes them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from itemlab.core.tables import plain
from itemlab.report.charts import ACTUAL, MARKED, Figure, axes, chooser, plain_label, plain_labels, rule

PANELS, MOST_CURVES = 12, 1000
_KEY = ("item", "variable", "focal")


def _curve_traces(own: pl.DataFrame) -> list[Figure]:
    """The reference group's points and line, then the focal group's."""
    traces = []
    for name, colour, symbol, dash, is_focal in (
        ("reference", ACTUAL, "circle", "solid", False),
        ("focal", MARKED, "diamond", "dash", True),
    ):
        rows = own.filter((own["group"] == own["focal"]) == is_focal)
        points, line = rows.drop_nulls("observed"), rows.drop_nulls("fitted")
        n = points["n"].to_numpy()
        marker = {
            "color": colour,
            "symbol": symbol,
            "opacity": 0.6,
            "size": (3 + 6 * np.sqrt(n / n.max(initial=1))).round(1),
        }
        for part, column, look in (
            (points, "observed", {"mode": "markers", "marker": marker}),
            (line, "fitted", {"mode": "lines", "line": {"color": colour, "dash": dash}}),
        ):
            xy = {"x": part["matching_score"].to_numpy().round(2), "y": part[column].to_numpy().round(3)}
            traces.append({"type": "scatter", "name": f"{name} group, {column}", **xy, **look})
    return plain(traces)


def _by_comparison(curves: pl.DataFrame, flagged: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    parts = curves.partition_by(*_KEY, as_dict=True)
    return [
        (plain_label(f"{item}, {variable}: {focal}"), parts[item, variable, focal])
        for item, variable, focal in flagged.select(_KEY).iter_rows()
        if (item, variable, focal) in parts
    ]


def curve_panels(curves: pl.DataFrame, flagged: pl.DataFrame, match: str) -> Figure | None:
    """The first few of the flagged comparisons, side by side."""
    panels = _by_comparison(curves, flagged.head(PANELS))
    if not panels:
        return None
    columns = min(len(panels), 3)
    rows, data, titles = -(-len(panels) // columns), [], []
    layout: Figure = {
        "height": 90 + 240 * rows,
        "margin": {"t": 70},
        "legend": {"y": 1, "yref": "container", "yanchor": "top"},
    }
    layout["grid"] = {"rows": rows, "columns": columns, "pattern": "independent", "ygap": 0.38}
    for k, (title, own) in enumerate(panels):
        at = str(k + 1) if k else ""
        data += [
            trace | {"xaxis": f"x{at}", "yaxis": f"y{at}", "showlegend": not k, "legendgroup": trace["name"]}
            for trace in _curve_traces(own)
        ]
        top = max(float(np.ceil(own["observed"].drop_nulls().to_numpy().max(initial=1))), 1)
        layout[f"xaxis{at}"] = {"title": {"text": plain_label(match), "standoff": 4}}
        layout[f"yaxis{at}"] = {
            "range": [-0.04 * top, 1.04 * top],
            "title": {"text": "" if k % columns else "Mean item score"},
        }
        titles.append(
            {
                "text": title,
                "xref": f"x{at} domain",
                "yref": f"y{at} domain",
                "x": 0.5,
                "y": 1,
                "yanchor": "bottom",
                "showarrow": False,
            }
        )
    return {"data": data, "layout": layout | {"annotations": titles}}


def curve_chooser(curves: pl.DataFrame, flagged: pl.DataFrame, match: str) -> Figure | None:
    """The rest of them, one at a time."""
    choices = [(title, _curve_traces(own)) for title, own in _by_comparison(curves, flagged.slice(PANELS, MOST_CURVES))]
    if not choices:
        return None
    buttons = [
        {
            "label": title,
            "method": "restyle",
            "args": [
                {axis: [trace[axis] for trace in own] for axis in "xy"}
                | {"marker.size": [trace.get("marker", {}).get("size") for trace in own]}
            ],
        }
        for title, own in choices
    ]
    layout = {
        "height": 400,
        "legend": {"y": -0.2, "yanchor": "top"},
        "updatemenus": chooser(buttons),
        **axes(match, "Mean item score", rangemode="tozero"),
    }
    return {"data": choices[0][1], "layout": layout}


def forest(names: Sequence[str], rows: pl.DataFrame, title: str, line: float | None = 0.0) -> Figure | None:
    """`rows` has an estimate, its low and high ends, and whether to mark it, in that order."""
    if not len(rows):
        return None
    estimate, low, high, marked = rows.get_columns()
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "x": estimate.filter(own).to_list(),
            "y": own.arg_true().to_list(),
            "marker": {"color": colour, "size": 8},
            "hovertemplate": "%{x:.2f}<extra></extra>",
            "error_x": {
                "array": (high - estimate).filter(own).to_list(),
                "arrayminus": (estimate - low).filter(own).to_list(),
                "color": colour,
                "width": 0,
            },
        }
        for own, colour in ((~marked.fill_null(False), ACTUAL), (marked.fill_null(False), MARKED))
    ]
    layout: Figure = {
        "height": 100 + 22 * len(rows),
        "showlegend": False,
        "xaxis": {"title": {"text": title}},
        "yaxis": {
            "tickvals": list(range(len(rows))),
            "ticktext": plain_labels(names),
            "range": [len(rows) - 0.4, -0.6],
        },
    }
    if line is not None:
        layout["shapes"] = [rule("x", line)]
    return {"data": traces, "layout": layout}


def stacked_bars(names: Sequence[str], percents: dict[str, pl.Series]) -> Figure | None:
    """A bar for each name, made of the ratings that were used, from light to dark."""
    used = {rating: own for rating, own in percents.items() if own.sum()}
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": plain_label(rating),
            "x": own.round(1).to_list(),
            "y": list(range(len(names))),
            "hovertemplate": "%{x}%",
            "marker": {
                "color": f"hsl(209, 55%, {88 - 70 * k // max(len(used) - 1, 1)}%)",
                "line": {"color": "white", "width": 1},
            },
        }
        for k, (rating, own) in enumerate(used.items())
    ]
    layout = {
        "height": 120 + 30 * len(names),
        "barmode": "stack",
        "legend": {"traceorder": "normal"},
        "xaxis": {"title": {"text": "%"}, "range": [0, 100]},
        "yaxis": {"tickvals": list(range(len(names))), "ticktext": plain_labels(names), "autorange": "reversed"},
    }
    return {"data": traces, "layout": layout} if traces else None
