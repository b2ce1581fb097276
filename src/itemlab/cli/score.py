"""`itemlab score`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import itemlab
from itemlab.cli.lists import Repeated
from itemlab.cli.options import Jobs, Output, Seed
from itemlab.cli.terminal import show, working


def score(
    responses: Path,
    /,
    *,
    calibration: Path,
    output: Output = Path("itemlab-score"),
    items: Path | None = None,
    testlet_pattern: str | None = None,
    string_column: str | None = None,
    method: Literal["eap", "map", "wle", "ml", "raw"] | None = None,
    person_fit: Annotated[bool, Parameter(negative="--no-person-fit")] = True,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    blank: Literal["wrong", "missing"] | None = None,
    omitted: Repeated = (),
    missing: Repeated = (),
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Score new examinees from a calibration.

    Parameters
    ----------
    responses
        A wide or long file, whose items are matched by name; or a Winsteps control file.
    calibration
        A calibration.json, or a table of item parameters.
    items
        An item map, if this administration's items, keys, roles or forms are not the calibration's.
        Response strings need one.
    testlet_pattern
        Checked against the calibration, whose testlets are always used.
    string_column
        The column of response strings such as ABDC.A, if it is not named responses or answers.
    method
        By default that of the calibration's scale; without one, raw for a calibration from rasch, and otherwise eap.
    person_fit
        Add lz, infit and outfit.
    prior_mean
        Of ability, for eap and map; by default the calibration's.
    prior_sd
        Of ability, for eap and map; by default the calibration's.
    blank
        How a blank on a presented item counts; by default as in the calibration.
    omitted
        A code that is scored wrong, in place of the calibration's. May be repeated.
    missing
        A code that is left out, in place of the calibration's. May be repeated.
    """
    with working(output):
        result = itemlab.score(
            responses,
            calibration,
            items=items,
            testlet_pattern=testlet_pattern,
            string_column=string_column,
            method=method,
            person_fit=person_fit,
            prior_mean=prior_mean,
            prior_sd=prior_sd,
            blank=blank,
            omitted=omitted,
            missing=missing,
            seed=seed,
            jobs=jobs,
        )
        result.write(output)
    show(result, output)
