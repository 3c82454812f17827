"""The deployment files pass their makers' validators, and their command lines work."""

import json
import os
import re
import shutil
import tempfile

import pytest
import yaml
from support.services import ROOT, isolated, missing, shell, spark_submit, tool

pytestmark = pytest.mark.slow

DOCKERFILES = [ROOT / f"docker/{kind}.Dockerfile" for kind in ("cpu", "gpu")]


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


@pytest.fixture
def job():
    return read("databricks.yml")["resources"]["jobs"]["synthesize"]


@pytest.fixture
def compose(monkeypatch, tmp_path):
    monkeypatch.setenv("WORK", str(tmp_path))
    return json.loads(
        shell(tool("docker-compose"), "-f", ROOT / "docker/compose.yaml", "config", "--format=json")
    )


@pytest.fixture
def folder(tmp_path, on_a_laptop, monkeypatch):
    """A working and home folder whose run is already prepared."""
    shutil.copytree(on_a_laptop / "confidential/prepared", tmp_path / "run/confidential/prepared")
    monkeypatch.setenv("HOME", str(tmp_path))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        monkeypatch.setenv("RAY_TMPDIR", short)
        yield tmp_path


def test_the_databricks_job_is_valid(job):
    try:
        from databricks.bundles.jobs import Job
    except ImportError:
        missing("databricks-bundles")
    tasks = Job.from_dict(job).tasks
    with pytest.raises(ValueError, match="shedule"):
        Job.from_dict(job | {"shedule": {}})
    # The validator does not follow references.
    assert [[each.task_key for each in task.depends_on] for task in tasks[1:]] == [
        [t.task_key] for t in tasks[:-1]
    ]
    assert {task.job_cluster_key for task in tasks} == {
        each["job_cluster_key"] for each in job["job_clusters"]
    }
    assert set(re.findall(r"\$\{var\.(\w+)", json.dumps(job))) == set(read("databricks.yml")["variables"])


def test_the_ray_cluster_file_is_valid():
    from jsonschema import ValidationError
    from ray.autoscaler._private.util import validate_config

    validate_config(read("conf/cluster/ray.yaml"))
    with pytest.raises(ValidationError):
        validate_config(read("conf/cluster/ray.yaml") | {"max_workers": "many"})


@pytest.mark.parametrize("file", DOCKERFILES, ids=lambda file: file.stem)
def test_a_dockerfile_is_valid_pinned_and_not_root(file, tmp_path):
    text = file.read_text()
    assert shell(tool("dockerfile-utils"), "lint", file) == ""
    (tmp_path / "broken").write_text(text.replace("WORKDIR", "WORKDRI"))
    shell(tool("dockerfile-utils"), "lint", tmp_path / "broken", fails=True)
    assert all(re.search(r":\d+\.\d+\.\d+", image) for image in re.findall(r"^FROM (\S+)", text, re.M))
    assert re.findall(r"^USER (.*)", text, re.M) == ["1000"]
    for line in re.findall(r"^COPY (?!--from)(.*) \S+$", text, re.M):
        for source in line.split():
            assert (ROOT / source).exists()
            assert f"!{source}\n" in (ROOT / ".dockerignore").read_text()
    assert "Usage: cohortsmith" in shell(*json.loads(re.search(r"^CMD (.*)", text, re.M)[1]))


def test_both_images_have_the_python_that_the_project_names():
    [version] = {
        found for file in DOCKERFILES for found in re.findall(r"FROM python:([\d.]+)", file.read_text())
    }
    assert version.startswith((ROOT / ".python-version").read_text().strip() + ".")


def on_two_hosts(folder, head, is_up, worker, then):
    """Start a head and a worker on hosts of their own, and run `then` beside the head."""
    small = " --num-cpus=1 --object-store-memory=200000000"
    first = f"({head}{small}; sleep infinity) &\nuntil [ -e joined ]; do sleep 0.2; done\n{then}"
    second = f"until {is_up} 2>/dev/null; do sleep 1; done\n({worker}{small} | tee log; sleep infinity) &\n"
    second += "until grep -qs 'Ray runtime started' log; do sleep 0.2; done; touch joined; wait"
    scripts = [
        script.replace("/opt/jobs", str(ROOT / "jobs"))
        .replace("$(hostname -i)", f"10.9.0.{number}")
        .replace("head:", "10.9.0.1:")
        .replace("$RAY_HEAD_IP", "10.9.0.1")
        for number, script in enumerate([first, second], 1)
    ]
    return shell(*isolated(), ROOT / "tests/support/two_hosts.sh", *scripts, cwd=folder)


def test_the_compose_services_form_a_cluster_that_trains_across_hosts(compose, study, folder):
    head, worker = (compose["services"][name] for name in ("head", "worker"))
    commands = [service["command"][-1].replace("$$", "$") for service in (head, worker)]
    is_up = " ".join(head["healthcheck"]["test"][1:])
    then = f"cohortsmith train {study} --ray auto --trainers 2"
    assert "2 CPU workers, with horovod" in on_two_hosts(folder, commands[0], is_up, commands[1], then)


def test_the_ray_cluster_files_commands_form_one_too(study, folder):
    cluster = read("conf/cluster/ray.yaml")
    head, worker = ("; ".join(cluster[f"{kind}_start_ray_commands"]) for kind in ("head", "worker"))
    head += " --no-monitor"  # The autoscaler would call AWS.
    then = f"cohortsmith train {study} --ray auto --trainers 2 --backend ddp"
    output = on_two_hosts(folder, head, "ray health-check --address=head:6379", worker, then)
    assert "2 CPU workers, with ddp" in output


def test_the_databricks_tasks_take_a_study_to_a_release(job, study, folder, monkeypatch):
    """On Spark with Ray started on it, as in the job, but with one CPU node, which both must share."""
    text = json.dumps([task["spark_python_task"]["parameters"] for task in job["tasks"]])
    for name, value in {"study": study, "out": "run", "ray": "spark"}.items():
        text = text.replace(f"${{var.{name}}}", str(value))
    text = re.sub(r"--ray-nodes=\d+", "--ray-nodes=1", re.sub(r"--gpus=\d+", "--trainers=1", text))
    tasks = json.loads(text.replace("--node-gpus=1", "--node-gpus=0"))
    tasks[-1].append("--accept-unproven")  # The study is too small for the privacy tests to decide.
    [file] = {task["spark_python_task"]["python_file"] for task in job["tasks"]}
    main = f"runpy.run_path({str(ROOT / file)!r})['main']"
    (folder / "job.py").write_text(f"import runpy\nfor task in {tasks}:\n    {main}(task)\n")
    monkeypatch.setenv("RAY_ON_SPARK_BACKGROUND_JOB_STARTUP_WAIT", "1")
    shell(*isolated(), *spark_submit(f"local-cluster[1,{os.cpu_count()},2048]"), "job.py", cwd=folder)
    assert (folder / "run/release/drugs.parquet").exists()
