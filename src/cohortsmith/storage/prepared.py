"""Where `prepare` puts its Delta tables."""

from dataclasses import dataclass

from upath import UPath

from cohortsmith.columns.layout import Layout


@dataclass(frozen=True)
class Prepared:
    """A folder of prepared tables.

    Every table has `subject`, a 64-bit hash of the id or the person, and `holdout`, true for subjects that
    nothing is fitted to. Other columns go by their slots in the layout.
    """

    folder: UPath

    def table(self, name: str) -> UPath:
        """A source's usable rows, in their own types."""
        return self.folder / "tables" / name

    @property
    def baseline(self) -> UPath:
        """One row a subject."""
        return self.folder / "baseline"

    @property
    def events(self) -> UPath:
        """One row an event: `position` from 0, `label`, `time`, `sojourn` and sparse attributes.

        A label is `table` or `table:name`; a declared closing event's is `end` or `end:status`.
        """
        return self.folder / "events"

    @property
    def histories(self) -> UPath:
        """The training subjects' events, as the model's classes."""
        return self.folder / "histories"

    @property
    def layout_file(self) -> UPath:
        return self.folder / "layout.json"

    @property
    def encodings_file(self) -> UPath:
        return self.folder / "encodings.json"

    def layout(self) -> Layout:
        return Layout.model_validate_json(self.layout_file.read_bytes())
