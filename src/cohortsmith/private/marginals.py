"""Selects and measures marginals of the plan in rounds, as AIM does (McKenna et al. 2022)."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.private.clipping import Cells
from cohortsmith.private.curator import Curator
from cohortsmith.private.mechanisms import deviation
from cohortsmith.private.mixture import Axis, Clique, Mixture
from cohortsmith.private.records import Records
from cohortsmith.private.shrinkage import shrunk

ROUNDS, STEPS, BANDS = 4, 150, 4
MOST_MARGINALS, MOST_PAIRS, MOST_TRIPLES, MOST_CELLS = 150, 3_000, 1_000, 6_000
Levels = Callable[[Records], Ints]
"""[variables, subjects]"""


class Margin(NamedTuple):
    """What is known of one variable alone."""

    shares: Floats
    deviation: float
    is_ordered: bool
    """But for its first level, which is for a missing value."""


def fit_marginals(
    curator: Curator,
    levels: Levels,
    margins: list[Margin],
    required: list[Clique],
    people: float,
    budget: Mapping[str, float],
) -> Mixture:
    rng, (axes, coarse) = np.random.default_rng(0), _axes(margins)
    mixture = Mixture([own.shares for own in margins], axes, rng)
    targets: dict[Clique, tuple[Floats, Floats]] = {
        (place,): (own.shares, np.array(own.deviation**2)) for place, own in enumerate(margins)
    }
    chosen = [clique for clique in required if coarse.keys() >= set(clique)]
    # The stronger the signal, the more marginals are worth their noise.
    each = np.clip((people * budget["marginals"] ** 0.5 / 300) ** 0.4, 1, 5)
    more = min(
        round(each * max(len(coarse) - len(chosen) / 2, 1)),
        MOST_MARGINALS,
        len(coarse) * (len(coarse) ** 2 - 1) // 6,
    )
    rho, batches = (
        budget["marginals"] / max(len(chosen) + more, 1),
        list(filter(len, np.array_split(range(more), ROUNDS))),
    )
    for number, batch in enumerate([np.empty(0), *batches]):
        if number:
            candidates = _candidates(axes, coarse, list(targets), rng)
            expected = [people * mixture.marginal(clique) for clique in candidates]
            # What chance and noise would leave anyway. A cell that should be empty has little to lose.
            penalties = np.array(
                [np.minimum(0.8 * np.sqrt(deviation(rho) ** 2 + own), 2 * own).sum() for own in expected]
            )
            tally, price = (
                partial(_tally, levels, axes, dict(enumerate(candidates))),
                budget["selection"] / len(batches),
            )
            places = curator.worst(f"selection: {number}", tally, expected, penalties, price, len(batch))
            chosen = [candidates[place] for place in places]
        names = {f"marginals: {clique}": clique for clique in chosen}
        for name, (noisy, noise) in curator.counts(
            partial(_tally, levels, axes, names), dict.fromkeys(names, rho)
        ).items():
            estimate = shrunk(noisy, people * mixture.marginal(names[name]), noise)
            targets[names[name]] = (
                estimate / max(estimate.sum(), 1e-9),
                (noise**2 + estimate / 20) / people**2,
            )
        mixture.fit(targets, STEPS * (1 + (number == len(batches))))
    return mixture


def _axes(margins: list[Margin]) -> tuple[list[Axis], dict[int, int]]:
    """Each variable's own, then numbers in a few bands. With the coarsest of each variable that varies."""
    axes = [Axis(place, np.arange(len(own.shares))) for place, own in enumerate(margins)]
    coarse = {place: place for place, own in enumerate(margins) if np.count_nonzero(own.shares) > 1}
    for place in coarse:
        if margins[place].is_ordered and len(shares := margins[place].shares[1:]) > BANDS + 1:
            bands = (np.cumsum(shares) - shares / 2) / (shares.sum() + 1e-9) * BANDS // 1
            coarse[place] = len(axes)
            axes.append(Axis(place, np.append(0, 1 + np.unique(bands, return_inverse=True)[1])))
    return axes, coarse


def _candidates(
    axes: list[Axis], coarse: dict[int, int], measured: list[Clique], rng: np.random.Generator
) -> list[Clique]:
    """Pairs, neighbours first, and measured pairs with a third. Each is offered fine and coarse."""
    varied, known = list(coarse), {tuple(sorted(axes[place].variable for place in own)) for own in measured}
    every = (
        (varied[at], varied[at + apart])
        for apart in range(1, len(varied))
        for at in range(len(varied) - apart)
    )
    pairs = list(itertools.islice(every, MOST_PAIRS // 2))
    triples = sorted({tuple(sorted({*pair, third})) for pair in known if len(pair) == 2 for third in varied})
    fine = [*pairs, *(triples[place] for place in rng.permutation(len(triples))[: MOST_TRIPLES // 2])]
    cliques = dict.fromkeys([*fine, *(tuple(coarse[place] for place in own) for own in fine)])
    return [
        own for own in cliques if own not in measured and np.prod([axes[at].size for at in own]) <= MOST_CELLS
    ]


def _tally(
    levels: Levels, axes: list[Axis], cliques: Mapping[Any, Clique], records: Records
) -> Iterator[tuple[Any, Cells]]:
    own = levels(records)
    cells = [axis.cells[own[axis.variable]] for axis in axes]
    for name, clique in cliques.items():
        yield (
            name,
            Cells.at(records.person, tuple(axes[at].size for at in clique), *(cells[at] for at in clique)),
        )
