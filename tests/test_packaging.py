import re
import tomllib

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
