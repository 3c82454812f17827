"""Workbooks and zip archives give what their tables would as plain files."""

import datetime as dt
import shutil

import openpyxl
import pandas as pd
import pytest
import yaml
from support import extracts

import cohortsmith
from cohortsmith.errors import StudyError
from cohortsmith.sources import Expected, read
from cohortsmith.study.sources import Files


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return book


def test_a_sheet_is_read_past_its_title_totals_and_merged_cells(tmp_path):
    rows = [
        ["Ward census"],
        [],
        ["id", "code", "seen", "dose"],
        [7, "007", dt.datetime(2021, 3, 4, 10, 30), 0.1 + 0.2],
        [None, "E11", dt.date(2021, 3, 5), "#N/A"],
        [12345678901, 250, None, 2],
        ["Total", None, None, 2.3],
    ]
    book = workbook(file := tmp_path / "b.xlsx", Notes=[["As of May"]], Census=rows)
    book["Census"].merge_cells("A4:A5")
    book.save(file)
    kinds = {"id": "key", "code": "category", "seen": "date", "dose": "number"}
    assert read(
        Files(path=str(file)), "", {name: Expected("", kind) for name, kind in kinds.items()}
    ).to_pydict() == {
        "id": [7, 7, 12345678901],
        "code": ["007", "E11", "250"],
        "seen": [dt.datetime(2021, 3, 4, 10, 30), dt.datetime(2021, 3, 5), None],
        "dose": [0.3, None, 2],
    }


def test_one_of_several_sheets_must_be_named(tmp_path):
    workbook(tmp_path / "b.xlsx", One=[["a"], [1]], Two=[["b"], [2]])
    assert read(Files(path=str(tmp_path / "b.xlsx/two")), "").to_pydict() == {"b": [2]}
    with pytest.raises(StudyError, match=r"has the sheets One, Two\. Name one"):
        read(Files(path=str(tmp_path / "b.xlsx")), "")


@pytest.mark.parametrize("kind", ["zip", "xlsx"])
@pytest.mark.slow
def test_a_container_is_drafted_and_prepared_as_its_folder_is(tmp_path, monkeypatch, kind):
    folder, container = extracts.clinic(tmp_path / "clinic", 60), tmp_path / f"all.{kind}"
    if kind == "zip":
        shutil.make_archive(tmp_path / "all", "zip", tmp_path, "clinic")
    else:
        with pd.ExcelWriter(container) as book:
            for file in folder.iterdir():
                rows = pd.read_csv(file, sep=None, engine="python", dtype=str, keep_default_na=False)
                rows.to_excel(book, sheet_name=file.stem, index=False)
    monkeypatch.chdir(tmp_path)
    drafts = [cohortsmith.init(place) for place in (folder, container)]
    plain, contained = (
        draft.replace(".csv", "").replace("all.zip/", "").replace("all.xlsx", "clinic") for draft in drafts
    )
    assert yaml.safe_load(plain) == yaml.safe_load(contained)
    one, other = (cohortsmith.prepare(own, tmp_path / f"run{n}") for n, own in enumerate(drafts))
    assert one == other
