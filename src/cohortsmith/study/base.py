"""What every section of the study file shares."""

import os
import re
from string import Template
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


def resolve(path: str, info: ValidationInfo) -> str:
    """Fill in ${VARIABLES}, and read a relative path from the study file's folder."""
    context = info.context or {}
    variables = {**os.environ, **context.get("variables", {})}
    for name in Template(path).get_identifiers():
        if "${" + name + "}" in path and name not in variables:
            option = ", or pass --data" if name == "COHORTSMITH_DATA" else ""
            raise ValueError(f"the variable {name} is not set. Set it{option}.")
        path = path.replace("${" + name + "}", variables.get(name, ""))
    if re.match(r"\w[\w+.-]+:/", path):
        return path
    return os.path.normpath(os.path.join(context.get("folder", ""), os.path.expanduser(path)))  # noqa: PTH111, PTH118


Location = Annotated[str, AfterValidator(resolve)]
Names = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
