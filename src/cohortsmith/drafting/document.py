"""YAML with comments."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from textwrap import indent, wrap
from typing import Any

import yaml

from cohortsmith.drafting.profiles import Table

WIDTH = 108


@dataclass
class Entry:
    key: str
    value: Any
    """A list of entries is a block. Anything else takes one line."""
    remark: str = ""
    off: bool = False
    """Written as a comment, for the user to switch on."""


class Block(list[Entry]):
    def add(self, key: str, value: Any, remark: str = "", *, off: bool = False) -> None:
        self.append(Entry(key, value, remark, off))


def plain(block: Block) -> dict[str, Any]:
    """As YAML would read it back."""
    return {e.key: plain(e.value) if isinstance(e.value, Block) else e.value for e in block if not e.off}


def comment(text: str, width: int = WIDTH) -> list[str]:
    return [f"# {line}" for line in wrap(text, width)]


def lines(block: Block, depth: int = 0) -> Iterator[str]:
    margin = "  " * depth
    for entry in block:
        key, below = _flow(entry.key), []
        if isinstance(entry.value, Block):
            is_empty = all(inner.off for inner in entry.value)
            first, below = f"{key}:", list(lines(entry.value, depth + 1))
            # A key with only comments under it would be null.
            first = f"# {first}" if is_empty and not entry.off else first
        elif isinstance(entry.value, str) and "\n" in entry.value:
            first, below = f"{key}: |", indent(entry.value, margin + "  ").splitlines()
        else:
            first = f"{key}: {_flow(entry.value)}"
        first = f"{margin}# {first}" if entry.off else margin + first
        if entry.remark and len(first) + len(entry.remark) + 4 > WIDTH:
            yield from (margin + line for line in comment(entry.remark, WIDTH - len(margin)))
        elif entry.remark:
            first += f"  # {entry.remark}"
        yield first
        yield from (f"{margin}# {line.removeprefix(margin)}" if entry.off else line for line in below)


class _Dumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        style = super().choose_scalar_style()
        text = self.event.value  # type: ignore[union-attr]
        return '"' if style == "'" and ("'" in text or not text.isprintable()) else style


def _flow(value: Any) -> str:
    """On one line."""
    style = not isinstance(value, str)
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 1 << 30}
    text = yaml.dump([value], Dumper=_Dumper, default_flow_style=style, **options).strip()
    return text[1:-1] if style else text.removeprefix("- ")


def query(sql: str, tables: Mapping[str, Table]) -> Block:
    """An SQL source."""
    block = Block()
    block.add("sql", sql)
    block.add("files", Block(Entry(view, table.source) for view, table in tables.items()))
    return block


def spark_name(name: str) -> str:
    """Spark takes keywords for names, so only odd characters need quotes."""
    return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else "`" + name.replace("`", "``") + "`"


def spark_text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
