"""Text files as people save them."""

import gzip
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from cohortsmith.errors import StudyError
from cohortsmith.sources import Expected, column_names, delimited, read
from cohortsmith.study.sources import Files

CLEAN = "id,born,weight,ward\n007,1961-03-24,71.5,NA\n012,1975-11-02,,None\n113,1988-07-19,1200.25,Ré\n"
KINDS = {"id": "key", "born": "date", "weight": "number", "ward": "category"}
ROWS = {
    "id": ["007", "012", "113"],
    "born": [date(1961, 3, 24), date(1975, 11, 2), date(1988, 7, 19)],
    "weight": [71.5, None, 1200.25],
    "ward": ["NA", "None", "Ré"],
}
VARIANTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1200.25", '"$1,200.25"'),
    "spaces": CLEAN.replace(",", ", ").replace("Ré", '"Ré"'),
    "title": "Extract of March\n\n" + CLEAN,
    "padded title": "Extract,March,,\n,,,\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n012", "\n\n  \n,,,\n012") + ",,,\n\n",
    "totals": CLEAN + "Total,,1271.75,\n,,,\n",
    "row count": CLEAN + "\n(3 rows affected)\n",
    "upper case": CLEAN.replace("id,born,weight,ward", "ID,BORN,Weight ,Ward"),
    "separator after rows": CLEAN.replace("\n", ",\n").replace("ward,", "ward"),
    "separator after header": CLEAN.replace("ward", "ward,"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "kept zeros": CLEAN.replace("007", '="007"'),
    "r's missing": CLEAN.replace(",,", ",NA,"),
}


@pytest.fixture
def table(tmp_path):
    def read_text(content, kinds=KINDS, **settings):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        wanted = {name: Expected(name, kind) for name, kind in kinds.items()}
        return read(Files(path=str(tmp_path / "t.csv"), **settings), "source", wanted)

    return read_text


@pytest.fixture
def column(tmp_path):
    def read_values(values, kind, **expected):
        (tmp_path / "c.csv").write_text("n,x\n" + "".join(f'1,"{value}"\n' for value in values))
        return read(Files(path=str(tmp_path / "c.csv")), "source", {"x": Expected("x", kind, **expected)})[
            "x"
        ]

    return read_values


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_like_the_clean_file(table, variant):
    assert table(VARIANTS[variant]).to_pydict() == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(table, encoding):
    with pytest.raises(StudyError, match="Set `encoding`"):
        table(CLEAN.encode(encoding))
    assert table(CLEAN.encode(encoding), encoding=encoding).to_pydict() == ROWS


def test_a_file_without_a_header_needs_its_names(table):
    rows = CLEAN.partition("\n")[2]
    with pytest.raises(StudyError, match="`header`") as error:
        table(rows)
    assert "007" not in str(error.value)
    assert table(rows, header=list(KINDS)).to_pydict() == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "555,1990-01-01\n", "row 5 of t.csv has 2 cells where the header has 4"),
        (CLEAN.replace("None", '"None'), "never closed"),
        (CLEAN.replace("71.5", "555kg"), 'data row 1 of t.csv, "weight" has a value shaped like "999aa"'),
        (CLEAN.replace("1975-11-02", "1975-02-30"), "data row 2 .* not a date"),
        (CLEAN.replace("ward", "id"), '2 columns named "id"'),
        ("", "is empty"),
    ],
)
def test_a_broken_file_names_the_cause_and_quotes_no_value(table, content, cause):
    with pytest.raises(StudyError, match=cause) as error:
        table(content)
    assert "555" not in str(error.value)


@pytest.mark.parametrize(
    "spelling",
    [
        "24/03/1961",
        "3/24/1961",
        "24.3.1961",
        "1961/03/24",
        "24MAR1961",
        "24 March 1961",
        "Mar 24, 1961",
        "19610324",
    ],
)
def test_date_spellings(column, spelling):
    assert column([spelling], "time").to_pylist() == [date(1961, 3, 24)]


def test_ambiguous_dates_need_a_format(column):
    with pytest.raises(StudyError, match="`format: dd/MM/yyyy` or `format: MM/dd/yyyy`"):
        column(["03/04/2021", "04/03/2021"], "date")
    with pytest.raises(StudyError, match="two digits"):
        column(["24/03/61"], "date")
    assert column(["03/04/2021"], "date", format="MM/dd/yyyy").to_pylist() == [date(2021, 3, 4)]
    assert column(["24/03/61"], "date", format="dd/MM/yy").to_pylist() == [date(1961, 3, 24)]


def test_one_bad_date_does_not_make_times_numbers(column):
    with pytest.raises(StudyError, match="data row 3"):
        column(["20210331", "20210401", "99999999"], "time")


def test_times_of_day_and_zones(column):
    twelve_hour = column(["3/24/2150 12:05 AM", "3/24/2150 1:05:09 PM", "3/25/2150"], "date")
    assert twelve_hour.to_pylist() == [
        datetime(2150, 3, 24, 0, 5), datetime(2150, 3, 24, 13, 5, 9), datetime(2150, 3, 25)
    ]  # fmt: skip
    zoned = column(["2021-03-04T10:00:00+02:00", "2021-03-04T10:00:00.5Z"], "date")
    assert zoned.to_pylist() == [
        datetime(2021, 3, 4, 8, tzinfo=UTC),
        datetime(2021, 3, 4, 10, 0, 0, 500_000, UTC),
    ]
    assert column(["47:30", "00:05"], "time").to_pylist() == [171_000, 300]


