"""The private fit: domains, then the plan, then histories. All that it knows comes from the curator."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from cohortsmith import progress
from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.labels import Labels
from cohortsmith.columns.layout import Layout
from cohortsmith.columns.variables import Categorical, Numeric
from cohortsmith.columns.vocabulary import Vocabulary
from cohortsmith.model.plan.plans import ENDING, FIRST, LAST, OCCASIONS
from cohortsmith.private import reading
from cohortsmith.private.budget import split
from cohortsmith.private.clipping import Cells
from cohortsmith.private.curator import Curator, Noisy
from cohortsmith.private.domains import Declared, find_keys
from cohortsmith.private.encoding import Column, domains_of, fit_columns, labels_of
from cohortsmith.private.facts import TIME, facts_of
from cohortsmith.private.generator import Endings, PrivateGenerator
from cohortsmith.private.histories import with_histories
from cohortsmith.private.marginals import Margin, fit_marginals
from cohortsmith.private.mechanisms import deviation
from cohortsmith.private.planner import MixturePlanner, Step
from cohortsmith.private.records import Records
from cohortsmith.private.released import encodings_of
from cohortsmith.private.shrinkage import CLEAR
from cohortsmith.study import SUBJECTS, Study

MOST_LEVELS, MOST_FOUND_ENDINGS, MOST_DATES = 40, 3, 10
OUTLINE = ENDING, OCCASIONS, LAST, FIRST


def fit_private(study: Study, layout: Layout, curator: Curator) -> PrivateGenerator:
    budget, facts, declared = split(curator.rho, layout), facts_of(study, layout), Declared.of(study, layout)
    with progress.bar("Finding values and ranges"):
        found = find_keys(curator, facts, declared, budget)
        labels, most = labels_of(found), reading.MOST_SUBJECTS if layout.person else 1
        counts = _believed(_count(curator, "people", partial(reading.people, most=most), budget))
        people, subjects = max(float(counts.sum()), 1), max(float(counts @ np.arange(1, most + 1)), 1)
        bins = int(np.clip((people * budget["marginals"] ** 0.5) ** (1 / 3), 4, 24))
        following = {f.slot for table in layout.tables.values() for f in table.fields if f.role == "follows"}
        domains = domains_of([fact for fact in facts if fact.slot not in following], found, declared, labels)
        columns = fit_columns(curator, domains, labels, bins, budget)
    encodings = encodings_of(study, layout, labels, columns, found)
    has_histories = bool(
        len(labels) and all(columns[slot].variable.size > 1 for slot in (TIME, LAST, OCCASIONS))
    )
    endings = _endings(curator, study, labels, budget) if has_histories else None
    plan = [columns[variable.slot] for variable in encodings.variables_of(SUBJECTS)]
    if endings:
        plan += [_ending_column(curator, labels, endings, budget), *(columns[slot] for slot in OUTLINE[1:])]
    with progress.bar("Measuring marginals"):
        planner = _planner(
            curator,
            plan,
            encodings.baseline_dates * (layout.clock != "number"),
            labels,
            endings,
            people,
            budget,
        )
    held_out = study.holdout if isinstance(study.holdout, float) else 0
    generator = PrivateGenerator(
        encodings=encodings, subjects=round(subjects / (1 - held_out)), planner=planner, endings=endings
    )
    if not endings:
        return generator
    with progress.bar("Measuring histories"):
        return with_histories(curator, generator, columns, people, budget)


def _count(
    curator: Curator, name: str, cells: Callable[[Records], Cells], budget: Mapping[str, float]
) -> Noisy:
    return curator.counts(lambda records: [(name, cells(records))], {name: budget[name]})[name]


def _believed(noisy: Noisy) -> Floats:
    """The largest count, and those that noise would seldom make in any of many empty cells."""
    return noisy.counts * (noisy.counts >= min((CLEAR + 1) * noisy.deviation, noisy.counts.max()))


def _endings(curator: Curator, study: Study, labels: Labels, budget: Mapping[str, float]) -> Endings:
    noisy = _count(curator, "closing", partial(reading.closing, labels=labels), budget)
    (closes, others), declared = noisy.counts[:-1].T, labels.of_table(SUBJECTS)
    # A visit's rows must follow it, so neither closes a history alone. Nor does anything without a time.
    free = [name for name, own in study.events.items() if own.time and not (own.parent or own.key)]
    is_found = (closes > 2 * CLEAR * noisy.deviation) & (
        others < np.maximum(CLEAR * noisy.deviation, 0.02 * closes)
    )
    found = np.flatnonzero(is_found & np.any([0 * declared, *map(labels.of_table, free)], axis=0))
    return Endings(
        declared=np.flatnonzero(declared), found=found[np.argsort(closes[found])][-MOST_FOUND_ENDINGS:]
    )


def _ending_column(curator: Curator, labels: Labels, endings: Endings, budget: Mapping[str, float]) -> Column:
    def cells(records: Records) -> Cells:
        return Cells.at(records.person, (endings.size,), reading.endings(records, labels, endings))

    counts = _believed(_count(curator, "endings", cells, budget))
    vocabulary = Vocabulary(values=[None, *map(str, range(1, endings.size))])
    variable = Categorical(table=SUBJECTS, slot=ENDING, vocabulary=vocabulary)
    return Column(
        variable=variable, groups=np.zeros(1, dtype=np.int64), counts=np.abs([counts, 1e-9 * counts])
    )


def _planner(
    curator: Curator,
    plan: list[Column],
    dates: list[str],
    labels: Labels,
    endings: Endings | None,
    people: float,
    budget: Mapping[str, float],
) -> MixturePlanner:
    poolings, slots = list(map(_pooling, plan)), [own.variable.slot for own in plan]
    margins = []
    for column, pooling in zip(plan, poolings, strict=True):
        counts = np.bincount(pooling, column.counts[:-1].sum(axis=0) + column.counts[-1])
        counts *= counts > 1e-6 * counts.sum()
        noise = min(deviation(budget["baseline shares"]) / counts.sum(), 1)
        margins.append(Margin(counts / counts.sum(), noise, isinstance(column.variable, Numeric)))
    leaning = [(own.variable.by, own.variable.slot) for own in plan]
    outline = [(ENDING, LAST), (OCCASIONS, LAST), (OCCASIONS, FIRST), (LAST, FIRST), (ENDING, OCCASIONS)]
    required: list[tuple[int, ...]] = [
        (slots.index(a), slots.index(b)) for a, b in (*outline, *leaning) if a and a in slots and b in slots
    ]
    steps = [(own.variable, pooling) for own, pooling in zip(plan, poolings, strict=True)]
    mixture = fit_marginals(
        curator,
        partial(reading.levels, steps=steps, labels=labels, known=endings),
        margins,
        required,
        people,
        budget,
    )
    precedes = [(FIRST, LAST)]
    if len(dates := [*dates[:MOST_DATES], *((LAST, FIRST) if endings and dates else ())]) > 1:
        later, noise = _count(curator, "precedence", partial(reading.disorders, dates=dates), budget)
        never = (later < CLEAR * noise) & (4 * CLEAR * noise < later.T)
        precedes += [(dates[one], dates[other]) for one, other in zip(*np.nonzero(never), strict=True)]
    fitted = zip(plan, poolings, mixture.chances, strict=True)
    return MixturePlanner(
        steps=[Step(column=c, levels=p, chances=w) for c, p, w in fitted], precedes=precedes
    )


def _pooling(column: Column) -> Ints:
    """A number's classes are its levels. A category's go by how common they are, and the rarest share one."""
    if isinstance(column.variable, Numeric):
        return np.arange(column.variable.size)
    counts = column.counts.sum(axis=0)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(rank, min(int(np.count_nonzero(counts > 1e-6)), MOST_LEVELS) - 1).clip(0)
