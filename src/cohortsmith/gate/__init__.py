"""The privacy gate: the only writer of `release/`."""

from cohortsmith.gate.retire import withdraw

__all__ = ["withdraw"]
