"""The findings and the report of `tree`, and the section of it that `analyze` shows."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from itemlab.core.errors import counted, listing
from itemlab.core.findings import Finding
from itemlab.core.spelling import command, option
from itemlab.core.tables import to_jsonable
from itemlab.passages.tree.inputs import is_named_like_sd
from itemlab.passages.tree.validation import beats_mean
from itemlab.report.charts import BLUE, GREY, RED, Figure, axes, escaped_label, escaped_labels
from itemlab.report.common_parts import model_in_words
from itemlab.report.document import DiagramNode, Inline, Report, Section, Span, Subheading, Tile, TreeDiagram
from itemlab.report.feature_names import feature_label, feature_names
from itemlab.report.formats import number, number_style
from itemlab.report.glossary import explain, terms_of_findings
from itemlab.report.layout import Part, build_report, bullets, chart, note, section, side_by_side
from itemlab.report.next_steps import steps_after
from itemlab.report.tabulation import MAX_ROWS, Column, numbers, tabulate

Tables = Mapping[str, pl.DataFrame]

_MAX_LISTED_RULES = 8
_FEW_CASES = 50
_STABLE = 0.5  # the share of refits in which a stable split survives
_LARGE_ERROR_SHARE = 0.5
_MAX_LEAVES_ALONE, _MAX_LEAVES_PAIRED = 7, 3  # a tree with more leaves is drawn as an outline
_MAX_IMPORTANCE_ROWS = 12
_FILLS = {"blue": "#cfe3f7", "yellow": "#fdf0b0", "red": "#f6c4bf", None: "#f4f6f9"}
_LEAF_WIDTH, _LEVEL_HEIGHT = 150, 130  # pixels
_LINE_LENGTH, _MAX_LINES = 24, 3  # of a condition
_PRUNING = {
    "cv": "pruned by cross-validation",
    "training": "pruned on its training data as by Paap, He and Veldkamp (2015), which is optimistic",
    "none": "not pruned",
}


def model_of_sds(model: Mapping[str, Any]) -> str:
    """Name the model, link and testlet effect, which set the scale of a testlet SD."""
    return f"{model_in_words(model)} ({model['link']} link)"


def outcome_description(summary: Mapping[str, Any]) -> str:
    return f"the testlet SD under {model_of_sds(summary['model'])}" if summary["model"] else summary["outcome"]["name"]


def _is_dependence(summary: Mapping[str, Any]) -> bool:
    """Whether the outcome is a testlet SD: it came from a fit, or is a column of SDs by its values and its name."""
    return bool(summary["model"] or (summary["outcome"]["is_sd"] and is_named_like_sd(summary["outcome"]["name"])))


def format_like(value: float, size: float) -> str:
    """Format a value with the digits that suit numbers of this size."""
    return format(value, ",.0f" if size >= 1000 else ".2f" if size >= 0.1 else ".3g")


def leaf_sentences(nodes: pl.DataFrame, summary: Mapping[str, Any]) -> list[Finding]:
    """State each leaf's rule, from the lowest mean to the highest."""
    size = nodes["mean"].abs().to_numpy().max()
    outcome, unit = ("testlet SD", "passage") if summary["model"] else (summary["outcome"]["name"], "case")
    sentences = []
    for leaf in nodes.filter("is_leaf").sort("mean", maintain_order=True).to_dicts():
        where = f"Where {leaf['rule_in_words']}" if leaf["rule"] else "Over all"
        mean = format_like(leaf["mean"], size)
        sd = "" if leaf["sd"] is None else f", SD {format_like(leaf['sd'], size)}"
        sentence = f"{where}, the mean {outcome} is {mean} ({counted(leaf['n'], unit)}{sd})."
        sentences.append(Finding("leaf_rule", sentence))
    return sentences


