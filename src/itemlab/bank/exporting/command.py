"""`write_calibration`: choose the items, write them for one program, and say how to use the files there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from itemlab.bank.bank import MAX_TABLE_ROWS, Bank, BankSummary, describe_bank
from itemlab.bank.cautions import bank_cautions
from itemlab.bank.entry import Entry
from itemlab.bank.exporting.mirt import mirt_table, model_script
from itemlab.bank.exporting.options import WriteCalibrationOptions
from itemlab.bank.exporting.winsteps import anchor_files, entry_table, require_rasch
from itemlab.bank.importing.command import read_calibration
from itemlab.core.commands import implements
from itemlab.core.errors import InputsDisagree, counted, listing
from itemlab.core.findings import Finding
from itemlab.core.tables import to_jsonable
from itemlab.report.common_parts import model_description
from itemlab.report.document import Report
from itemlab.report.folder import FileContent
from itemlab.report.layout import build_report, section
from itemlab.report.next_steps import steps_after
from itemlab.report.provenance import record
from itemlab.report.result import Result
from itemlab.report.tabulation import tabulate
from itemlab.responses.item_map_reading import read_item_map
from itemlab.tables.files import Origin
from itemlab.tables.labels import normalize_label


@dataclass(frozen=True, eq=False, repr=False)
class WrittenCalibration(Result):
    """A calibration in another program's terms. `items` is its table, and `write` also saves that program's files.

    Examples
    --------
    >>> import itemlab, polars as pl
    >>> parameters = pl.DataFrame({"item": ["Q1", "Q2"], "b": [0.5, -1.0]})
    >>> itemlab.write_calibration(parameters, program="winsteps").items.select("entry", "measure").rows()
    [(1, 0.5), (2, -1.0)]
    """

    items: pl.DataFrame
    summary: BankSummary
    _texts: Mapping[str, str]
    _origins: Mapping[str, Origin]

    def _files(self) -> Mapping[str, FileContent]:
        return self._texts

    def _report(self) -> Report:
        shown = {"entry": "Entry", "item": "Item", "itemtype": "Item type in mirt", "categories": "Scores"}
        columns = {name: heading for name, heading in shown.items() if name in self.items.columns}
        items = section(
            "items",
            "Items",
            "The other program must score each item as shown. items.csv has the parameters.",
            tabulate(self.items, columns, limit=MAX_TABLE_ROWS),
        )
        method = {"Model": model_description(self.summary["model"])}
        check = "Score the same responses in both programs, and compare the scores before you rely on either."
        steps = steps_after(self.summary["findings"], {}, check)
        return build_report("Item bank for another program", self.summary, [items], next_steps=steps, method=method)


@implements(WriteCalibrationOptions)
def write_calibration(options: WriteCalibrationOptions) -> WrittenCalibration:
    bank = read_calibration(options.calibration).require_one_ability("writing it for another program")
    names, origins = bank.operational, dict(bank.origins)
    if options.items is not None:
        item_map = read_item_map(options.items).joined()
        names, origins["items"] = list(item_map.names), item_map.origin
    known = {normalize_label(name): entry for name, entry in bank.entries.items()}
    entries = {k: known[normalize_label(name)] for k, name in enumerate(names, 1) if normalize_label(name) in known}
    if not entries:
        raise InputsDisagree(f"{bank.name} has parameters for none of these items. Check their names.")
    if options.program == "mirt":
        items, texts = mirt_table(bank, list(entries.values())), {"mirt_model.R": model_script()}
        use = "In R, source mirt_model.R; its first lines show how to build the model from items.csv and score with it."
    else:
        require_rasch(bank, entries)
        items, texts = entry_table(entries), anchor_files(entries)
        keywords = "IAFILE=iafile.txt" + (", SAFILE=safile.txt, ISGROUPS=0, STKEEP=YES" if len(texts) > 1 else "")
        use = f"Number the items as in items.csv, and give the control file {keywords} and USCALE=1."
    lacking = [name for k, name in enumerate(names, 1) if k not in entries]
    findings = [
        Finding("written", f"The parameters of {counted(len(entries), 'item')} are written. {use}"),
        *_differences(bank, list(entries.values()), lacking, options.program),
        *bank_cautions(bank),
    ]
    summary = record("write-calibration", origins, [], {"program": options.program, "seed": options.seed}, [])
    return WrittenCalibration(
        items, to_jsonable(summary | describe_bank(bank) | {"findings": findings}), texts, origins
    )


def _differences(bank: Bank, entries: list[Entry], lacking: list[str], program: str) -> Iterator[Finding]:
    """What the other program must be told, or will do otherwise."""
    if lacking:
        fate = "left out" if program == "mirt" else "left for Winsteps to estimate"
        yield Finding("not_in_bank", f"The calibration has no parameters for {listing(lacking)}, which are {fate}.")
    joined = [entry.name for entry in entries if entry.name not in bank.records or bank.records[entry.name].parts]
    if joined:
        yield Finding("parts_to_add", f"Add up the parts of {listing(joined)} first: each is one item in these files.")
    if program == "mirt" and bank.model.common_slope:
        yield Finding(
            "rasch_as_2pl",
            "The Rasch items are listed as mirt's 2PL, or as its gpcm if they are polytomous, with every slope on "
            "ability fixed at 1. That is the same model: mirt estimates nothing, and gives the Rasch model's scores.",
        )
    if program == "mirt" and bank.population is None:
        yield Finding(
            "population_unknown", "The population is not known, so the table gives it a mean of 0 and an SD of 1."
        )
    if weighted := [entry.name for entry in entries if entry.weight != 1]:
        sentence = f"The weights of {listing(weighted)} count in the raw score, and are not in the model."
        yield Finding("weights_not_written", sentence)
