"""The example studies, on the public data."""

import pytest
from support.data import ROOT, raw_data

import cohortsmith
from cohortsmith import sources
from cohortsmith.storage.files import locate
from cohortsmith.storage.run_folder import RunFolder
from cohortsmith.study.sources import Files


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "subjects"),
    [("ontario", 90_670), ("desynpuf", 500), ("nafld", 17_549), ("mimic4", 100)],
)
def test_an_example_study_gives_tables_of_its_sources_shape(tmp_path, name, subjects):
    study = cohortsmith.load_study(ROOT / f"conf/studies/{name}.yaml", raw_data())
    study = study.model_copy(update={"model": study.model.model_copy(update={"max_steps": 20})})
    rows = cohortsmith.generate(study, tmp_path)["rows"]
    run = RunFolder(locate(tmp_path))
    assert rows["subjects"] == subjects and all(rows.values())
    for table, layout in run.prepared.layout().tables.items():
        listed = [field for field in layout.fields if field.role != "blank"]
        wanted = {
            f.name: sources.Expected("", "category" if f.role in ("code", "category") else "any")
            for f in listed
        }
        written = sources.read(Files(path=str(run.candidate / f"{table}.csv")), "", wanted)
        assert [(f.name, f.dtype) for f in listed] == list(
            zip(written.schema.names, written.schema.types, strict=True)
        )