def tree_findings(tables: Tables, summary: Mapping[str, Any]) -> Iterator[Finding]:
    nodes = tables["nodes"]
    for problem in summary["problems"]:
        yield Finding("not_converged", problem)
    yield Finding("tree_evidence", " ".join(filter(None, [_direction(nodes, summary), _headline(tables, summary)])))
    if summary["prune"] != "cv" and summary["variables"]:
        how = "The published procedure is optimistic" if summary["prune"] == "training" else "A full tree overfits"
        null = tables["permutations"]["r2_training"]
        noise = f", and typically {null.median():.0%} of a shuffled outcome" if len(null) else ""  # type: ignore[str-bytes-safe]
        yield Finding(
            "training_fit_optimistic",
            f"{how}: it explains {summary['r2_training']:.0%} in training{noise}. "
            + ("Trust the out-of-sample figure." if summary["supported"] else "Do not rely on its rules."),
        )
    if len(rules := leaf_sentences(nodes, summary)) <= _MAX_LISTED_RULES:
        yield from rules
    if summary["stability"]:
        unstable = nodes.filter(pl.col("split_survives") < _STABLE)
        across = f"{summary['stability']['n']} refits across the {summary['stability']['across']}"
        sentence = f"The first split survives in {nodes['split_survives'][0]:.0%} of {across}."
        if len(unstable):
            variables = feature_names(dict.fromkeys(unstable["variable"]))
            sentence += f" {counted(len(unstable), 'split')} did so in under half, on {variables}."
        yield Finding("split_stability", sentence)
    if summary["supported"] and summary["look_alikes"]:
        yield Finding(
            "look_alike_features",
            f"The first split could almost as well be on {feature_names(summary['look_alikes'])}: these cases cannot "
            "tell which one matters.",
        )
    yield _prediction_error(tables["errors"], summary)
    if not summary["variables"] and summary["n_cases"] < _FEW_CASES:
        yield Finding(
            "few_cases", f"With {summary['n_cases']} cases only a very strong effect would show. Pool more forms."
        )
    if (summary["error_share"] or 0) > _LARGE_ERROR_SHARE:
        yield Finding(
            "outcome_error_share",
            f"Estimation error makes up about {min(summary['error_share'], 1):.0%} of the outcome's variance, and "
            "no feature can predict that part.",
        )
    if summary["n_left_out"]:
        yield Finding(
            "rows_left_out", f"{counted(summary['n_left_out'], 'row')} had no usable outcome; fitted.csv says why."
        )


def _evidence(summary: Mapping[str, Any]) -> str:
    p = summary["p_value"]
    test = "not tested against chance" if p is None else f"permutation p = {p:.3f}"
    return f"out-of-sample R² {summary['r2_cv']:.2f}, {test}"


def _direction(nodes: pl.DataFrame, summary: Mapping[str, Any]) -> str | None:
    """Say which cases are higher, by the first split. That is the only one that the permutation test supports."""
    if not (summary["variables"] and summary["supported"]):
        return "The tree does not show which passages are more dependent." if _is_dependence(summary) else None
    lower, higher = (nodes.row(by_predicate=pl.col("node") == k, named=True) for k in (2, 3))
    low, high = (format_like(node["mean"], max(abs(lower["mean"]), abs(higher["mean"]))) for node in (lower, higher))
    claim, mean = f"The outcome, {summary['outcome']['name']}, is higher", "its mean there"
    if _is_dependence(summary):
        claim, mean = "Passages are more dependent", "their mean testlet SD"
    return f"{claim} where {higher['condition_in_words']}: {mean} is {high}, against {low} for the others."


def _headline(tables: Tables, summary: Mapping[str, Any]) -> str:
    used, errors = feature_names(summary["variables"]), tables["errors"]
    if not used:
        nothing = summary["prune"] == "cv" and not summary["supported"] and not _linear_wins(errors, summary)
        how = "No feature predicts" if nothing else "No single split is shown to predict"
        return f"{how} {outcome_description(summary)}: {_evidence(summary)}."
    if summary["prune"] == "cv":
        # The test supports only the first split.
        sure = tables["nodes"].filter((pl.col("node") == 1) | (pl.col("variable_survives").fill_null(1) >= _STABLE))
        stable = [name for name in summary["variables"] if name in sure["variable"]]
        unstable = [name for name in summary["variables"] if name not in stable]
        doubt = f" Its use of {feature_names(unstable)} may be chance." if unstable else ""
        return (
            f"A tree on {feature_names(stable)} predicts {outcome_description(summary)}: {_evidence(summary)}.{doubt}"
        )
    tree = "The tree pruned on its training data" if summary["prune"] == "training" else "The full tree"
    return (
        f"{tree} has {summary['n_leaves']} leaves for {outcome_description(summary)}, on {used}: {_evidence(summary)}."
    )


def _linear_wins(errors: pl.DataFrame, summary: Mapping[str, Any]) -> bool:
    """Return whether the covariate model beats the tree, and clearly beats the mean."""
    rows = errors.filter(method="covariate model").to_dicts()
    return any(row["r2_cv"] > summary["r2_cv"] and beats_mean(row) for row in rows)


