import importlib.metadata
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.data import ROOT


def test_the_lowest_versions_allowed_are_those_that_are_tested():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = [
        *project["dependencies"],
        *(own for extra in project["optional-dependencies"].values() for own in extra),
    ]
    lowest = dict(re.findall(r"([\w-]+)(?:\[\w+\])?>=([\w.]+)", " ".join(required)))
    tested = dict(re.findall(r"(.+)==(.+)", (ROOT / "constraints.txt").read_text().lower().replace("_", "-")))
    assert len(lowest) > 25 and lowest.items() <= tested.items()


@pytest.mark.slow
def test_the_wheel_for_databricks_leaves_its_spark_alone(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([ROOT / "jobs/databricks_wheel", tmp_path], env=os.environ | {"PATH": path}, check=True)
    [wheel] = importlib.metadata.distributions(path=list(map(str, tmp_path.glob("*.whl"))))
    required = " ".join(wheel.requires)
    assert "duckdb" in required and "pyspark" not in required and "pysail" not in required
