"""A report's Plotly figure as a PNG picture, drawn by matplotlib so that no browser is needed.

It draws what the reports use: points, lines, bands, error bars, bars, histograms, heat maps, shapes,
annotations and panels. Of a chart with a drop-down list it draws the first choice.
"""

import colorsys
import html
import re
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import style, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure as Canvas
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.patches import Rectangle

from itemlab.core.arrays import Floats
from itemlab.report.charts import BLUE, GREY, RED, Figure
from itemlab.report.word_markup import printable

_PIXELS_PER_INCH, _DPI = 110, 180  # of the figure's own sizes, and of the picture
_POINTS = 72 / _PIXELS_PER_INCH  # in a pixel
_MAX_INCHES_HIGH, _LONGEST_LABEL, _CHARACTERS_PER_INCH = 7.5, 44, 14
_INK = "#1c2026"
_COLOURS = (BLUE, RED, "#1b7a4b", "#d98200", "#a23b8c", GREY)
_DASHES: dict[str, Any] = {"dash": "--", "dot": ":", "dashdot": "-.", "longdash": "--"}
_MARKERS = {"x": "X", "diamond": "D", "square": "s", "triangle-up": "^", "triangle-down": "v"}
_STEPS = {"hv": "steps-post", "vh": "steps-pre", "hvh": "steps-mid"}
_STYLE = {
    "font.size": 8,
    "text.parse_math": False,  # a $ in a name is a $
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
}