def _prediction_error(errors: pl.DataFrame, summary: Mapping[str, Any]) -> Finding:
    rows = {row["method"]: row for row in errors.to_dicts()}
    size = rows["mean"]["rmse"]
    shown = [
        f"{format_like(row['rmse'], size) if size >= 1 else format(row['rmse'], '.3g')} for the {name}"
        for name, row in rows.items()
    ]
    finding = f"The error on unseen cases (RMSE) is {listing(shown)}."
    if _linear_wins(errors, summary):
        r2 = rows["covariate model"]["r2_cv"]
        finding += f" The covariate model predicts better (R² {r2:.2f}): use covariate_model.json."
    return Finding("prediction_error", finding)


def versus_finding(first: Mapping[str, Any], second: Mapping[str, Any]) -> Finding:
    shared = [name for name in first["variables"] if name in second["variables"]]
    uses = f"uses {feature_names(second['variables'])}" if second["variables"] else "has no split"
    both = f"Both use {feature_names(shared)}." if shared else "The two share no predictor."
    sentence = f"The second tree, for {outcome_description(second)}, {uses}: {_evidence(second)}. {both}"
    return Finding("second_tree", " ".join([*second["problems"], sentence]))


@dataclass(frozen=True, slots=True, eq=False)
class _ShownTree:
    tables: Tables
    summary: Mapping[str, Any]
    suffix: str = ""  # of the names of its charts

    @property
    def style(self) -> str:
        """The number style that suits the outcome."""
        return number_style(self.tables["nodes"]["mean"].abs().to_numpy().max())

    @property
    def outcome_title(self) -> str:
        return "Testlet SD" if self.summary["model"] else self.summary["outcome"]["name"]

    @property
    def cases(self) -> pl.DataFrame:
        return self.tables["fitted"].drop_nulls("outcome").with_columns(error=pl.col("residual").abs())


def tree_report(fits: Sequence[tuple[Tables, Mapping[str, Any]]]) -> Report:
    """Report one tree, or two side by side. Each is given as its tables and its summary."""
    trees = [_ShownTree(*fit, suffix) for fit, suffix in zip(fits, ("", "-versus"), strict=False)]
    summary, paired = trees[0].summary, len(trees) > 1

    def for_each(parts: Callable[[_ShownTree], Part]) -> Part:
        return side_by_side(*([_subheading(tree), parts(tree)] for tree in trees)) if paired else parts(trees[0])

    sections = [
        section(
            "tree",
            "The trees" if paired else "The tree",
            "Read from the top. Each box has a number, and gives the mean and SD of the outcome among its n cases.",
            for_each(lambda tree: _drawing(tree, _MAX_LEAVES_PAIRED if paired else _MAX_LEAVES_ALONE)),
        ),
        section(
            "prediction",
            "How well it predicts",
            "Each case is predicted by a tree whose features, splits and size were all chosen without it. A "
            "permutation test, if one is run, does the same for shuffled outcomes, which no feature can predict.",
            for_each(_prediction),
        ),
        section(
            "choice",
            "How it was chosen",
            "These risks were used to choose the tree's size, so the least of them is optimistic.",
            for_each(_choice),
            explain("risk", "importance"),
        ),
        section("diagnostics", "Errors in training", for_each(_diagnostics)),
    ]
    findings = _without_rules(summary["findings"])
    return build_report(
        "What predicts dependence" if _is_dependence(summary) else "Regression tree",
        summary,
        sections,
        findings=findings,
        tiles=_tiles(summary),
        next_steps=_next_steps(trees[0]),
        terms=_terms(trees[0]),
        method=_method(summary),
    )


def _terms(tree: _ShownTree) -> list[str | bool]:
    has_covariate_model = "covariate model" in tree.tables["errors"]["method"]
    return [_is_dependence(tree.summary) and "testlet_sd", has_covariate_model and "covariate_model"]


def _next_steps(tree: _ShownTree) -> list[Finding]:
    summary = tree.summary
    predict = f"Try new passages with {command('predict')} before they are field-tested."
    if _linear_wins(tree.tables["errors"], summary):
        steps = [f"Prefer the covariate model to the tree: give covariate_model.json to {command('predict')}."]
    elif not (summary["supported"] and summary["variables"]):
        steps = ["Draw no rule from this tree. Pool more cases, or measure other features, and run again."]
    elif summary["p_value"] is None:
        steps = [
            f"Test this tree against chance before relying on it: run again with {option('permutations')} above 0."
        ]
    elif _is_dependence(summary):
        steps = [
            "Take the first split as a guide in writing and choosing passages. It shows an association, not a cause.",
            predict,
        ]
    else:
        steps = [f"Use {command('predict')} to apply the tree to new cases. It shows an association, not a cause."]
    return steps_after(summary["findings"], {}, *steps)


