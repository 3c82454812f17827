"""Shards of synthetic subjects, as tables in the source's own shape."""

from cohortsmith.generation.drawing import generate_tables
from cohortsmith.generation.finishing import Finisher
from cohortsmith.generation.request import Request

__all__ = ["Finisher", "Request", "generate_tables"]