def draw(figure: Figure, inches_wide: float) -> bytes:
    """The contents of a PNG file, which are the same whatever the user's own matplotlib settings are."""
    layout, picture = figure["layout"], BytesIO()
    inches_high = min(layout.get("height", 340) / _PIXELS_PER_INCH, _MAX_INCHES_HIGH)
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of a letter that the font lacks, or an axis without data
        canvas = Canvas((max(inches_wide, layout.get("width", 0) / _PIXELS_PER_INCH), inches_high), _DPI)
        FigureCanvasAgg(canvas)
        traces = [trace for trace in figure["data"] if trace.get("visible", True) is True]
        traces, layout = _names_as_places(traces, layout)
        panels = _panels(canvas, traces, layout)
        legend: dict[str, Any] = {}
        for (x_name, y_name), panel in panels.items():
            legend |= _draw_traces(panel, [trace for trace in traces if _axis_names(trace) == (x_name, y_name)], layout)
        if not layout.get("showlegend", len(traces) > 1):
            legend.clear()
        for shape in layout.get("shapes", ()):
            drawn = _draw_shape(_panel_of(shape, panels), shape)
            if shape.get("showlegend"):
                legend[_plain(shape["name"])] = drawn
        for annotation in layout.get("annotations", ()):
            _annotate(_panel_of(annotation, panels), annotation)
        first_with = {name: panel for names, panel in reversed(panels.items()) for name in names}
        for name, panel in first_with.items():
            _set_axis(panel, name[0], layout.get(f"{name[0]}axis{name[1:]}", {}))
        n_rows = 0
        if legend:
            n_columns = max(int(inches_wide * _CHARACTERS_PER_INCH) // (max(map(len, legend)) + 6), 1)
            canvas.legend(list(legend.values()), list(legend), loc="upper center", ncols=n_columns)
            n_rows = -(-len(legend) // n_columns)
        # Laid out once, and not by an engine of the canvas, which would have it drawn twice.
        TightLayoutEngine(rect=(0, 0, 1, max(1 - 0.19 * n_rows / inches_high, 0.5))).execute(canvas)
        canvas.savefig(picture, format="png", dpi=_DPI, metadata={"Software": None})
    return picture.getvalue()


def _plain(label: object) -> str:
    """Plotly's tags are dropped, and what `charts.escaped_label` escaped is restored."""
    lines = html.unescape(re.sub(r"<[^>]*>", "", str(label).replace("<br>", "\n"))).split("\n")
    return "\n".join(map(printable, lines)).replace("\t", " ")


def _colour(colour: Any) -> Any:
    if isinstance(colour, str) and colour.startswith(("hsl", "rgb")):
        first, second, third, *alpha = map(float, re.findall(r"[\d.]+", colour))
        if colour.startswith("hsl"):
            return colorsys.hls_to_rgb(first / 360, third / 100, second / 100)
        return (first / 255, second / 255, third / 255, *alpha)
    return colour


def _floats(values: Iterable[Any]) -> Floats:
    return np.array(list(values), float)  # None becomes NaN, which leaves a gap


def _axis_names(trace: Figure) -> tuple[str, str]:
    return trace.get("xaxis", "x"), trace.get("yaxis", "y")


def _names_as_places(traces: Sequence[Figure], layout: Figure) -> tuple[list[Figure], Figure]:
    """Put the names on an axis at 0, 1, 2 and so on, in the order in which they first appear, as Plotly does."""
    placed, layout = [dict(trace) for trace in traces], dict(layout)
    for name in dict.fromkeys(name for trace in traces for name in _axis_names(trace)):
        on_axis, along = [trace for trace in placed if name in _axis_names(trace)], name[0]
        values = dict.fromkeys(value for trace in on_axis for value in trace.get(along, ()))
        if any(isinstance(value, str) for value in values):
            place, axis = {value: k for k, value in enumerate(values)}, f"{along}axis{name[1:]}"
            for trace in on_axis:
                trace[along] = [place[value] for value in trace.get(along, ())]
            layout[axis] = {"tickvals": list(place.values()), "ticktext": list(place)} | layout.get(axis, {})
    return placed, layout


def _panels(canvas: Canvas, traces: Sequence[Figure], layout: Figure) -> dict[tuple[str, str], Axes]:
    """A panel for each pair of axes: in the layout's grid, or else side by side."""
    names = list(dict.fromkeys(map(_axis_names, traces))) or [("x", "y")]
    if grid := layout.get("grid"):
        return {(x, y): canvas.add_subplot(grid["rows"], grid["columns"], int(x[1:] or 1)) for x, y in names}
    widths = [np.ptp(layout.get(f"xaxis{x[1:]}", {}).get("domain", (0, 1))) for x, _ in names]
    share_y = len({y for _, y in names}) == 1
    panels = canvas.subplots(1, len(names), sharey=share_y, width_ratios=widths, squeeze=False)[0]
    return dict(zip(names, panels, strict=True))


def _panel_of(mark: Figure, panels: dict[tuple[str, str], Axes]) -> Axes:
    """The panel that a shape or an annotation refers to."""
    x_name = mark.get("xref", "x").removesuffix(" domain")
    return next((panel for (x, _), panel in panels.items() if x == x_name), next(iter(panels.values())))


def _draw_traces(panel: Axes, traces: Sequence[Figure], layout: Figure) -> dict[str, Any]:
    """Returns the legend's entries."""
    legend = {}
    for k, trace in enumerate(traces):
        colour = _colour(trace.get("marker", {}).get("color") or trace.get("line", {}).get("color"))
        colour = colour or _COLOURS[k % len(_COLOURS)]
        drawn: Any = None
        match trace.get("type", "scatter"):
            case "bar":
                bars = [other for other in traces if other.get("type") == "bar"]
                drawn = _draw_bars(panel, trace, colour, bars, layout.get("barmode", "group"))
            case "histogram":
                edges = np.histogram_bin_edges([x for other in traces for x in other["x"]], trace.get("nbinsx", 30))
                drawn = panel.hist(trace["x"], list(edges), color=colour, alpha=trace.get("opacity"), rwidth=0.95)[2]
            case "heatmap":
                _draw_heat_map(panel, trace)
            case _:
                drawn = _draw_scatter(panel, trace, colour, traces[k - 1])
        if drawn and trace.get("name") and trace.get("showlegend", True):
            legend[textwrap.fill(_plain(trace["name"]), _LONGEST_LABEL)] = drawn
    return legend


def _draw_heat_map(panel: Axes, trace: Figure) -> None:
    colours = LinearSegmentedColormap.from_list("", [(at, _colour(colour)) for at, colour in trace["colorscale"]])
    cells = panel.imshow(_floats(trace["z"]), colours, vmin=trace["zmin"], vmax=trace["zmax"], interpolation="nearest")
    panel.figure.colorbar(cells, ax=panel, shrink=0.6, label=_plain(trace["colorbar"]["title"]["text"]))


def _draw_scatter(panel: Axes, trace: Figure, colour: Any, previous: Figure) -> tuple[Artist, ...]:
    x, y, drawn = _floats(trace["x"]), _floats(trace["y"]), list[Artist]()
    mode, line, marker = trace.get("mode", "lines+markers"), trace.get("line", {}), trace.get("marker", {})
    if not len(x):
        return ()
    if trace.get("fill") == "tonexty":
        step = "mid" if line.get("shape") == "hvh" else None
        return (panel.fill_between(x, _floats(previous["y"]), y, step=step, color=_colour(trace["fillcolor"])),)  # type: ignore[arg-type]
    if "lines" in mode:
        look = {"linestyle": _DASHES.get(line.get("dash"), "-"), "drawstyle": _STEPS.get(line.get("shape"), "default")}
        drawn += panel.plot(x, y, color=colour, linewidth=_POINTS * line.get("width", 2), **look)
    for axis in "xy":
        if bars := trace.get(f"error_{axis}"):
            spans: Any = {
                f"{axis}err": np.abs([_floats(bars.get("arrayminus", bars["array"])), _floats(bars["array"])])
            }
            panel.errorbar(x, y, fmt="none", ecolor=colour, elinewidth=_POINTS * bars.get("thickness", 2), **spans)
    if "markers" in mode:
        areas, symbol = (_POINTS * np.array(marker.get("size", 6))) ** 2, _MARKERS.get(marker.get("symbol"), "o")
        look = {"alpha": marker.get("opacity"), "clip_on": trace.get("cliponaxis", True), "linewidths": 0, "zorder": 3}
        drawn.append(panel.scatter(x, y, areas, color=colour, marker=symbol, **look))
    if "text" in mode:
        for at_x, at_y, text in zip(x, y, trace["text"], strict=True):
            panel.annotate(_plain(text), (at_x, at_y), (4, 0), textcoords="offset points", va="center", size=6.5)
    return tuple(drawn)


def _draw_bars(panel: Axes, trace: Figure, colour: Any, bars: Sequence[Figure], mode: str) -> Any:
    """`bars` are all the panel's traces of bars, which `mode` stacks, groups or overlays."""
    across, along = "yx" if trace.get("orientation") == "h" else "xy"
    at, earlier = _floats(trace[across]), bars[: [other is trace for other in bars].index(True)]
    width = np.array(trace.get("width", 0.85 * (np.diff(np.unique(at)).min() if len(at) > 1 else 1)))
    base = sum(np.nan_to_num(_floats(other[along])) for other in earlier) if mode == "stack" else 0
    if mode == "group":
        width = width / len(bars)
        at = at + width * (len(earlier) - (len(bars) - 1) / 2)
    return (panel.barh if across == "y" else panel.bar)(at, _floats(trace[along]), width, base, color=colour)


def _draw_shape(panel: Axes, shape: Figure) -> Artist:
    line, x, y = shape.get("line", {}), (shape["x0"], shape["x1"]), (shape["y0"], shape["y1"])
    look = {
        "color": _colour(line.get("color", _INK)),
        "linestyle": _DASHES.get(line.get("dash"), "-"),
        "linewidth": _POINTS * line.get("width", 2),
    }
    if shape["type"] == "rect":
        return panel.add_patch(Rectangle((x[0], y[0]), x[1] - x[0], y[1] - y[0], fill=False, **look))
    if shape.get("yref", "").endswith(("paper", "domain")):
        return panel.axvline(x[0], **look)
    if shape.get("xref", "").endswith(("paper", "domain")):
        return panel.axhline(y[0], **look)
    return panel.plot(x, y, **look)[0]


def _annotate(panel: Axes, annotation: Figure) -> None:
    x_units, y_units = (
        "axes fraction" if annotation.get(f"{axis}ref", "").endswith(("paper", "domain")) else "data" for axis in "xy"
    )
    box = {"facecolor": annotation.get("bgcolor", "none"), "edgecolor": annotation.get("bordercolor", "none")}
    panel.annotate(
        _plain(annotation["text"]),
        (annotation["x"], annotation["y"]),
        xycoords=(x_units, y_units),
        ha=annotation.get("xanchor", "center"),
        va=annotation.get("yanchor", "middle").replace("middle", "center"),
        bbox=box,
    )


def _set_axis(panel: Axes, name: str, settings: Figure) -> None:
    axis = panel.xaxis if name == "x" else panel.yaxis
    if not settings.get("visible", True):
        panel.set_axis_off()
    if settings.get("type") == "log":
        panel.set(**{f"{name}scale": "log"})
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(ticker.NullFormatter())
    if settings.get("tickformat", "").endswith("%"):
        axis.set_major_formatter(ticker.PercentFormatter(1))
    if "tickvals" in settings:
        labels = [_plain(label) for label in settings.get("ticktext") or settings["tickvals"]]
        axis.set_ticks(settings["tickvals"], labels)
        if name == "x" and len(labels) * max(map(len, labels), default=0) > 6 * _CHARACTERS_PER_INCH:
            axis.set_tick_params(labelrotation=90)
    if "tickangle" in settings:
        axis.set_tick_params(labelrotation=-settings["tickangle"])
    if not settings.get("showticklabels", True):
        axis.set_ticks([])
    limits = settings.get("range") or (panel.get_xlim() if name == "x" else panel.get_ylim())
    if settings.get("rangemode") == "tozero":
        limits = min(limits[0], 0), 1.05 * max(limits[1], 0)
    panel.set(**{f"{name}lim": sorted(limits, reverse=True) if settings.get("autorange") == "reversed" else limits})
    axis.set_label_text(_plain(settings.get("title", {}).get("text", "")))
    axis.grid(settings.get("showgrid", True))