def passages_section(findings: Sequence[Finding], fit: tuple[Tables, Mapping[str, Any]] | None) -> Section:
    """Return the section of an analysis on its passages. `fit` has the tree's tables and summary, if one was grown."""
    parts: list[Part] = [bullets(_without_rules(findings))]
    if fit:
        tree = _ShownTree(*fit)
        advice = note(
            "features.csv has every passage's features. For the diagnostics and other settings, run "
            f"{command('tree', function='fit_tree')} on it, with this folder as the outcome."
        )
        terms = explain("feature", *_terms(tree), *terms_of_findings(finding.code for finding in findings))
        parts += [terms, _drawing(tree, _MAX_LEAVES_ALONE), _error_table(tree), advice]
    return section("passages", "What predicts dependence", parts)


def _without_rules(findings: Sequence[Finding]) -> list[Finding]:
    """The leaves' rules are shown under the drawing instead."""
    return [finding for finding in findings if finding.code != "leaf_rule"]


def _subheading(tree: _ShownTree) -> Subheading:
    summary = tree.summary
    return Subheading(f"{summary['source']}: {outcome_description(summary)}" if summary["model"] else summary["source"])


def _tiles(summary: Mapping[str, Any]) -> list[Tile]:
    in_training = f"in training {number(summary['r2_training'])}, which is optimistic"
    n_shuffles = summary["settings"]["permutations"]
    shuffles = f"{n_shuffles:,} shuffles of the outcome" if n_shuffles else "the test was not run"
    test = shuffles if summary["r2_cv"] > 0 else "no better than the plain mean"
    n_leaves = summary["n_leaves"]
    return [
        Tile(number(summary["r2_cv"]), "out-of-sample R²", in_training),
        Tile(number(summary["p_value"], "p"), "permutation p", test),
        Tile(str(n_leaves), "leaf" if n_leaves == 1 else "leaves", f"from {summary['n_cases']:,} cases"),
    ]


def _method(summary: Mapping[str, Any]) -> dict[str, str | None]:
    repeats, text = summary["settings"]["repeats"], summary["text"]
    drawn = f", drawn {repeats} times" if repeats > 1 else ""
    return {
        "Tree": f"A regression tree (Breiman, Friedman, Olshen and Stone, 1984) for {outcome_description(summary)}, "
        f"{_PRUNING[summary['prune']]}. Cross-validation has {summary['n_folds']} folds{drawn}.",
        "Features": text and f"Tags by {text['tagger']}; popularity from {text['word_counts']['name']}.",
    }


def _numbered(node: Mapping[str, Any]) -> str:
    """A node's number, by which nodes.csv, fitted.csv and `predict` refer to it."""
    return f"{'leaf' if node['is_leaf'] else 'node'} {node['node']}"


def _drawing(tree: _ShownTree, max_leaves: int) -> Part:
    """Draw the tree, with the key to its colours and the rule of each leaf."""
    nodes, style = tree.tables["nodes"], tree.style
    by_number = {row["node"]: row for row in nodes.to_dicts()}

    def branch(k: int) -> DiagramNode:
        node = by_number[k]
        lines: list[Inline] = [
            _numbered(node),
            Span(f"mean {number(node['mean'], style)}", "strong"),
            f"SD {number(node['sd'], style)}, n {node['n']:,}",
        ]
        if node["split_survives"] is not None:
            lines.append(Span(f"split survives {node['split_survives']:.0%}", "emphasis"))
        children = [] if node["is_leaf"] else [branch(2 * k), branch(2 * k + 1)]
        return DiagramNode(
            f"Node {k}" if k > 1 else "All cases", lines, node["condition_in_words"], node["colour"], children
        )

    as_outline = tree.summary["n_leaves"] > max_leaves
    low, high = tree.summary["settings"]["colours"]
    key = note(
        Span(f"mean below {low} \N{EN SPACE} ", "blue"),
        Span(f"{low} to {high} \N{EN SPACE} ", "yellow"),
        Span(f"above {high}", "red"),
    )
    colours = nodes.filter("is_leaf").sort("mean", maintain_order=True)["colour"]
    rules = map(Span, map(str, leaf_sentences(nodes, tree.summary)), colours)
    return [
        TreeDiagram(f"tree{tree.suffix}", branch(1), tree_chart(by_number, style), as_outline),
        key if by_number[1]["colour"] else None,
        bullets(rules, marked=False),
    ]


