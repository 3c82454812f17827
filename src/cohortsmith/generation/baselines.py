"""Baselines that the user supplies. They are released as they are, so they must not be real."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import bdtrc, betaincinv

from cohortsmith import sources
from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.layout import Field
from cohortsmith.columns.typed import from_text, to_doubles
from cohortsmith.columns.variables import Categorical, Numeric, Variable, encode
from cohortsmith.errors import StudyError
from cohortsmith.model.generator import Generator
from cohortsmith.model.plan.plans import Plans
from cohortsmith.sources import Expected

KEY = "--baseline"
SIGNIFICANCE = 0.01


def supplied_plans(path: str, generator: Generator) -> Plans:
    """The file's columns must be the first that the trees draw, since later ones are drawn given those."""
    fields = {field.slot: field for field in generator.encodings.layout.baseline if not field.marks}
    variables = [step.variable for step in generator.planner.steps if step.variable.slot in fields]
    files = sources.with_header(path, KEY)
    names = sources.column_names(files, KEY)
    given = [variable for variable in variables if fields[variable.slot].name in names]
    order = [fields[variable.slot].name for variable in given or variables]
    if not given:
        raise StudyError(KEY, f"has none of the baseline's modelled columns: {', '.join(order)}.")
    if skipped := [fields[v.slot].name for v in variables[: len(given)] if fields[v.slot].name not in names]:
        cause = f'has no "{skipped[0]}", which is drawn before its columns. Add that, or set'
        raise StudyError(KEY, f"{cause} `model.column_order: [{', '.join(order)}]`.")
    wanted = {fields[variable.slot].name: Expected(KEY, fields[variable.slot].read_as) for variable in given}
    rows = sources.read(files, KEY, wanted)
    if not len(rows):
        raise StudyError(KEY, "has no rows.")
    plans = Plans(len(rows), {}, {}, {})
    for variable in given:
        _add(plans, variable, fields[variable.slot], rows[fields[variable.slot].name].combine_chunks())
    return plans


def _add(plans: Plans, variable: Variable, field: Field, values: pa.Array) -> None:
    if isinstance(variable, Categorical):
        classes = _classes(variable, field, values)
    else:
        doubles: Floats = to_doubles(values)
        doubles = plans.values[variable.slot] = np.where(
            np.isin(doubles, list(dict(field.sentinels))), np.nan, doubles
        )
        plans.modelled[variable.slot] = variable.modelled(pa.table(plans.values))
        groups = variable.groups(np.zeros(plans.count, dtype=np.int64), plans.classes)
        classes = variable.scales.encode(plans.modelled[variable.slot], groups)
    plans.classes[variable.slot] = classes


def _classes(variable: Categorical, field: Field, values: pa.Array) -> Ints:
    known = from_text(pa.array(variable.vocabulary.values, pa.string()), field.dtype)
    classes = pc.index_in(values.cast(pa.string()), known.cast(pa.string()))
    if classes.null_count:
        cause = f'{classes.null_count:,} values of "{field.name}" are unknown to the model'
        raise StudyError(KEY, f"{cause}, or too rare in the real data. Mend or remove those rows.")
    return classes.to_numpy().astype(np.int64)


def check_baselines(path: str, real: pa.Table, generator: Generator) -> None:
    """`real` is the baseline frame of all real subjects."""
    plans = supplied_plans(path, generator)
    _refuse_real(plans, real, generator)
    names = {field.slot: field.name for field in generator.encodings.layout.baseline}
    for variable in generator.encodings.variables:
        if isinstance(variable, Numeric) and variable.slot in plans.values:
            _check_range(variable, names[variable.slot], plans)


def _refuse_real(plans: Plans, real: pa.Table, generator: Generator) -> None:
    """Raise if the plans match rare records more often than chance allows."""
    encodings = generator.encodings
    variables = [step.variable for step in generator.planner.steps if step.variable.slot in plans.classes]
    classes = encode(variables, real, np.zeros(len(real), dtype=np.int64))
    exact = {slot: real[slot].to_numpy() for slot in plans.values}
    people = encodings.layout.person_of(real["subject"].to_numpy())
    # By class too, since a little rounding or noise hides nobody.
    for ours, theirs in ((classes | exact, plans.classes | plans.values), (classes, plans.classes)):
        both = np.column_stack([np.append(ours[slot], theirs[slot]) for slot in ours])
        filled = sum(np.append(classes[slot], plans.classes[slot]) > 0 for slot in ours)
        records = np.unique(np.nan_to_num(both, nan=np.inf), axis=0, return_inverse=True)[1]
        for matched, chance in _matches(records, np.asarray(filled), people, encodings.min_subjects):
            if _beyond_chance(matched, chance):
                raise StudyError(
                    KEY,
                    f"{matched.sum():,} or more of its rows match a real subject whom few others resemble, "
                    "which chance cannot explain. They would be released as they are. "
                    "Supply made-up rows, or use --where.",
                )


def _matches(
    records: Ints, filled: Ints, people: Ints, least: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Whether supplied records match a real one, and real records another person's, leaving out common ones.

    `records` numbers the real rows, then the supplied ones. Fuller records match less often by chance, so
    they are counted apart.
    """
    real, supplied = records[: len(people)], np.unique(records[len(people) :])
    held = np.unique(np.column_stack([real, people]), axis=0)[:, 0]
    holders, width = (
        np.bincount(held, minlength=records.max() + 1),
        np.zeros(records.max() + 1, dtype=np.int64),
    )
    width[records] = filled
    for count in np.unique(width[supplied]):
        theirs, ours = holders[supplied[width[supplied] == count]], holders[held[width[held] == count]] - 1
        yield theirs[theirs < least] > 0, ours[ours < least] > 0


def _beyond_chance(matched: np.ndarray, chance: np.ndarray) -> bool:
    hits = int(matched.sum())
    # An upper bound on the real rate. Real records match in pairs, so each counts half.
    rate = betaincinv(chance.sum() / 2 + 1, (~chance).sum() / 2 + 1, 1 - SIGNIFICANCE)
    allowed = min(2 * rate, rate + (1 - rate) / 4)  # Made-up rows are not spread quite as real ones are.
    return hits > 0 and bdtrc(hits - 1, len(matched), allowed) < SIGNIFICANCE


def _check_range(variable: Numeric, name: str, plans: Plans) -> None:
    values = plans.values[variable.slot]
    groups = variable.groups(np.zeros(plans.count, dtype=np.int64), plans.classes)
    scales, outside = variable.limits or variable.scales, np.isfinite(values)
    if len(rows := np.flatnonzero(outside & scales.has(groups))):
        low, high = scales.bounds(groups[rows])
        outside[rows] = (values[rows] < low) | (values[rows] > high)
    if outside.any():
        cause = f'{outside.sum():,} values of "{name}" lie beyond what enough real subjects reach.'
        raise StudyError(KEY, f"{cause} Mend or remove those rows.")