@pytest.mark.parametrize("content", ["n;x\n1;1.250\n2;3\n", "n\tx\n1,5\t1.250\n2\t3\n"])
def test_an_ambiguous_decimal_mark_needs_a_setting(table, content):
    kinds = {"x": "number"}
    with pytest.raises(StudyError, match="decimal"):
        table(content, kinds)
    assert table(content, kinds, decimal=",")["x"].to_pylist() == [1250, 3]


@pytest.mark.parametrize("codes", [["250.80", "250"], ["1e3", "10"], ["0389", "4019"], ["True", "NA"]])
def test_categories_keep_their_spelling(column, codes):
    assert column(codes, "category").to_pylist() == codes


def test_integers_stay_integers_beside_missing_values(column):
    values = column(["9007199254740993", "", "?", "-1.0"], "number", missing=("?", "-1"))
    assert values.to_pylist() == [9007199254740993, None, None, None]
    assert column(["17.0", "", "18.0"], "key").to_pylist() == [17, None, 18]


def test_the_last_row_can_decide_a_type(table, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    content = "code,amount,day,late\n" + "1,2,03/04/2021,\n" * 200 + "01,2.5,03/24/2021,7\n"
    rows = table(content, {"code": "category", "amount": "number", "day": "date", "late": "number"})
    assert rows.schema.types == [pa.string(), pa.float64(), pa.date32(), pa.int64()]
    assert rows.to_pylist()[0] == {"code": "1", "amount": 2.0, "day": date(2021, 3, 4), "late": None}
    assert len(rows) == 201


def test_a_folder_is_matched_by_column_name_and_skips_other_files(tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n1,a\n")
    (tmp_path / "b.CSV.gz").write_bytes(gzip.compress(b"X;ID\nb;2\n"))
    for other in ("manifest.json", "_SUCCESS", ".a.csv", "README.txt"):
        (tmp_path / other).write_text("not data")
    assert read(Files(path=str(tmp_path)), "source").to_pydict() == {"id": [1, 2], "x": ["a", "b"]}
    assert len(read(Files(path=f"{tmp_path}/a*.csv"), "source")) == 1


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "patients.csv").write_text("id\n")
    with pytest.raises(StudyError, match=r'Did you mean "patients\.csv"'):
        column_names(Files(path=str(tmp_path / "patient.csv")), "source")


@pytest.mark.parametrize(
    "first",
    ["AB0X,Zqxname,F,Huntington,Leeds,47", "Zqx,Zqxname,F,Huntington,Leeds,?", "AB0X,Zqxname,X,Rare,Leeds,"],
)
def test_a_first_record_of_text_is_not_taken_for_a_header(table, first):
    rows = "".join(f"AB{n}X,Lee,{'FM'[n % 2]},Gout,York,{20 + n}\n" for n in range(1, 30))
    if first.startswith("Zqx"):
        rows = rows.replace("AB", "Mr").translate(str.maketrans("", "", "0123456789"))
    with pytest.raises(StudyError, match="looks like values") as error:
        table(f"{first}\n{rows}", {})
    assert "Zqx" not in str(error.value)


@pytest.mark.parametrize("header", ["id,male,hba1c,v1,2020", "pid,sex,c1,c2,y"])
def test_names_with_digits_or_like_a_value_are_a_header(table, header):
    rows = "".join(f"{n},{['male', 'female'][n % 2]},6.{n},A{n},{n}\n" for n in range(30))
    assert len(table(f"{header}\n{rows}", {header.partition(",")[0]: "key"})) == 30


@pytest.mark.parametrize("closing", ['2" wide', 'about 2"', '"a, b"'])
@pytest.mark.parametrize("rows_between", [0, 50])
def test_stray_quotes_swallow_no_rows_even_in_a_column_that_is_not_read(table, closing, rows_between):
    notes = ["ok", '"big lump', *["ok"] * rows_between, closing, "ok"]
    content = "id,day,note\n" + "".join(f"{n},7,{note}\n" for n, note in enumerate(notes))
    with pytest.raises(StudyError, match=r"row [23] of t\.csv"):
        table(content, {"id": "key"})


def test_a_note_of_several_lines_is_one_value(table):
    note = "seen today\nfever, cough, rash\nrest"
    assert table(f'id,day,note\n1,7,"{note}"\n2,8,ok\n', {"note": "category"})["note"].to_pylist() == [
        note,
        "ok",
    ]


def test_a_row_past_the_limit_is_named_as_such(table, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    with pytest.raises(StudyError, match="has a line of over"):
        table(CLEAN + "114,1990-01-01,70," + "x" * 2000 + "\n")


def test_a_word_that_one_subject_repeats_is_not_quoted(column):
    with pytest.raises(StudyError, match='shaped like "aaa aaaa"'):
        column(["5", *["Zqx Name"] * 9], "number")


@pytest.mark.parametrize("name", ["b.txt", "b.zip", "b.xlsx", "part-0001", "2021/b.csv.bak"])
def test_a_folder_with_rows_in_another_kind_of_file_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    for file in ("a.csv", name):
        (tmp_path / file).write_text("id,x\n1,a\n")
    with pytest.raises(StudyError, match=f"{name} may hold rows"):
        read(Files(path=str(tmp_path)), "source")


def test_linked_folders_and_those_that_a_glob_matches_are_read(tmp_path):
    for name in ("t/2020", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "a.csv").write_text("id,x\n1,a\n")
    (tmp_path / "t/2021").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "t/notes.txt").write_text("Exported in March, by hand.\nAsk the registry for more.\n")
    assert [len(read(Files(path=f"{tmp_path}/{path}"), "source")) for path in ("t", "t/20*")] == [2, 2]
