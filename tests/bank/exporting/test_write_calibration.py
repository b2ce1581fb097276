"""A bank that is written for mirt or Winsteps gives the same scores there."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import itemlab
from tests.bank.other_programs import FILES, assert_scores_match


@pytest.mark.parametrize("name", ["mixed", "bifactor"])
def test_mirt_scores_with_the_written_table_as_itemlab_does(tmp_path, name):
    bank = itemlab.read_calibration(FILES / f"flexmirt-{name}-prm.txt")
    folder = itemlab.write_calibration(bank, program="mirt").write(tmp_path / "out")
    assert_frame_equal(pl.read_csv(folder / "items.csv"), pl.read_csv(FILES / f"written-{name}.csv"))  # what mirt read
    assert_scores_match(bank, f"written-{name}")
    assert_scores_match(itemlab.read_calibration(folder / "items.csv"), f"written-{name}")
    assert "mirt_model <- function" in (folder / "mirt_model.R").read_text()


def test_a_control_file_anchored_on_the_written_files_gives_the_bank_s_measures(tmp_path):
    """The items are in another order, one starts at 1, and nobody got the middle score of another."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(300, 1)) + rng.logistic(size=(300, 5))
    scores = (latent[..., None] > [-1, 0, 1]).sum(axis=2).clip(0, [1, 1, 3, 2, 3])
    scores[:, 2] += 1
    scores[scores[:, 4] == 2, 4] = 3
    names = list("ABCDE")
    responses = pl.DataFrame(dict(zip(names, scores.T, strict=True))).with_row_index("person")
    calibrated = itemlab.fit_rasch(responses, items=pl.DataFrame({"item": names, "max_score": scores.max(axis=0)}))
    form = pl.DataFrame({"item": names[::-1]})
    folder = itemlab.write_calibration(calibrated, program="winsteps", items=form).write(tmp_path / "out")
    control = "NI=5\nITEM1=1\nNAME1=7\nCODES=01234\nISGROUPS=0\nSTKEEP=YES\nIAFILE=iafile.txt\nSAFILE=safile.txt\n&END"
    records = ["".join(map(str, row[::-1])) + f" {k}" for k, row in enumerate(scores)]
    (folder / "control.txt").write_text("\n".join([control, *names[::-1], "END LABELS", *records]))
    anchored = itemlab.fit_rasch(folder / "control.txt")
    assert_allclose(anchored.scores["measure"], calibrated.scores["measure"], atol=1e-4)


def test_an_item_that_the_bank_lacks_keeps_its_entry_number_and_is_not_anchored():
    bank = pl.DataFrame({"item": ["Q1", "Q2"], "b": [0.5, -1.0]})
    written = itemlab.write_calibration(bank, program="winsteps", items=pl.DataFrame({"item": ["q2", "New", "Q1"]}))
    assert written.items.select("entry", "measure").rows() == [(1, -1.0), (3, 0.5)]
    assert "no parameters for New" in str(written)


@pytest.mark.parametrize(
    ("columns", "options", "program", "cause"),
    [
        ({"a": [1.2, 0.8]}, {}, "winsteps", "is of the 2pl model"),
        ({"testlet": "T", "testlet_sd": 0.7}, {}, "winsteps", "has testlet effects"),
        ({"a": [1.2, 0.8]}, {"model": "2pno"}, "mirt", "normal ogive"),
    ],
)
def test_a_model_that_the_program_lacks_is_refused(columns, options, program, cause):
    bank = itemlab.read_calibration(pl.DataFrame({"item": ["Q1", "Q2"], "b": [0.5, -1.0], **columns}), **options)
    with pytest.raises(itemlab.InputError, match=cause):
        itemlab.write_calibration(bank, program=program)


def test_rasch_items_are_said_to_be_mirt_s_2pl_with_slopes_of_1():
    bank = pl.DataFrame({"item": ["Q1", "Q2"], "b": [0.5, -1.0]})
    written = itemlab.write_calibration(bank, program="mirt")
    assert written.items.select("itemtype", "a1").rows() == [("2PL", 1.0)] * 2
    assert "fixed at 1" in str(written)
    assert "fixed at 1" not in str(itemlab.write_calibration(bank.with_columns(a=2.0), program="mirt"))
