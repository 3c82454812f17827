import shutil
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
from support import remote_work
from support.runs import assert_close, evidence_of
from support.services import missing
from upath import UPath

import cohortsmith
from cohortsmith.parallel import Threads
from cohortsmith.parallel.ray_cluster import connected
from cohortsmith.storage.files import checksums
from cohortsmith.storage.run_folder import RunFolder
from cohortsmith.training.fitting import untrained_generator
from cohortsmith.training.process_group import SingleProcess
from cohortsmith.training.scaling import BACKENDS, ScalingConfig
from cohortsmith.training.schedule import Schedule

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run_group(two_nodes):
    with connected(two_nodes):
        from cohortsmith.training.ray_train import run_group

        yield run_group


@pytest.fixture(params=BACKENDS)
def scaling(request, tmp_path):
    if request.param == "horovod" and not find_spec("horovod"):
        missing("Horovod")
    return ScalingConfig(2, False, request.param, UPath(tmp_path))


@pytest.fixture(scope="module")
def untrained(study, on_a_laptop):
    prepared = RunFolder.open(on_a_laptop).prepared
    generator, corpus = untrained_generator(cohortsmith.load_study(study), prepared, Threads())
    return generator.lstm.config, corpus


def test_two_nodes_generate_and_evaluate_as_threads_do(study, on_a_laptop, two_nodes, tmp_path):
    for stage in ("prepared", "model"):
        shutil.copytree(on_a_laptop / "confidential" / stage, tmp_path / "confidential" / stage)
    cohortsmith.run(study, tmp_path, until="report", runtime=cohortsmith.Runtime(ray=two_nodes))
    assert checksums(RunFolder.open(tmp_path).candidate) == checksums(RunFolder.open(on_a_laptop).candidate)
    assert_close(evidence_of(tmp_path), evidence_of(on_a_laptop))


def test_two_workers_match_the_gradients_of_one(run_group, scaling, untrained):
    work = partial(remote_work.summed_gradients, *untrained)
    alone, all_events = work(SingleProcess())
    together, own_events = run_group(work, scaling)
    assert 0 < sum(own_events) < sum(all_events)
    assert any(own == every for own, every in zip(own_events, all_events, strict=True))  # Rank 1 had no rows.
    for one, two in zip(alone, together, strict=True):
        assert np.linalg.norm(one[:-2] - two[:-2]) < 1e-4 * np.linalg.norm(one[:-2])
        assert two[-2:] == pytest.approx(one[-2:], rel=1e-5)


def test_a_killed_worker_resumes_to_the_same_model(run_group, scaling, untrained, study, tmp_path):
    schedule = replace(
        Schedule.of(cohortsmith.load_study(study).model, untrained[1], untrained[0].sizes, 0), steps=40
    )
    work = partial(remote_work.fit_and_die_once, *untrained, schedule, tmp_path)
    weights, checks = run_group(work, scaling, UPath(tmp_path / "checkpoint"))
    assert (tmp_path / "died").exists()
    assert (tmp_path / "steps").read_text().split() == ["10", "20", "30", "40"]  # None was done twice.
    undisturbed, same_checks = run_group(work, scaling)
    assert checks == same_checks
    assert all(np.array_equal(weights[name], undisturbed[name]) for name in weights)


def test_the_train_stage_runs_on_two_workers(study, on_a_laptop, two_nodes, tmp_path, capfd):
    shutil.copytree(on_a_laptop / "confidential/prepared", tmp_path / "confidential/prepared")
    summary = cohortsmith.train(study, tmp_path, runtime=cohortsmith.Runtime(ray=two_nodes, trainers=2))
    assert "Training on 2 CPU workers" in capfd.readouterr().err
    alone = cohortsmith.train(study, on_a_laptop)
    assert summary["checks"][-1]["events"] == alone["checks"][-1]["events"]
    assert summary["checks"][-1]["validation"] == pytest.approx(alone["checks"][-1]["validation"], rel=0.02)
