"""The options of `review`."""

from pathlib import Path

import itemlab
from itemlab.core.commands import Command, CommandInfo, Group
from itemlab.core.options import Several, Source, SourceOr, commas, setting
from itemlab.core.spelling import either


class ReviewOptions(Command):
    """Write a workbook of flagged items for a panel, or read its decisions back and revise the item map.

    The workbook never says which group an item favours.

    Examples
    --------
    >>> import itemlab
    >>> import polars as pl
    >>> rows = pl.DataFrame({"item": ["Q1", "Q2"], "testlet": "Tides", "variable": "sex", "flagged": [False, True]})
    >>> itemlab.review(rows).reviewed["item"].to_list()
    ['Q2']
    """

    info = CommandInfo(
        "review",
        Group.EVIDENCE,
        2,
        output="itemlab-review",
        files="reviewed tables.xlsx",
        output_help="Folder for the results. The default is itemlab-decisions when filled workbooks are read.",
    )

    dif: SourceOr["itemlab.Dif | itemlab.Analysis"] = setting(
        either(
            python="An analysis or a DIF study, its folder, a dif.csv, or any table with a column item.",
            shell="The folder of an analysis or of a DIF study, a dif.csv, or any table with a column item.",
        ),
        kw_only=False,
        flag="results",
    )
    items: Source | None = setting(
        "The item map, which the decisions revise. Its stems, options and keys go into the workbook, with its columns "
        "subject, grade, skill and level.",
        default=None,
    )
    flags: Several[str] = setting(
        "Review only the items with one of these flags, such as check_key or dif.",
        default=(),
        flag="flag",
        parse=commas,
    )
    passages: Source | None = setting(
        "A table with testlet and text, or a folder of text files named after the testlets.", default=None
    )
    criteria: Source | None = setting("A table, or a text file with a criterion on each line.", default=None)
    filled: Several[Source] = setting(
        "The workbooks that came back, one for each reviewer, who is known by the file's name.",
        default=(),
        consume_multiple=True,
    )

    def default_output(self) -> Path:
        """The decisions go apart from the blank workbook."""
        return Path("itemlab-decisions" if self.filled else self.info.output)

    def extra_files(self) -> str:
        if not self.filled:
            return "review.xlsx"
        return "counts decisions" if self.items is None else "counts decisions revised_items"