def _error_table(tree: _ShownTree) -> Part:
    errors = numbers(tree.style, rmse="RMSE", mean_absolute_error="Mean absolute error")
    return tabulate(tree.tables["errors"], {"method": "Predicted by the"}, errors, numbers(r2_cv="R²"))


def _prediction(tree: _ShownTree) -> Part:
    null = permutation_chart(tree.tables["permutations"]["r2_cv"], tree.summary["r2_cv"])
    outcome = ("outcome", tree.outcome_title)
    held_out = scatter_chart(tree.cases, ("held_out", "Predicted out of sample"), outcome)
    charts = side_by_side(
        chart(f"chance{tree.suffix}", null, "Out-of-sample R² of shuffled outcomes"),
        chart(f"held-out{tree.suffix}", held_out, "Outcome against its prediction"),
    )
    return [_error_table(tree), charts]


def _choice(tree: _ShownTree) -> Part:
    importance = tabulate(
        tree.tables["importance"].filter(pl.col("importance") > 0),
        {
            "variable": Column("Feature", cell=lambda row: feature_label(row["variable"])),
            "block": "Block",
            "n_splits": ("Splits", "d"),
            "share": ("Importance", ".0%"),
        },
        limit=_MAX_IMPORTANCE_ROWS,
    )
    pruning = chart(f"pruning{tree.suffix}", pruning_chart(tree.tables["pruning"]), "Risk by number of leaves")
    has_rivals = len(tree.summary["blocks"]) > 1 and tree.summary["prune"] != "none"
    return [side_by_side(pruning, importance), has_rivals and _rival_table(tree.tables["rivals"])]


def _rival_table(rivals: pl.DataFrame) -> Part:
    """List the distinct trees that the orders of the blocks end with, the best first."""

    def order(row: dict[str, Any]) -> list[Inline]:
        n_others = row["n_orders"] - 1
        return [row["order"], Span(f" and {n_others} more", "quiet") if n_others else ""]

    def variables(row: dict[str, Any]) -> list[Inline]:
        kept = ", ".join(map(feature_label, (row["variables"] or "none").split(", ")))
        return [kept, Span(" (best)", "strong") if row["best"] else ""]

    distinct = rivals.group_by("variables", "n_leaves", "cv_risk", maintain_order=True).agg(
        pl.col("order", "training_risk").first(), pl.col("best").any(), n_orders=pl.len()
    )
    return tabulate(
        distinct.sort("cv_risk", maintain_order=True),
        {"order": Column("Order of the blocks", cell=order), "variables": Column("Features kept", cell=variables)},
        numbers("d", n_leaves="Leaves"),
        numbers(training_risk="Training risk", cv_risk="CV risk"),
        limit=MAX_ROWS,
    )


def _diagnostics(tree: _ShownTree) -> Part:
    summary, se = tree.summary, ("se", "Standard error")
    mean, sd = (number(summary[key], tree.style) for key in ("absolute_error_mean", "absolute_error_sd"))
    if summary["error_share"] is None:
        on_errors = "The outcome has no standard errors, so its splits cannot be tried across them."
    else:
        on_errors = f"Estimation error makes up about {min(summary['error_share'], 1):.0%} of the outcome's variance."
        if summary["r_outcome_se"] is not None:
            on_errors += (
                f" The outcome's standard error correlates {number(summary['r_outcome_se'])} with the outcome and "
                f"{number(summary['r_se_error'])} with the absolute error."
            )
    by_outcome = scatter_chart(tree.cases, ("outcome", tree.outcome_title), se)
    by_se = scatter_chart(tree.cases, se, ("error", "Absolute error of the tree"))
    charts = side_by_side(
        chart(f"se{tree.suffix}", by_outcome, "Standard error against outcome"),
        chart(f"error{tree.suffix}", by_se, "Absolute error against standard error"),
    )
    return [
        f"On its own cases, the tree's absolute error has a mean of {mean} and an SD of {sd}. {on_errors}",
        charts,
    ]


