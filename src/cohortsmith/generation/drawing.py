"""Synthetic tables from a trained generator, a shard at a time."""

from functools import partial

import numpy as np
from upath import UPath

from cohortsmith.generation.finishing import Finisher
from cohortsmith.generation.keys import Keys
from cohortsmith.generation.request import Request
from cohortsmith.generation.shaping import Shaped, Shaper
from cohortsmith.generation.shards import Shard, Shards
from cohortsmith.generation.writing import Writer, Written
from cohortsmith.model.generator import Model
from cohortsmith.parallel import Workers


def generate_tables(
    generator: Model, finisher: Finisher, request: Request, folder: UPath, workers: Workers
) -> Written:
    """Write each table into the folder."""
    shards = Shards(partial(request.blocks, generator, finisher.rulebook, workers))
    shaper = Shaper(generator.encodings, finisher.rulebook, Keys(generator.encodings.keys, *shards.size))
    draw = partial(_draw_shard, generator, shaper, request.seed or 0)
    return Writer(draw, finisher, folder).write_all(shards, sum(shards.size), workers, "Generating")


def _draw_shard(generator: Model, shaper: Shaper, seed: int, shard: Shard) -> Shaped:
    rng = np.random.default_rng([seed, 1, shard.number])
    return shaper.shape(shard, generator.histories(shard.plans, rng), rng)
