"""Read a study file, and put its mistakes in plain words."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from cohortsmith.errors import CohortsmithError, StudyError, did_you_mean
from cohortsmith.study.checks import check_study
from cohortsmith.study.study import Study

TEXT = "tag:yaml.org,2002:str"
# Their items are taken as typed. YAML would make 7 of 007, false of `no` and 750 of 12:30.
TEXT_LISTS = ("missing", "header", "columns", "values")
INVISIBLE = {
    "\t": " The file has tabs: indent with spaces.",
    "\u00a0": " The file has no-break spaces, as text from a web page does: retype them.",
}


StudyLike = Study | Mapping[str, Any] | str | PathLike[str]


def load_study(path: StudyLike, data: str | PathLike[str] | None = None) -> Study:
    """Check a study, from a file, a dict or an object. `data` stands for ${COHORTSMITH_DATA} in its paths."""
    if isinstance(path, Study):
        with blaming(path.file):
            check_study(path)
        return path
    return study_of(*content_of(path), data)


def content_of(study: Mapping[str, Any] | str | PathLike[str]) -> tuple[dict[str, Any], str]:
    """With the name of its file, if it has one."""
    if isinstance(study, Mapping):
        return dict(study), ""
    if not isinstance(study, str | PathLike):  # Its text might be a table of real rows.
        raise CohortsmithError(f"A study is needed here, and this is a {type(study).__name__}.")
    if "\n" in str(study):
        return _parse_yaml(str(study).encode()), ""
    with blaming(str(study)):
        try:
            return _parse_yaml(Path(study).read_bytes()), str(study)
        except OSError as error:
            raise StudyError("", f"cannot be read: {error.strerror}.") from None


def study_of(content: Mapping[str, Any], file: str, data: str | PathLike[str] | None = None) -> Study:
    variables = (
        {"COHORTSMITH_DATA": str(data if "://" in str(data) else Path(data).absolute())} if data else {}
    )
    folder = Path(file).absolute().parent if file else Path.cwd()
    with blaming(file):
        try:
            study = Study.model_validate(content, context={"folder": str(folder), "variables": variables})
        except ValidationError as error:
            raise _explain(error) from None
        study._file = file
        check_study(study)
    return study


@contextmanager
def blaming(file: str) -> Iterator[None]:
    """Name the study file in any `StudyError` that the block raises."""
    try:
        yield
    except StudyError as error:
        raise StudyError(error.key, error.cause, error.file or file) from None


class _Loader(yaml.SafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except ValueError, LookupError, AttributeError:  # Such as 2021-02-30, which YAML takes for a date.
            kind = node.tag.rpartition(":")[2]
            cause = f"this is written like a YAML {kind}, but is not a valid one. Quote it if it is text."
            raise StudyError(f"line {node.start_mark.line + 1}", cause) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
                key.tag = TEXT  # A column may be called `no`, `on` or `2020`.
                if key.value in TEXT_LISTS and isinstance(value, yaml.SequenceNode):
                    for item in value.value:
                        item.tag = TEXT
                if key.value in seen:
                    raise StudyError(f"line {key.start_mark.line + 1}", f'"{key.value}" is given twice.')
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _parse_yaml(text: bytes) -> dict[str, Any]:
    try:
        content = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = next((hint for mark, hint in INVISIBLE.items() if mark.encode() in text), "")
        raise StudyError(line, f"not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise StudyError("", "is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise StudyError("", "not valid YAML: its brackets or indents are nested too deeply.") from None
    if not isinstance(content, dict):
        raise StudyError("", "is not a study: it needs at least a `subjects:` section.")
    return content


def _explain(failure: ValidationError) -> StudyError:
    # A misspelt key also shows up as a missing one, and is the better thing to report.
    error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    parts = [
        str(part)
        for part in error["loc"]
        if not str(part).startswith(("<", "function-", "literal[", "dict["))
    ]
    if error["type"] == "extra_forbidden":
        schemas = [schema := Study.model_json_schema(), *schema["$defs"].values()]
        known = {key for section in schemas for key in section.get("properties", ())} - {parts[-1]}
        cause = f"not a setting here.{did_you_mean(parts[-1], known)}"
    elif error["type"] == "missing":
        cause = "this setting is required."
    else:
        cause = error["msg"].removeprefix("Value error, ").rstrip(".") + "."
    return StudyError(".".join(parts), cause)
