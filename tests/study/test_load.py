import pytest

from cohortsmith import load_study
from cohortsmith.errors import StudyError

SUBJECTS = "subjects: {source: p.csv, id: id, columns: {age: number, sex: category}}\n"


def loaded(tmp_path, text, **options):
    (tmp_path / "study.yaml").write_text(text, encoding="utf-8")
    return load_study(tmp_path / "study.yaml", **options)


@pytest.mark.parametrize(
    ("text", "key", "cause"),
    [
        ("", "", "needs at least a `subjects:`"),
        ("subjects: [", "line 1", "not valid YAML"),
        (SUBJECTS + "seed: 1\nseed: 2", "line 3", '"seed" is given twice'),
        (SUBJECTS + "holdot: 0.1", "holdot", 'Did you mean "holdout"'),
        (SUBJECTS + "seed: 2021-02-30", "line 2", "YAML timestamp"),
        (SUBJECTS + "seed: !!bool maybe", "line 2", "YAML bool"),
        pytest.param(SUBJECTS + "seed: " + "[" * 3000 + "]" * 3000, "", "too deeply", id="nested"),
        (SUBJECTS + "model: {epochs: .inf}", "model.epochs", "finite"),
        (SUBJECTS + "holdout: 2", "holdout", "less than 1"),
        ("subjects: {source: p.csv, columns: {age: numbr}}", "subjects.columns.age", "give a type"),
        ("subjects: {source: p.csv, columns: {dx: code}}", "subjects.columns.dx", "`system`"),
        ("subjects: {source: '${NOWHERE}/p.csv', columns: {a: number}}", "subjects.source.path", "NOWHERE"),
        (
            SUBJECTS + "events: {labs: {source: l.csv}, a: {source: a.csv, time: t}}",
            "events.labs",
            "a `time`",
        ),
        (SUBJECTS + "events: {a: {source: a.csv, parent: b}}", "events.a.parent", 'no event table "b"'),
        (SUBJECTS + "events: {../a: {source: a.csv, time: t}}", "events.../a", "only letters"),
        (
            SUBJECTS + "events: {a: {source: a.csv, time: t, columns: {v: {type: number, by: test}}}}",
            "events.a.columns.v.by",
            '"test" is not a listed column',
        ),
        (
            "subjects: {source: p.csv, columns: {a: {type: date, after: b}, b: {type: date, after: a}}}",
            "subjects.columns",
            "circle",
        ),
    ],
)
def test_a_mistake_is_named_by_file_key_and_cause(tmp_path, text, key, cause):
    with pytest.raises(StudyError) as caught:
        loaded(tmp_path, text)
    assert (caught.value.file, caught.value.key) == (str(tmp_path / "study.yaml"), key)
    assert cause in caught.value.cause


def test_paths_are_read_from_the_studys_folder_or_the_data_folder(tmp_path):
    text = SUBJECTS + "events: {a: {source: '${COHORTSMITH_DATA}/a.csv', time: t}}"
    study = loaded(tmp_path, text, data=tmp_path / "data")
    assert study.subjects.source.path == str(tmp_path / "p.csv")
    assert study.events["a"].source.path == str(tmp_path / "data/a.csv")


def test_a_column_may_be_called_no_or_2020(tmp_path):
    study = loaded(tmp_path, "subjects: {source: p.csv, columns: {no: number, 2020: number}}")
    assert list(study.subjects.columns) == ["no", "2020"]


def test_a_preset_gives_way_to_the_keys_beside_it(tmp_path):
    model = loaded(tmp_path, SUBJECTS + "model: {preset: published, epochs: 2}").model
    assert (model.hidden, model.learning_rate, model.max_events, model.epochs) == (648, 8.98e-6, 1000, 2)
