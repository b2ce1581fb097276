"""The findings and the page of `compare`."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

from itemlab.calibration.findings import convergence_findings
from itemlab.core.arrays import Flags
from itemlab.core.errors import counted
from itemlab.core.findings import Finding
from itemlab.core.spelling import command
from itemlab.dependence.analyze.findings import correlation_range
from itemlab.report import charts
from itemlab.report.common_parts import left_out_section
from itemlab.report.document import Content, Report, Section, Span, Subheading
from itemlab.report.glossary import explain
from itemlab.report.layout import build_report, chart, note, paragraph, section, side_by_side
from itemlab.report.next_steps import steps_after
from itemlab.report.small_groups import few, withheld
from itemlab.report.tabulation import (
    MAX_ROWS,
    Column,
    hidden_cells,
    interval,
    numbers,
    tabulate,
    unrepeated,
    verdicts,
    words,
)

Tables = Mapping[str, pl.DataFrame]
Record = Mapping[str, Any]


def comparison_findings(tables: Tables, summary: Record) -> Iterator[Finding]:
    """Say what the comparison shows, and then what limits it."""
    yield from convergence_findings(summary)
    testlets, n_forms = tables["testlets"], len(summary["forms"])
    overall = {row["configuration"]: row for row in tables["configurations"].tail(5).to_dicts()}
    items, original, reformed = (overall[name]["reliability"] for name in ("testlet_items", "original", "reformed"))
    if None not in (items, original, reformed):
        fair = _hypothesis(tables, "fair")
        bounds = f" (95% interval {-fair['high']:z.3f} to {-fair['low']:z.3f})" if fair["low"] is not None else ""
        averaged = f", averaged over {n_forms} forms," if n_forms > 1 else ""
        yield Finding(
            "reliability_by_configuration",
            f"Dependence accounts for {-fair['difference']:z.3f}{bounds} of person reliability. That is the gap "
            f"between the reliability{averaged} of the testlets' items when they are summed across passages, "
            f"{reformed:.3f}, and by passage, {original:.3f}. As separate items they give {items:.3f}.",
        )
    above = summary["original_phi_above"]["reformed"]
    phi = {name: overall[name]["phi"] for name in ("original", "reformed", "random")}
    listed = ", ".join(f"{value:.3f} in {name}" for name, value in phi.items() if value is not None)
    yield Finding(
        "mean_phi",
        f"Mean phi is {listed} testlets. It is higher in the original than in the reformed testlet in {above['n']} of "
        f"{above['of']} cases.",
    )
    dependent, overfit = pl.col("verdict").is_in(["dependent", "minor"]), pl.col("direction") == "overfit"
    n_dependent, n_overfit, n_both = (len(testlets.filter(rule)) for rule in (dependent, overfit, dependent & overfit))
    by_infit = "No testlet is overfit by its infit."
    if n_overfit:
        by_infit = f"Infit marks {n_overfit} as overfit, and the model finds dependence in {n_both or 'none'} of those."
    yield Finding(
        "infit_against_model",
        f"Of {counted(len(testlets), 'testlet')}{' on these forms' if n_forms > 1 else ''}, the testlet model finds "
        f"dependence in {n_dependent}. {by_infit} Low infit shows a steep curve, not dependence.",
    )
    if testlets.select((pl.col("n_items").max() >= 1.5 * pl.col("n_items").min()).over("form").any()).item():
        yield Finding(
            "unequal_testlets",
            "The testlets differ in size. With few units of unequal size, long ones look overfit, short ones noisy, "
            "and person fit and reliability shift, even if all items are independent. Rely on the comparisons of "
            "original with reformed testlets, which have the same sizes, and not on hypotheses 1b to 2c.",
        )
    if overall["random"]["reliability"] is None:
        yield Finding(
            "no_random_testlets",
            "There are too few stand-alone items for the random testlets, so hypotheses 2a to 2c have no evidence.",
        )
    if summary["settings"]["published"]:
        yield Finding(
            "published_procedure",
            "This is the published procedure: one regrouping and no intervals, so the hypotheses are described and "
            "not tested.",
        )


def _hypothesis(tables: Tables, name: str) -> Record:
    return tables["hypotheses"].row(by_predicate=pl.col("hypothesis") == name, named=True)


def _reliability_step(tables: Tables) -> str | None:
    """The advice that follows if the fair test shows a cost of dependence. Hypothesis 1d need not show it too."""
    if _hypothesis(tables, "fair")["verdict"] != "supported":
        return None
    if _hypothesis(tables, "1d")["verdict"] == "contradicted":
        return "Do not report the reliability of the separate items, which dependence inflates."
    return (
        "Judge what dependence costs by the fair test. Hypothesis 1d does not show that cost, because summing items "
        "changes reliability by itself."
    )


def comparison_cautions(found: Record) -> Iterator[Finding]:
    """Say what the sums of `compare` do not allow for, though its verdicts do."""
    if found["abilities"]:
        yield Finding(
            "gap_holds_abilities",
            f"The test seems to measure several abilities, which correlate {correlation_range(found['abilities'])}. "
            "Sums by passage cannot tell that from dependence, so the gap and phi hold both. The testlet model's "
            f"verdicts allow for it, and {command('analyze')} names the abilities.",
        )
    if found["routed"]:
        yield Finding(
            "routed",
            "Earlier answers chose each person's form, as in a multistage test, so a form's takers are alike and its "
            f"reliability is far below the test's. {command('analyze')} gives that of the ability estimate.",
        )


def comparison_report(tables: Tables, summary: Record, rare_items: Collection[str]) -> Report:
    """Build the page. It shows no figure of the `rare_items`, which few persons answered."""
    sample, settings, several_forms = tables["sample"], summary["settings"], len(summary["forms"]) > 1
    hidden_strata = _hidden_strata(sample, summary)
    sections = [
        _hypothesis_section(tables["hypotheses"], several_forms),
        _configuration_section(tables, several_forms),
        _testlet_section(tables["testlets"], sample["form"].filter(hidden_strata).to_list(), several_forms),
        _infit_section(tables, rare_items, several_forms),
        _sample_section(sample, hidden_strata),
        left_out_section(tables["left_out"], rare_items),
    ]
    method = "Rasch and partial credit models by joint maximum likelihood, each form alone, after Yan (1996). "
    if not settings["published"]:
        method += f"Intervals are from {settings['draws']} resamples of the persons, each with a new regrouping. "
    method += f"Variances and verdicts are those of {command('analyze')}."
    steps = steps_after(
        summary["findings"],
        {},
        _reliability_step(tables),
        f"To decide on a passage, go by its verdict and not by its infit. {command('analyze')} gives advice for each, "
        "and the reliability to report.",
    )
    return build_report("Items against testlets", summary, sections, next_steps=steps, method={"Estimation": method})


def _hidden_strata(sample: pl.DataFrame, summary: Record) -> Flags:
    """Mark the rows to suppress. A form's first row is its total, so a hidden stratum must not follow from the rest."""
    is_stratum, hidden = ~sample["form"].is_first_distinct().to_numpy(), few(sample["n_persons"], summary)
    hidden[is_stratum] = withheld(sample.filter(is_stratum), summary, ["form"])
    return hidden


