"""SAS, Stata and SPSS files come back with what their users need."""

import datetime as dt
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.dialysis import drafted
from support.faults import generated
from upath import UPath

from cohortsmith.sources import read, write
from cohortsmith.sources.serials import SERIALS
from cohortsmith.sources.transport import write_kinds
from cohortsmith.study.sources import Files

SIZE = 400


@pytest.fixture
def survey(tmp_path):
    (tmp_path / "in").mkdir()
    rng = np.random.default_rng(0)
    smoker = np.append(rng.choice([1.0, 2.0], SIZE - 1), 3)
    return pd.DataFrame(
        {
            "smoker": smoker,
            "income": rng.integers(200, 900, SIZE) * 1.0,
            "asked": rng.integers(700, 740, SIZE) * 1.0,
        }
    )


def synthetic(folder, extension):
    return generated(drafted(folder)) / f"subjects.{extension}"


LABELS = {"smoker": {1: "never", 2: "daily", 3: "one person's answer"}}


def test_stata_keeps_labels_months_and_kinds_of_missing(tmp_path, survey):
    survey["income"] = survey.income.astype(object).mask(survey.index >= 280, "a")
    survey.loc[350:, "income"] = "b"
    pyreadstat.write_dta(
        survey, tmp_path / "in/s.dta", "", {"income": "Weekly income"}, variable_value_labels=LABELS,
        missing_user_values={"income": ["a", "b"]}, variable_format={"asked": "%tm"},
    )  # fmt: skip
    assert read(Files(path=str(tmp_path / "in/s.dta")), "")["asked"].type == pa.date32()
    rows, stated = pyreadstat.read_dta(synthetic(tmp_path, "dta"), user_missing=True)
    assert list(rows) == list(survey) and stated.column_names_to_labels["income"] == "Weekly income"
    assert stated.variable_value_labels == {"smoker": {1: "never", 2: "daily"}}
    assert stated.original_variable_types["asked"] == "%tm" and rows.asked.between(700, 739).all()
    assert [(rows.income == kind).sum() for kind in "ab"] == pytest.approx([70, 50], abs=25)


def test_spss_keeps_its_declared_missing_values(tmp_path, survey):
    survey.loc[:79, "income"], survey["asked"] = 998, 13_797_216_000 + 86_400 * survey.asked
    pyreadstat.write_sav(
        survey, tmp_path / "in/s.sav", missing_ranges={"income": [998]}, variable_format={"asked": "MOYR8"},
        variable_value_labels=LABELS | {"income": {998: "refused"}},
    )  # fmt: skip
    rows, stated = pyreadstat.read_sav(synthetic(tmp_path, "sav"), user_missing=True)
    assert stated.missing_ranges == {"income": [{"lo": 998, "hi": 998}]}
    assert stated.variable_value_labels["income"] == {998: "refused"}
    assert stated.original_variable_types["asked"] == "MOYR8"
    assert (rows.income == 998).sum() == pytest.approx(80, abs=25) and not rows.income.between(900, 997).any()


def test_a_transport_file_keeps_its_version_member_and_text_forms(tmp_path, survey):
    rng, file = np.random.default_rng(1), tmp_path / "in/s.xpt"
    days = pd.Series(pd.to_datetime(rng.integers(15_000, 16_000, SIZE), unit="D")).dt.strftime("%F")
    survey["AESTDTC"], survey["EXSTDTC"] = (
        days.mask(rng.random(SIZE) < 0.2, days.str[:7]),
        days.sample(frac=1, random_state=0).values,
    )
    survey["LBORRES"] = np.where(
        rng.random(SIZE) < 0.15, "<0.2", rng.uniform(0.2, 9, SIZE).round(1).astype(str)
    )
    survey.loc[:79, "income"] = np.nan
    pyreadstat.write_xport(
        survey, file, "Demographics", {"smoker": "Smoking"}, "DM", 5, variable_format={"asked": "MONYY7"}
    )
    widths = pyreadstat.read_xport(file)[1].variable_storage_width
    write_kinds(file, widths, {"income": pa.array([".R"] * 60 + [None] * (SIZE - 60))})
    made = synthetic(tmp_path, "xpt")
    rows, stated = (
        pd.read_sas(made, encoding="utf-8"),
        pyreadstat.read_xport(made)[1],
    )  # pandas reads only version 5.
    assert (stated.table_name, stated.file_label, stated.column_labels[0]) == (
        "DM",
        "Demographics",
        "Smoking",
    )
    assert stated.original_variable_types["asked"] == "MONYY7."
    assert set(rows.AESTDTC.str.len()) == {7, 10} and rows.EXSTDTC.str.fullmatch(r"201\d-\d\d-\d\d").all()
    assert (rows.LBORRES == "<0.2").mean() == pytest.approx(0.15, abs=0.06)
    assert made.read_bytes().count(b"R" + bytes(7)) == pytest.approx(60, abs=25)


def test_a_stata_column_may_start_with_many_missing_values(tmp_path):
    rows = pa.table({"dose": [None] * 200 + [2.5], "dose (form)": [".a"] * 200 + [None]})
    write(rows, UPath(tmp_path) / "s.dta", "dta")
    assert pyreadstat.read_dta(tmp_path / "s.dta", user_missing=True)[0].dose.tolist() == ["a"] * 200 + [2.5]


def test_a_stata_float_has_the_digits_that_stata_shows(tmp_path):
    pd.DataFrame({"code": np.float32([250.83])}).to_stata(tmp_path / "s.dta", write_index=False)
    assert read(Files(path=str(tmp_path / "s.dta")), "")["code"].to_pylist() == [250.83]


@settings(derandomize=True, max_examples=50)
@given(st.sampled_from([own for kind in SERIALS.values() for own in kind]), st.integers(-3_000, 9_000))
def test_a_serial_number_survives_its_date(serial, number):
    number *= 86_400 // serial.seconds if serial.seconds < 86_400 and not serial.per_year else 1
    assert serial.encode(serial.decode(np.array([number, np.nan]))) == pytest.approx(
        [number, np.nan], nan_ok=True
    )


def test_stata_periods_start_where_its_manual_says():
    starts = [own.decode(np.array([53.0]))[0].as_py() for own in SERIALS["dta"] if own.per_year]
    assert starts == [dt.date(1961, 1, 8), dt.date(1964, 6, 1), dt.date(1973, 4, 1), dt.date(1986, 7, 1)]


@pytest.mark.slow
def test_a_file_that_sas_wrote_comes_back_as_a_transport_file(tmp_path):
    if not (file := os.environ.get("COHORTSMITH_SAS7BDAT")):
        pytest.skip("needs iris.sas7bdat from R's haven package; .ci/slow-tools fetches it")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/iris.sas7bdat").symlink_to(file)
    real, made = pd.read_sas(file, encoding="utf-8"), pyreadstat.read_xport(synthetic(tmp_path, "xpt"))[0]
    assert list(made) == list(real) and set(made.Species) == set(real.Species)
    assert made.corr(numeric_only=True).to_numpy() == pytest.approx(
        real.corr(numeric_only=True).to_numpy(), abs=0.3
    )
