"""Which subjects to generate: any, those that match a filter, or those whose baselines the user supplies."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohortsmith.errors import CohortsmithError, StudyError
from cohortsmith.generation.baselines import supplied_plans
from cohortsmith.generation.keys import Keys
from cohortsmith.generation.rendering import Renderer
from cohortsmith.generation.repair import Repairer
from cohortsmith.generation.rows import Rows
from cohortsmith.model.generator import Generator, Model
from cohortsmith.model.plan.plans import Plans
from cohortsmith.parallel import Workers
from cohortsmith.rules.rulebook import Rulebook
from cohortsmith.rules.scope import Scope
from cohortsmith.study import SUBJECTS

BLOCK_SUBJECTS, PART_SUBJECTS = 500_000, 50_000
TRIAL_SUBJECTS = 20_000
# A filter's share of the subjects. Rarer ones take long, and the model knows little of them.
RAREST = 1 / 1000


@dataclass(frozen=True)
class Request:
    subjects: int | None = None
    """As many as the source has by default."""
    seed: int | None = None
    """The study's by default."""
    where: str | None = None
    """DuckDB SQL over the columns of the subjects' table."""
    baseline: str | None = None
    """A file with a row for each subject."""

    def __post_init__(self) -> None:
        if self.subjects is not None and self.subjects < 1:
            raise CohortsmithError("The number of subjects must be at least 1.")
        if self.seed is not None and self.seed < 0:
            raise CohortsmithError("The seed must be 0 or more.")
        if self.baseline and (self.subjects or self.where):
            raise CohortsmithError("--baseline gives the subjects, so it takes no --subjects or --where.")

    def blocks(self, generator: Model, rulebook: Rulebook, workers: Workers) -> Iterator[Plans]:
        """The subjects' plans, the same each time."""
        given = (
            supplied_plans(self.baseline, generator)
            if self.baseline and isinstance(generator, Generator)
            else None
        )
        total = given.count if given else self.subjects or generator.subjects
        for start in range(0, total, BLOCK_SUBJECTS):
            count, rng = min(BLOCK_SUBJECTS, total - start), np.random.default_rng([self.seed or 0, 0, start])
            if self.where:
                yield _matching(self.where, count, generator, rulebook, rng, workers)
            else:
                yield _drawn(
                    count, generator, rulebook, rng, workers, given and given[start + np.arange(count)]
                )


def _drawn(
    count: int,
    generator: Model,
    rulebook: Rulebook,
    rng: np.random.Generator,
    workers: Workers,
    given: Plans | None = None,
) -> Plans:
    parts = np.array_split(np.arange(count), -(-count // PART_SUBJECTS))
    items = [(len(rows), int(rng.integers(2**63)), given and given[rows]) for rows in parts]
    return Plans.joined(list(workers.map(_draw_part, (generator, rulebook), items)))


def _draw_part(shared: tuple[Model, Rulebook], part: tuple[int, int, Plans | None]) -> Plans:
    (generator, rulebook), (count, seed, given) = shared, part
    rng = np.random.default_rng(seed)
    repairer = Repairer(rulebook, _renderer(generator, count), rng, Counter())
    return repairer.repaired_plans(generator.plans(count, rng, given), given.classes if given else ())


def _renderer(generator: Model, count: int) -> Renderer:
    return Renderer(generator.encodings, Keys(generator.encodings.keys, count, 0), np.arange(count))


def _matching(
    where: str,
    count: int,
    generator: Model,
    rulebook: Rulebook,
    rng: np.random.Generator,
    workers: Workers,
) -> Plans:
    """Whole plans are drawn and sifted, so every column is conditioned on the filter."""
    condition = f"CASE WHEN {where}\nTHEN true ELSE false END"
    if rulebook.looks_down(SUBJECTS, condition):
        raise StudyError(
            "--where", "reads a column that is derived from events. Filter on the baseline alone."
        )
    found: list[Plans] = []
    drawn = matched = 0
    while matched < count:
        size = int(np.clip(1.1 * (count - matched) * drawn / max(matched, 1), TRIAL_SUBJECTS, BLOCK_SUBJECTS))
        plans = _drawn(size, generator, rulebook, rng, workers)
        rows = _renderer(generator, size).render(Rows.of_plans(plans, generator.encodings), {})
        scope = Scope(rulebook.study, {SUBJECTS: rows})
        scope.derive(rulebook.formulas_for(SUBJECTS, [condition]))
        keep = ~scope.broken(SUBJECTS, [condition], "--where")[:, 0]
        found.append(plans[np.flatnonzero(keep)[: count - matched]])
        drawn, matched = drawn + size, matched + found[-1].count
        if matched < min(count, RAREST * drawn):
            raise StudyError(
                "--where", f"fewer than 1 subject in {1 / RAREST:,.0f} matches. Widen the filter."
            )
    return Plans.joined(found)
