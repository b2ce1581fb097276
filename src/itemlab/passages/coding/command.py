"""`coding` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NotRequired

import polars as pl

from itemlab.core.commands import implements
from itemlab.core.errors import InvalidOption, counted
from itemlab.core.findings import Finding
from itemlab.core.tables import to_jsonable
from itemlab.passages.coding.merging import code_table, coder_agreement, merge
from itemlab.passages.coding.report import coding_findings, coding_report
from itemlab.passages.coding.sheets import (
    Decisions,
    coding_workbook,
    read_settled,
    read_sheet,
    scheme_with,
    settling_workbook,
)
from itemlab.passages.options import CodingOptions
from itemlab.passages.texts import read_passages
from itemlab.report.document import Report
from itemlab.report.folder import FileContent
from itemlab.report.provenance import Summary, record
from itemlab.report.result import Result
from itemlab.report.workbook import Sheet, write_workbook
from itemlab.tables.files import Origin


class CodingSummary(Summary):
    """The keys of the summary of `coding`. The last four are present once a sheet has been filled."""

    n_passages: int
    n_coders: int
    n_disagreements: NotRequired[int]
    n_open: NotRequired[int]
    uncoded: NotRequired[list[str]]
    coded_once: NotRequired[list[str]]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Coding(Result):
    """The coded features of some passages. Before any sheet is filled, there is only the `codebook`.

    Examples
    --------
    >>> import itemlab, polars as pl
    >>> blank = itemlab.coding(pl.DataFrame({"testlet": ["A"], "text": ["Dogs bark."]}))
    >>> list(blank.tables())
    ['codebook']
    """

    codebook: pl.DataFrame
    codes: pl.DataFrame | None
    agreement: pl.DataFrame | None
    disagreements: pl.DataFrame | None
    summary: CodingSummary
    _workbooks: Mapping[str, list[Sheet]]
    _origins: Mapping[str, Origin]

    def _report(self) -> Report:
        return coding_report(self.tables(), self.summary)

    def _files(self) -> dict[str, FileContent]:
        return {name: partial(write_workbook, sheets) for name, sheets in self._workbooks.items()}


@implements(CodingOptions)
def coding(options: CodingOptions) -> Coding:
    passages, scheme = read_passages(options.passages, need_text=not options.sheets), scheme_with(options.themes)
    names = passages.names
    filled = [read_sheet(source, names, scheme) for source in options.sheets]
    if len(filled) == 2 and filled[0].origin.path and filled[0].origin.path == filled[1].origin.path:
        raise InvalidOption(f"{filled[0].origin.name} is given twice. Give each coder's own sheet.")
    origins = {"passages": passages.origin}
    origins |= {role: sheet.origin for role, sheet in zip(("first", "second"), filled, strict=False)}
    codebook = pl.DataFrame(
        [(code.name, code.block, code.meaning, ", ".join(code.values) or "a whole number") for code in scheme],
        ["feature", "block", "meaning", "allowed"],
        orient="row",
    )
    tables: dict[str, Any] = {"codebook": codebook, "codes": None, "agreement": None, "disagreements": None}
    counts: dict[str, Any] = {"n_passages": len(names), "n_coders": len(filled)}
    workbooks = {}
    if not filled:
        workbooks["coding_sheet.xlsx"] = coding_workbook(names, passages.texts or [], scheme, codebook)
    else:
        present = dict.fromkeys(code for sheet in filled for code in sheet.features)
        features = [code for code in scheme if code in present] + [code for code in present if code not in scheme]
        decisions: Decisions = {}
        if options.settled is not None:
            decisions, origins["settled"] = read_settled(options.settled, names, features)
        coders = [sheet.codes for sheet in filled]
        merged, log = merge(coders, names, features, decisions)
        tables |= {
            "codes": code_table(merged, features),
            "agreement": coder_agreement(coders, features),
            "disagreements": log,
        }
        still_open = log.filter(status="open")
        n_coders = {name: sum(any(codes.get(name, {}).values()) for codes in coders) for name in names}
        counts |= {
            "n_disagreements": len(log),
            "n_open": len(still_open),
            "uncoded": [name for name, n in n_coders.items() if n == 0],
            "coded_once": [name for name, n in n_coders.items() if n == 1 and len(coders) == 2],
        }
        if len(still_open) and options.settled is None:
            texts = dict(zip(names, passages.texts or (), strict=False))
            workbooks["to_settle.xlsx"] = settling_workbook(still_open, texts, codebook)
    read = Finding("read_summary", f"Read {counted(len(names), 'passage')} and {counted(len(filled), 'sheet')}.")
    summary = record("coding", origins, [read], {"themes": list(options.themes), "seed": options.seed}, []) | counts
    summary["findings"] = list(coding_findings(tables, summary, list(workbooks)))
    return Coding(**tables, summary=to_jsonable(summary), _workbooks=workbooks, _origins=origins)
