"""Diagnoses with rules of their own: who can have each, how often, and the drug that follows it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortsmith.simulation.population import Population


class Condition(NamedTuple):
    icd9: str
    prevalence: float
    """Among those who can have it, with no comorbidity."""
    drug: str | None = None
    """Dispensed only once the condition has been diagnosed."""
    sex: str = "FM"
    ages: tuple[int, int] = (0, 200)
    """At entry."""
    once: bool = False


CONDITIONS = [
    Condition("401.9", 0.3, "C09AA05", ages=(35, 200)),  # Hypertension.
    Condition("250.00", 0.12, "A10BA02"),  # Type 2 diabetes.
    Condition("244.9", 0.1, "H03AA01"),  # Hypothyroidism.
    Condition("274.9", 0.06, "M04AA01"),  # Gout.
    Condition("427.31", 0.12, "B01AA03", ages=(55, 200)),  # Atrial fibrillation.
    Condition("600.00", 0.3, "G04CA02", "M", (50, 200)),  # Enlarged prostate.
    Condition("627.2", 0.3, "G03CA03", "F", (45, 65)),  # Menopause.
    Condition("650", 0.35, None, "F", (18, 42), once=True),  # Normal delivery.
    Condition("540.9", 0.08, once=True),  # Appendicitis.
]
DIABETES = 1
INFLUENZA = "487.1"


def draw_conditions(people: Population, rng: np.random.Generator) -> NDArray[np.bool_]:
    """[subjects, conditions]"""
    sex, columns = np.where(people.male, "M", "F"), []
    for condition in CONDITIONS:
        youngest, oldest = condition.ages
        at_risk = np.isin(sex, list(condition.sex)) & (youngest <= people.age) & (people.age <= oldest)
        risk = condition.prevalence * (1 + 0.25 * people.comorbidity * (not condition.once))
        columns.append(at_risk & (rng.random(len(people)) < risk))
    return np.column_stack(columns)
