"""What every section of the study file shares."""

import os
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


def filled(text: str, variables: Mapping[str, str]) -> str:
    """With each ${VARIABLE} replaced."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in variables:
            option = ", or pass --data" if found[1] == "COHORTSMITH_DATA" else ""
            raise ValueError(f"the variable {found[1]} is not set. Set it{option}.")
        return variables[found[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def resolve(path: str, info: ValidationInfo) -> str:
    """Fill in ${VARIABLES}, and read a relative path from the study file's folder."""
    context = info.context or {}
    path = filled(path, {**os.environ, **context.get("variables", {})})
    if re.match(r"\w[\w+.-]+:/", path):
        return path
    return os.path.normpath(os.path.join(context.get("folder", ""), os.path.expanduser(path)))  # noqa: PTH111, PTH118


Location = Annotated[
    str,
    BeforeValidator(lambda path: str(path) if isinstance(path, PurePath) else path),
    AfterValidator(resolve),
]
Names = Annotated[
    list[str],
    BeforeValidator(
        lambda names: [names] if isinstance(names, str) else names, json_schema_input_type=list[str] | str
    ),
]
