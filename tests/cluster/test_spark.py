import json
import sys

import pytest
from support.data import raw_data
from support.extracts import clinic
from support.runs import assert_same_prepared
from support.services import ROOT, shell, spark_submit, tool

import cohortsmith
from cohortsmith.preparation import spark_session
from cohortsmith.storage.files import locate

pytestmark = pytest.mark.slow

EXECUTORS = "local-cluster[2,1,1024]"


@pytest.fixture(scope="module")
def submitted(tmp_path_factory):
    """One job on two executor processes, in a time zone of its own. Returns its folder and its findings."""
    folder = tmp_path_factory.mktemp("submitted")
    (folder / "extracts").mkdir()
    (folder / "clinic.yaml").write_text(cohortsmith.init(clinic(folder / "extracts"), relative_to=folder))
    job = [ROOT / "tests/support/on_spark.py", folder, folder / "clinic.yaml", folder / "clinic"]
    shell(*spark_submit(EXECUTORS), "--conf=spark.sql.session.timeZone=America/Edmonton", *job, cwd=folder)
    return folder, json.loads((folder / "found.json").read_text())


def test_spark_submit_gives_the_tables_of_the_embedded_engine(study, on_a_laptop, tmp_path):
    """With a default file system that is not the local one."""
    settings = [
        "--conf=spark.hadoop.fs.defaultFS=elsewhere:///",
        f"--conf=spark.sql.warehouse.dir=file://{tmp_path}",
    ]
    job = [ROOT / "jobs/spark_job.py", "prepare", study, "--out", "run"]
    shell(*spark_submit(EXECUTORS), *settings, *job, cwd=tmp_path)
    assert_same_prepared(tmp_path / "run", on_a_laptop)


def test_a_given_session_prepares_text_and_visits_alike_and_is_left_as_it_was(submitted):
    folder, found = submitted
    cohortsmith.prepare(folder / "clinic.yaml", folder / "embedded")
    assert_same_prepared(folder / "clinic", folder / "embedded")
    assert found["executors"] == 2
    assert found["zone"] == "America/Edmonton"


@pytest.mark.parametrize("kind", ["table", "query"])
def test_a_catalog_table_is_prepared_again_only_when_its_rows_change(submitted, kind):
    found = submitted[1][kind]
    assert found["untouched"] == found["created"]
    assert (found["created"]["subjects"], found["grown"]["subjects"]) == (90, 91)


def test_a_folder_that_the_executors_do_not_share_is_refused(submitted):
    assert "a Spark executor cannot see this folder" in submitted[1]["unshared"]


def test_jvm_spark_on_request_agrees_on_real_tables(tmp_path):
    study, command = (
        ROOT / "conf/studies/nafld.yaml",
        [sys.executable, "-c", "from cohortsmith.cli import main; main()"],
    )
    tool("java")
    shell(*command, "prepare", study, "--data", raw_data(), "--out", tmp_path / "jvm", "--spark", "local[2]")
    cohortsmith.prepare(cohortsmith.load_study(study, raw_data()), tmp_path / "embedded")
    assert_same_prepared(tmp_path / "jvm", tmp_path / "embedded")


def test_an_engine_with_delta_of_its_own_writes_the_tables_itself(study, on_a_laptop, tmp_path):
    """Sail stands in for delta-spark, whose jars are on Maven only."""
    with spark_session(None, locate(tmp_path)) as spark:
        spark.conf.set("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
        cohortsmith.prepare(study, tmp_path / "run", runtime=cohortsmith.Runtime(spark=spark))
    log = next((tmp_path / "run/confidential/prepared/tables/drugs/_delta_log").glob("*.json"))
    assert "sail" in log.read_text().lower()
    assert_same_prepared(tmp_path / "run", on_a_laptop)
