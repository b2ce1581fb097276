"""The files of TAM, flexMIRT, BILOG and PARSCALE give those programs' scores, or are refused with the true cause."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import itemlab
from tests.bank.other_programs import FILES, assert_scores_match

TAM_SD = dict(pl.read_csv(FILES / "tam-sds.csv").rows())
TAM_TABLES = [path.stem.split("-")[1:] for path in sorted(FILES.glob("tam-*-*.csv")) if "scores" not in path.stem]


@pytest.fixture
def edited(tmp_path):
    def read(name, change, **options):
        (tmp_path / name).write_bytes(change((FILES / name).read_text()).encode())
        return itemlab.read_calibration(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(("model", "part"), [table for table in TAM_TABLES if table[0] != "nominal"])
def test_each_table_of_tam_gives_its_eap_scores(model, part):
    bank = itemlab.read_calibration(FILES / f"tam-{model}-{part}.csv", ability_sd=TAM_SD[model])
    assert_scores_match(bank, f"tam-{model}")
    assert (bank.import_note is None) == (part == "item")


def test_a_table_of_tam_that_cannot_hold_slopes_says_so_with_the_scores():
    responses = pl.read_csv(FILES / "tam-rasch-scores.csv").drop("theta", "se")
    scores = itemlab.score(responses, FILES / "tam-rasch-xsi.csv", method="wle")
    assert "read as a Rasch model" in str(scores)


def test_tam_s_slope_for_each_category_is_refused():
    with pytest.raises(itemlab.InputError, match="item Q4 has a slope for each category"):
        itemlab.read_calibration(FILES / "tam-nominal-item.csv")


@pytest.mark.parametrize("name", ["2pl-item_irt", "rasch-xsi"])
def test_a_column_that_was_added_to_a_table_of_tam_is_named(name):
    table = pl.read_csv(FILES / f"tam-{name}.csv").with_columns(Topic=pl.lit("algebra"))
    with pytest.raises(itemlab.InputError, match="a table from TAM, and also Topic"):
        itemlab.read_calibration(table)


def test_tam_s_second_dimension_is_refused():
    table = pl.read_csv(FILES / "tam-2pl-item.csv").with_columns(pl.lit(0.5).alias("B.Cat1.Dim2"))
    with pytest.raises(itemlab.InputError, match="second dimension"):
        itemlab.read_calibration(table)


@pytest.mark.parametrize("name", ["flexmirt-mixed", "flexmirt-bifactor"])
def test_flexmirt_s_file_gives_the_scores_of_rpf(name):
    assert_scores_match(itemlab.read_calibration(FILES / f"{name}-prm.txt"), name)


@pytest.mark.parametrize("name", ["bilog", "parscale-graded", "parscale-gpcm"])
def test_a_par_file_needs_its_constant_and_then_gives_mirt_s_scores(name):
    with pytest.raises(itemlab.InputError, match=r"constant=1\.7"):
        itemlab.read_calibration(FILES / f"{name}.PAR")
    assert_scores_match(itemlab.read_calibration(FILES / f"{name}.PAR", constant=1.7), name)


FORMATS = [("flexmirt-mixed-prm.txt", {}), ("bilog.PAR", {"constant": 1}), ("parscale-gpcm.PAR", {"constant": 1})]


@pytest.mark.parametrize(("name", "options"), FORMATS)
def test_a_file_saved_on_windows_is_the_same_bank(edited, name, options):
    saved = edited(name, lambda text: "\ufeff" + text.replace("\n", " \r\n") + "\r\n", **options)
    assert saved.entries == itemlab.read_calibration(FILES / name, **options).entries


@pytest.mark.parametrize(("name", "options"), FORMATS)
def test_a_file_that_is_cut_short_never_gives_a_smaller_or_other_bank(edited, name, options):
    whole, length = itemlab.read_calibration(FILES / name, **options), len((FILES / name).read_text())
    n_refused = 0
    for end in np.linspace(1, length - 1, 40).astype(int):
        try:
            assert edited(name, lambda text, end=end: text[:end], **options).entries == whole.entries
        except itemlab.InputError:
            n_refused += 1
    assert n_refused >= 35


def test_flexmirt_s_empirical_histogram_gives_its_mean_and_sd(edited):
    histogram = "1\t1\t1\t3\t6.0\t0.3\t1.44\t2.5e-001\t5.0e-001\t2.5e-001"
    bank = edited("flexmirt-mixed-prm.txt", lambda text: text.replace("1\t1\t0\t0.3\t1.44", histogram))
    assert_allclose(bank.population, (0.3, 1.2))


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("flexmirt-mixed-prm.txt", "4\t0\t1\t0\t0\t0.8", "4\t0\t1\t0.3\t0\t0.8", "Q4 follows the nominal model"),
        ("flexmirt-mixed-prm.txt", "1\tQ2\t1", "1\tQ1\t2", "Q1 is listed again with other parameters"),
        ("flexmirt-mixed-prm.txt", "-1.3", "0.2", "the logit of guessing"),
        ("flexmirt-bifactor-prm.txt", "1\t0\t0.64", "1\t0.5\t0.64", "are correlated"),
        ("bilog.PAR", "Q6      TEST0001", "Q6      TEST0002", "several subtests"),
        ("parscale-graded.PAR", "    4    3    0", "    4    1    0", "normal ogive"),
        ("parscale-graded.PAR", "    4    3    0", "    4    4    0", "PARSCALE's model 4"),
        ("parscale-graded.PAR", "    4    3    0", "    4    7    0", "do not fit"),
    ],
)
def test_what_itemlab_cannot_represent_is_refused(edited, name, old, new, cause):
    with pytest.raises(itemlab.InputError, match=cause):
        edited(name, lambda text: text.replace(old, new), **({"constant": 1} if name.endswith("PAR") else {}))
