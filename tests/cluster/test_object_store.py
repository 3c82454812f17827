import shutil

import pytest
from support.extracts import clinic
from support.runs import assert_close, assert_same_prepared, evidence_of

import cohortsmith
from cohortsmith.errors import CohortsmithError
from cohortsmith.gate.retire import retire_release
from cohortsmith.storage.files import checksums, locate
from cohortsmith.storage.run_folder import RunFolder

pytestmark = pytest.mark.slow


def upload(folder, place):
    locate(place).fs.put(f"{folder}/", place, recursive=True)


def test_a_run_from_and_to_a_bucket_matches_one_on_disk(bucket, study, on_a_laptop, tmp_path, capfd):
    upload(study.parent, f"{bucket}/claims")
    shutil.copy(study.with_name("new_users.sql"), tmp_path)
    remote, run = tmp_path / "study.yaml", f"{bucket}/runs/first"
    remote.write_text(study.read_text().replace("source: ", f"source: {bucket}/claims/"))

    cohortsmith.run(remote, run, until="report")
    assert_same_prepared(run, on_a_laptop)
    folder = RunFolder(locate(run))
    assert checksums(folder.candidate) == checksums(RunFolder.open(on_a_laptop).candidate)
    assert_close(evidence_of(run), evidence_of(on_a_laptop))

    capfd.readouterr()
    released = cohortsmith.release(remote, run, accept_unproven=True)
    assert "done in" not in capfd.readouterr().err  # Every stage was found up to date.
    assert released["checksums"].items() <= checksums(folder.release).items()
    assert not list(folder.scratch.rglob("*"))  # A store may list the emptied folder itself for a while.
    kept = checksums(folder.release)
    retire_release(folder)
    assert checksums(folder.superseded / "release-1") == kept and not checksums(folder.release)


def test_text_sources_in_a_bucket(bucket, tmp_path):
    extracts = tmp_path / "extracts"
    extracts.mkdir()
    clinic(extracts)
    upload(extracts, f"{bucket}/extracts")
    for name, place in {"local": extracts, "remote": f"{bucket}/extracts"}.items():
        (tmp_path / f"{name}.yaml").write_text(cohortsmith.init(place, relative_to=tmp_path))
        cohortsmith.prepare(tmp_path / f"{name}.yaml", tmp_path / name)
    assert f"{bucket}/extracts" in (tmp_path / "remote.yaml").read_text()
    assert_same_prepared(tmp_path / "remote", tmp_path / "local")


def test_ray_workers_train_and_generate_in_a_bucket(bucket, study):
    run = f"{bucket}/runs/on-ray"
    summary = cohortsmith.generate(study, run, runtime=cohortsmith.Runtime(trainers=2, backend="ddp"))
    assert summary["rows"]["subjects"] == 120
    assert checksums(RunFolder(locate(run)).candidate)


def test_a_mistyped_bucket_is_not_created(bucket, study):
    with pytest.raises(CohortsmithError, match="no bucket"):
        cohortsmith.prepare(study, "s3://helth/run")
    assert not locate("s3://helth").exists()