def _fit_class(row: Record) -> str:
    return ", ".join(filter(None, [words(row["fit_class"]), row["direction"]]))


def _hypothesis_section(hypotheses: pl.DataFrame, several_forms: bool) -> Section:
    def agreeing(row: Record) -> str:
        return "" if row["n_forms_agreeing"] is None else f"{row['n_forms_agreeing']} of {row['n_forms']}"

    claim = Column("Claim and evidence", cell=lambda row: [row["claim"], Span(words(row["evidence"]), "aside")])
    return section(
        "hypotheses",
        "Hypotheses",
        "The first nine are those of Yan's (1996) study of testlets, and the last is the fair test of what dependence "
        "costs. Each is judged by a difference: the first of the two figures that are named under it, less the second. "
        "Summing items can change reliability and person fit even when they are independent; 2b and 2c measure that.",
        tabulate(
            hypotheses,
            {"hypothesis": "", "claim": claim},
            numbers(".3f", first="First", second="Second"),
            numbers("+.3f", difference="Difference"),
            interval("low", "high", "95% interval", ".3f"),
            several_forms and {"n_forms_agreeing": Column("Forms agreeing", "d", agreeing)},
            {"verdict": "Verdict"},
        ),
    )


def _configuration_section(tables: Tables, several_forms: bool) -> Section:
    phi_bins = tabulate(
        tables["phi_bins"].with_columns(unrepeated("configuration")),
        {"configuration": "Testlets", "bin": "Mean phi", "n_testlets": ("Number", "d")},
    )
    fit_classes = tabulate(
        tables["fit_classes"].with_columns(unrepeated("configuration")),
        {"configuration": "Testlets", "fit_class": Column("Fit class", cell=_fit_class)},
        numbers(".1f", n_testlets="Number"),
    )
    return section(
        "configurations",
        "Configurations",
        paragraph(
            "A configuration is one way to score the items: the testlets' items or as many stand-alone (independent) "
            "ones, taken singly or summed. Each is a separate calibration, with real errors and without extreme "
            "scores. ",
            several_forms and "These are means over the forms; configurations.csv has each. ",
            "A range holds 95% of the regroupings.",
        ),
        tabulate(
            tables["configurations"].tail(5),
            {"configuration": Column("Configuration", cell=lambda row: words(row["configuration"]))},
            numbers(mean_measure="Mean measure", person_infit="Person infit", person_outfit="Person outfit"),
            numbers(real_rmse="RMSE", adjusted_sd="Adjusted SD", separation="Separation"),
            numbers(".3f", reliability="Reliability"),
            interval("reliability_low", "reliability_high", "Range", ".3f"),
            numbers(".3f", phi="Phi"),
        ),
        side_by_side(phi_bins, fit_classes, wrap=False),
        explain("real_error", "extreme"),
        note("Reformed and random testlets are drawn many times, and their figures are means over those regroupings."),
    )