def tree_chart(nodes: Mapping[int, Mapping[str, Any]], style: str) -> Figure:
    """Draw the tree as a chart, to be saved as an image. Leaves are evenly spaced, with each parent midway above."""
    across: dict[int, float] = {}
    leaves: list[int] = []

    def place(k: int) -> float:
        if nodes[k]["is_leaf"]:
            leaves.append(k)
        across[k] = len(leaves) if nodes[k]["is_leaf"] else (place(2 * k) + place(2 * k + 1)) / 2
        return across[k]

    place(1)
    x, y, boxes = list[float | None](), list[float | None](), []
    for k, at in across.items():
        node, depth = nodes[k], k.bit_length()
        text = f"<b>mean {node['mean']:{style}}</b><br>{_numbered(node)}, n {node['n']:,}"
        box = {"bgcolor": _FILLS[node["colour"]], "bordercolor": GREY, "borderwidth": 1 + node["is_leaf"]}
        boxes.append({"x": at, "y": depth, "text": text, "showarrow": False, "borderpad": 4, **box})
        if k > 1:
            x += [across[k // 2], across[k // 2], at, at, None]
            y += [depth - 1, depth - 0.72, depth - 0.72, depth, None]
            lines = textwrap.wrap(node["condition_in_words"], _LINE_LENGTH, max_lines=_MAX_LINES, placeholder=" ...")
            text = "<br>".join(map(escaped_label, lines))
            boxes.append({"x": at, "y": depth - 0.43, "text": text, "showarrow": False, "bgcolor": "#fff"})
    levels = max(across).bit_length()
    trace = {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": {"color": GREY, "width": 1}}
    layout = {
        "width": max(400, _LEAF_WIDTH * len(leaves) + 20),
        "height": _LEVEL_HEIGHT * (levels - 1) + 85,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "xaxis": {"visible": False, "range": [0.5, len(leaves) + 0.5]},
        "yaxis": {"visible": False, "range": [levels + 0.25, 0.75]},
        "annotations": boxes,
    }
    return {"data": [trace], "layout": layout}


def _layout(x: str, y: str) -> Figure:
    return {"height": 280, **axes(x, y)}


def pruning_chart(pruning: pl.DataFrame) -> Figure | None:
    if len(pruning) < 2:
        return None

    def trace(name: str, rows: pl.DataFrame, risk: str, **look: object) -> Figure:
        return {"x": rows["n_leaves"].to_list(), "y": rows[risk].to_list(), "name": name, **look}

    bars = {"array": pruning["cv_se"].to_list(), "thickness": 1, "width": 0}
    traces = [
        trace("cross-validated", pruning, "cv_risk", line={"color": BLUE}, error_y=bars),
        trace("training", pruning, "training_risk", mode="lines", line={"color": GREY, "dash": "dash"}),
        trace("chosen", pruning.filter("chosen"), "cv_risk", mode="markers", marker={"color": RED, "size": 11}),
    ]
    return to_jsonable({"data": traces, "layout": _layout("Leaves", "Risk, relative to the root's")})


def permutation_chart(null: pl.Series, observed: float) -> Figure | None:
    if not len(null):
        return None
    values = np.append(null.to_numpy(), observed)
    counts, edges = np.histogram(values[:-1], 30, (values.min() - 0.01, values.max() + 0.01))
    middles = (edges[1:] + edges[:-1]) / 2
    traces = [
        {"type": "bar", "x": middles, "y": counts, "name": "shuffled outcomes", "marker": {"color": GREY}},
        {"x": [observed] * 2, "y": [0, counts.max()], "name": "the real one", "mode": "lines", "line": {"color": RED}},
    ]
    return to_jsonable({"data": traces, "layout": _layout("Out-of-sample R²", "Shuffles") | {"bargap": 0.05}})


def scatter_chart(cases: pl.DataFrame, x: tuple[str, str], y: tuple[str, str]) -> Figure | None:
    """Plot one column against another. `x` and `y` each give a column's name and its title."""
    if not len(cases := cases.drop_nulls([x[0], y[0]])):
        return None
    trace = {
        "x": cases[x[0]].round_sig_figs(5).to_list(),
        "y": cases[y[0]].round_sig_figs(5).to_list(),
        "text": escaped_labels(cases.to_series(0)),
        "mode": "markers",
        "marker": {"color": BLUE, "opacity": 0.7},
        "hovertemplate": "%{text}: %{x}, %{y}<extra></extra>",
    }
    return {"data": [trace], "layout": _layout(x[1], y[1])}
