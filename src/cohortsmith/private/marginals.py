"""Selects and measures marginals of the plan in rounds, as AIM does (McKenna et al. 2022)."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.private.clipping import Cells
from cohortsmith.private.curator import Curator
from cohortsmith.private.mechanisms import deviation
from cohortsmith.private.mixture import Clique, Mixture
from cohortsmith.private.records import Records
from cohortsmith.private.shrinkage import shrunk

ROUNDS, STEPS = 4, 120
MOST_MARGINALS, MOST_CANDIDATES, MOST_CELLS = 150, 3_000, 6_000
Levels = Callable[[Records], Ints]
"""[variables, subjects]"""


def fit_marginals(
    curator: Curator,
    levels: Levels,
    shares: list[tuple[Floats, float]],
    required: list[Clique],
    people: float,
    budget: Mapping[str, float],
) -> Mixture:
    """`shares` has each variable's own, and the deviation of their noise."""
    rng, sizes = np.random.default_rng(0), [len(own) for own, _ in shares]
    mixture, varied = (
        Mixture([own for own, _ in shares], rng),
        [at for at, (own, _) in enumerate(shares) if (own > 0).sum() > 1],
    )
    targets: dict[Clique, tuple[Floats, Floats]] = {
        (place,): (own, noise**2 + own / people) for place, (own, noise) in enumerate(shares)
    }
    required = [clique for clique in required if set(clique) <= set(varied)]
    # The stronger the signal, the more marginals are worth their noise.
    each = np.clip((people * budget["marginals"] ** 0.5 / 500) ** 0.4, 1, 6)
    possible = sum(
        1 for size in (2, 3) for _ in itertools.islice(itertools.combinations(varied, size), MOST_MARGINALS)
    )
    total = min(len(required) + round(each * (len(varied) - len(required) / 2)), MOST_MARGINALS, possible)
    rho = budget["marginals"] / max(total, 1)
    counts = [len(part) for part in np.array_split(range(total - len(required)), ROUNDS) if len(part)]
    for number, count in enumerate([0, *counts]):
        chosen, candidates = required, _candidates(varied, list(targets), sizes, rng)
        if count:
            expected = [people * mixture.marginal(clique) for clique in candidates]
            # Noise spoils only as much of a cell as it holds, since estimates are shrunk.
            penalties = np.array([np.minimum(0.8 * deviation(rho), own).sum() for own in expected])
            tally, price = (
                partial(_tally, levels, sizes, dict(enumerate(candidates))),
                budget["selection"] / len(counts),
            )
            places = candidates and curator.worst(
                f"selection: {number}", tally, expected, penalties, price, min(count, len(candidates))
            )
            chosen = [candidates[place] for place in places]  # type: ignore[index]
        names: dict[object, Clique] = {f"marginals: {clique}": clique for clique in chosen}
        answers = (
            curator.counts(partial(_tally, levels, sizes, names), dict.fromkeys(map(str, names), rho))
            if names
            else {}
        )
        for name, (noisy, noise) in answers.items():
            estimate = shrunk(noisy, people * mixture.marginal(names[name]), noise)
            targets[names[name]] = estimate / max(estimate.sum(), 1e-9), (noise**2 + estimate) / people**2
        mixture.fit(targets, STEPS * (1 + (number == len(counts))))
    return mixture


def _candidates(
    varied: list[int], measured: list[Clique], sizes: Sequence[int], rng: np.random.Generator
) -> list[Clique]:
    """Pairs, neighbours first, and then measured pairs with a third."""
    pairs = (
        (varied[at], varied[at + apart])
        for apart in range(1, len(varied))
        for at in range(len(varied) - apart)
    )
    triples = sorted(
        {tuple(sorted({*pair, third})) for pair in measured if len(pair) == 2 for third in varied}
    )
    shuffled = (triples[place] for place in rng.permutation(len(triples)))
    every = dict.fromkeys(
        itertools.chain(
            itertools.islice(pairs, MOST_CANDIDATES), itertools.islice(shuffled, MOST_CANDIDATES // 3)
        )
    )
    return [own for own in every if own not in measured and np.prod([sizes[at] for at in own]) <= MOST_CELLS]


def _tally(
    levels: Levels, sizes: Sequence[int], cliques: Mapping[object, Clique], records: Records
) -> Iterator[tuple[object, Cells]]:
    own = levels(records)
    for name, clique in cliques.items():
        yield name, Cells.at(records.person, tuple(sizes[place] for place in clique), *own[list(clique)])
