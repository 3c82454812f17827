"""Measures the tables of real histories, and calibrates the chain to them."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from cohortsmith.columns.arrays import Floats
from cohortsmith.columns.variables import Categorical, Numeric
from cohortsmith.private.attributes import Events, table_shape
from cohortsmith.private.calibration import calibrate
from cohortsmith.private.chain import Chain
from cohortsmith.private.clipping import Cells
from cohortsmith.private.curator import Curator, Noisy
from cohortsmith.private.encoding import Column
from cohortsmith.private.facts import LABEL, TIME
from cohortsmith.private.generator import CONTEXT_LEVELS, PrivateGenerator
from cohortsmith.private.mechanisms import deviation
from cohortsmith.private.reading import history_tables
from cohortsmith.private.shrinkage import CLEAR
from cohortsmith.private.tokens import Tokens
from cohortsmith.private.walks import CLOSING

ROUNDS, SIMULATED_EVENTS, FEWEST_SIMULATED, MOST_SIMULATED = 16, 300_000, 500, 40_000
ROOM = 3  # A history may have so many times the usual events an occasion.


def with_histories(
    curator: Curator,
    generator: PrivateGenerator,
    columns: Mapping[str, Column],
    people: float,
    budget: Mapping[str, float],
) -> PrivateGenerator:
    tokens, times = _tokens(generator, columns, deviation(budget["event shares"])), columns[TIME].variable
    assert isinstance(times, Numeric)
    levels = CONTEXT_LEVELS * len(generator.context_steps)
    chain = Chain(
        times=times.scales, family=tokens.families(generator.encodings.labels), levels=levels, weights={}
    )
    weights, shapes = chain.weights, chain.shape.tables | {"attributes": table_shape(tokens)}
    weights |= {name: np.zeros(shape) for name, shape in shapes.items()}
    generator = generator.model_copy(update={"tokens": tokens, "chain": chain})
    if not len(tokens.label):
        return generator
    noisy = curator.counts(
        partial(history_tables, generator=generator),
        {name: budget[name] for name in shapes if name in budget},
    )

    families = np.bincount(chain.family, tokens.count)
    steps = _clear_steps(noisy["chain"], families / families.sum())
    weights["tokens"][0] = np.log(tokens.count / families[chain.family])
    weights["chain"][:] = np.log(steps / steps.sum(axis=1, keepdims=True))
    generator = generator.model_copy(
        update={"density": ROOM * (1 + steps[:, :-1].sum() / steps[:, -1].sum())}
    )
    _calibrate(generator, noisy, people)
    return generator


def _tokens(generator: PrivateGenerator, columns: Mapping[str, Column], noise: float) -> Tokens:
    endings, labels = generator.endings, columns[LABEL].variable
    assert endings and isinstance(labels, Categorical)
    counts = columns[LABEL].counts[0][list(map(labels.vocabulary.class_of, generator.encodings.labels.names))]
    attributes = [columns[variable.slot] for variable in generator.encodings.attributes]
    return Tokens.of(attributes, counts, [*endings.declared, *endings.found], (1 + CLEAR) * noise)


def _clear_steps(noisy: Noisy, families: Floats) -> Floats:
    """Steps that noise could explain are all but ruled out. A state with no other ends the occasion."""
    is_clear = noisy.counts > CLEAR * noisy.deviation
    steps = np.where(is_clear, noisy.counts, 0.02 * noisy.deviation * np.append(families, 1e-6))
    steps[CLOSING:, -1] += noisy.deviation * ~is_clear[CLOSING:].any(axis=1)
    return steps


def _calibrate(generator: PrivateGenerator, noisy: Mapping[str, Noisy], people: float) -> None:
    chain, tokens, rng = generator.chain, generator.tokens, np.random.default_rng(0)
    assert chain and tokens
    length = 1 + generator.plans(FEWEST_SIMULATED, rng).length.mean() / ROOM
    size = max(int(min(SIMULATED_EVENTS / length, MOST_SIMULATED, 4 * people)), FEWEST_SIMULATED)
    plans, own = generator.plans(size, rng), {name: noisy[name] for name in chain.shape.tables}
    calibrate(
        chain.weights, own, lambda: generator.walks(plans, rng).tables(chain.shape), people / size, ROUNDS
    )
    if "attributes" in noisy:
        walks = generator.walks(plans, rng)
        events = Events(tokens, walks.subject[walks.occasion], tokens.label[walks.token], walks.token)

        def simulate() -> Iterable[tuple[str, Cells]]:
            return [("attributes", events.cells(walks.person, events.draw(chain.weights["attributes"], rng)))]

        calibrate(chain.weights, {"attributes": noisy["attributes"]}, simulate, people / size, ROUNDS // 2)
