"""Writing a Delta table never drops rows that Spark put where they were not looked for."""

from unittest import mock

import pytest
from upath import UPath

from cohortsmith.errors import CohortsmithError
from cohortsmith.preparation import delta


@pytest.fixture
def rows(monkeypatch):
    """A frame with rows, in a session that has Delta."""
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17")
    return mock.MagicMock(**{"isEmpty.return_value": False, "sparkSession.conf.get.return_value": ""})


def test_files_in_subfolders_are_kept(rows, tmp_path):
    (file := tmp_path / "x7/part-0.parquet").parent.mkdir()
    file.touch()
    delta.write_delta(rows, UPath(tmp_path))
    assert list(tmp_path.rglob("*.parquet")) == [file]
    assert rows.write.format().options.call_args.kwargs["delta.columnMapping.mode"] == "none"


def test_rows_written_out_of_sight_are_an_error(rows, tmp_path):
    with pytest.raises(CohortsmithError, match="sees none there"):
        delta.write_delta(rows, UPath(tmp_path))
