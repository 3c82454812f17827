"""The study file's JSON Schema, for editors."""

from typing import Any

from cohortsmith.study.study import Study

SHORT_FORMS = {
    **{name: {"type": "string"} for name in ("Files", "Ends", "Parent")},
    **{name: {"const": name.lower()} for name in ("Category", "Entity", "Number", "Date", "Blank")},
}


def study_schema() -> dict[str, Any]:
    """Pydantic's schema, with the short forms that a study file may use."""
    schema = _loosened(Study.model_json_schema())
    for name, short in SHORT_FORMS.items():
        schema["$defs"][name] = {"anyOf": [short, schema["$defs"][name]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _loosened(node: Any) -> Any:
    """A number may stand for text, and the forms of a setting need not exclude each other."""
    if isinstance(node, list):
        return list(map(_loosened, node))
    if not isinstance(node, dict):
        return node
    if node.get("type") == "string":
        node = node | {"type": ["string", "number"]}
    return {"anyOf" if key == "oneOf" else key: _loosened(value) for key, value in node.items()}
