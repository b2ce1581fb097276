"""Files that release 0.2.0 wrote still open whole, and give what they gave."""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import itemlab

RELEASED = Path(__file__).parent / "stored" / "released"


def assert_holds(table, stored):
    """Later releases may add columns."""
    stored = pl.read_csv(stored, schema_overrides=table.schema)
    shared = [name for name in stored.columns if name not in ("words", "theme")]
    assert_frame_equal(table.head(len(stored)).select(shared), stored.select(shared), rel_tol=0, abs_tol=1e-4)


def test_a_scaled_and_linked_bank():
    bank = itemlab.read_calibration(RELEASED / "linked.json")
    assert bank.document == json.loads((RELEASED / "linked.json").read_bytes()) | {"format_version": 3}
    responses = itemlab.read_responses(RELEASED / "responses.csv", RELEASED / "items.csv")
    assert_holds(itemlab.score(responses, bank).scores, RELEASED / "linked-scores.csv")


@pytest.mark.parametrize("model", ["tree", "covariate_model"])
def test_a_model_of_passages(model):
    stored = RELEASED / f"{model}-predictions.csv"
    features = pl.read_csv(stored).select("testlet", "words", "theme")
    assert_holds(itemlab.predict(features, model=RELEASED / f"{model}.json").predictions, stored)
