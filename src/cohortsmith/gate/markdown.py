"""The pages that go out with a release."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> str:
    templates = Environment(
        loader=PackageLoader("cohortsmith.gate"),
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template(template).render(values)


def _as_text(value: object) -> str:
    """Keep users' names from acting as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(str(value).split()))
