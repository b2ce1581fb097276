"""The results that an earlier run gave on a test's bank, and the change since then."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from itemlab.core.manifest import MANIFEST, EarlierRun, digest
from itemlab.report.small_groups import too_few_to_report
from itemlab.tables.files import read_document


@dataclass(frozen=True, slots=True)
class EarlierCohort:
    """The `folder` in which `score` wrote that cohort's results, and its `summary`."""

    folder: Path
    summary: dict[str, Any]

    @classmethod
    def scored_by(cls, bank: Path) -> "EarlierCohort | None":
        """None unless the results that this very bank gave lie unedited beside its folder."""
        run = EarlierRun.of(bank.parent.parent / "score")
        read = [name for name in (MANIFEST, "report.json", "levels.csv") if run.wrote(name)]
        if run.command != "score" or not all(map(run.is_unchanged, read)):
            return None
        summary = read_document(run.folder / MANIFEST)[0]
        is_its_bank = bank.is_file() and summary["inputs"].get("calibration", {}).get("sha256") == digest(bank)
        return cls(run.folder, summary) if is_its_bank else None

    def change(self, scores: Mapping[str, Any], linking_error: float | None) -> dict[str, float | None]:
        """The change in the mean to the cohort with this summary; nothing if the two were not scored alike.

        Its error is that of two independent samples and of this one link. Earlier links move both means alike.
        """
        before, cohorts = self.summary, (self.summary, scores)
        alike = _how_scored(before) == _how_scored(scores)
        if not alike or any(too_few_to_report(cohort) or cohort["mean"] is None for cohort in cohorts):
            return {}
        slope = scores["scaling"]["slope"] if scores["scaling"] else 1.0
        sampling = [cohort["sd"] / math.sqrt(cohort["n_scored"]) for cohort in cohorts]
        return {
            "earlier_mean": before["mean"],
            "change": scores["mean"] - before["mean"],
            "change_se": None if linking_error is None else math.hypot(*sampling, slope * linking_error),
        }


def _how_scored(summary: Mapping[str, Any]) -> list[Any]:
    """The scale, the method and any prior. Another prior would move the mean of the very same answers."""
    return [summary["scaling"], *map(summary["settings"].get, ("method", "prior_mean", "prior_sd"))]