def _testlet_section(testlets: pl.DataFrame, with_hidden_stratum: list[str], several_forms: bool) -> Section:
    table = tabulate(
        testlets,
        several_forms and {"form": "Form"},
        {"testlet": "Testlet"},
        numbers(phi="Phi", phi_reformed="Phi, reformed", infit_mnsq="Infit"),
        {"infit_zstd": ("ZSTD", ".1f"), "fit_class": Column("Fit class", cell=_fit_class)},
        {"q3_adjusted": ("Adjusted Q3", ".2f"), "q2_p": ("Q2 p", "p"), "between_zstd": ("Between-fit ZSTD", ".1f")},
        numbers(variance="Variance"),
        verdicts(),
        hidden={"between_zstd": testlets["form"].is_in(with_hidden_stratum)},
        sortable=True,
    )
    introduction = "The Rasch fit of each testlet's sum stands beside the testlet model's verdict."
    return section("testlets", "Testlets", introduction, table, explain("verdict"))


def _options(row: Record) -> Content:
    options = row["options"] or ""
    if not row["beats_key"]:
        return options
    return [f"{options} ", Span(f"check the key: abler persons choose {row['beats_key']}", "alarm")]


def _infit_section(tables: Tables, rare_items: Collection[str], several_forms: bool) -> Section:
    testlets = tables["testlets"]
    name = pl.format("{}, {}", "testlet", "form") if several_forms else pl.col("testlet")
    means = testlets.select(name, "ln_infit_mean", "ln_infit_low", "ln_infit_high", "verdict")
    intervals = charts.interval_chart(means, "Mean ln(infit), coloured by the model's verdict", 0.0)
    histogram = intervals and charts.histograms({"means": means["ln_infit_mean"]}, "Mean ln(infit)", "Testlets")
    anova = tabulate(
        tables["anova"],
        {"form": "Form", "f": ("F", ".2f")},
        {"df_between": Column("df", "d", lambda row: f"{row['df_between']}, {row['df_within']}")},
        numbers("p", p="p", levene_p="Equal variances, p"),
        limit=MAX_ROWS,
    )
    misfitting = tables["item_fit"].filter(~pl.col("item").is_in(list(rare_items))).drop_nulls("flag")
    flagged = tabulate(
        misfitting.sort(pl.col("infit_zstd").abs(), descending=True),
        several_forms and {"form": "Form"},
        {"item": "Item", "testlet": "Testlet", "infit_mnsq": ("Infit", ".2f"), "infit_zstd": ("ZSTD", ".1f")},
        {"flag": "Flag", "options": Column("Options (* is the key)", cell=_options, reveals_key=True)},
        sortable=True,
        limit=MAX_ROWS,
        if_cut="The {shown} of {total} with the ZSTD furthest from 0; item_fit.csv has them all.",
    )
    return section(
        "infit",
        "The items' ln(infit)",
        "The natural log of each item's infit is averaged within its testlet. Below 0 is overfit and above is noise. "
        "This is descriptive: infits average about 1 over a test, and the F "
        "test asks whether the testlets' means are equal, not whether they are 0.",
        chart("infit", intervals, "Mean ln(infit) of each testlet with its interval"),
        chart("means", histogram, "Histogram of the means"),
        anova,
        flagged and [Subheading("Flagged items"), flagged],
    )


def _sample_section(sample: pl.DataFrame, hidden: Flags) -> Section:
    table = tabulate(
        sample.with_columns(unrepeated("form")),
        {"form": "Form", "stratum": "Stratum", "n_persons": ("Persons", ",")},
        numbers(mean="Mean raw score", sd="SD"),
        hidden=hidden_cells(sample, hidden, ["form", "stratum"]),
        limit=3 * MAX_ROWS,
    )
    return section("sample", "Sample", table)
