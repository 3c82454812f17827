"""Members' excess over non-members, with its interval and permutation p-value."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from cohortsmith.evaluation.privacy.results import Figure

Z = 1.6449  # Each end of an interval is a one-sided 95% bound.

Flags = NDArray[np.bool_]


def wilson(flags: Flags, z: float = Z) -> tuple[float, float]:
    """Bounds on a rate, which hold at 0 and 1 too."""
    hits, count = int(flags.sum()), len(flags)
    spread = z * np.sqrt(hits * (count - hits) / count + z**2 / 4)
    centre = hits + z**2 / 2
    return float((centre - spread) / (count + z**2)), float((centre + spread) / (count + z**2))


def rate_excess(attack: Flags, control: Flags, margin: float) -> Figure | None:
    """`(attack - control) / (1 - control)`: the share of subjects exposed beyond chance.

    The p-value is Fisher's, which is the permutation test over every relabelling. The interval is
    Newcombe's. None when there is nobody to count, or chance alone exposes everyone.
    """
    if not len(attack) or control.all():
        return None
    observed, expected = float(attack.mean()), float(control.mean())
    (attack_low, attack_high), (control_low, control_high) = wilson(attack), wilson(control)
    difference, room = observed - expected, 1 - expected
    low = difference - float(np.hypot(observed - attack_low, control_high - expected))
    high = difference + float(np.hypot(attack_high - observed, expected - control_low))
    hits = int(attack.sum())
    p_value = stats.hypergeom.sf(hits - 1, len(attack) + len(control), hits + control.sum(), len(attack))
    return Figure(
        difference / room, low / room, min(high / room, 1), float(p_value), margin, observed, expected
    )


def census_excess(attack: Flags, control: Flags, margin: float) -> Figure | None:
    """The same when every subject was checked: no more can have leaked than were found."""
    figure = rate_excess(attack, control, margin)
    return figure and replace(figure, high=min(figure.high, float(attack.mean())))


def unexplained(scores: NDArray[Any], covariates: NDArray[np.floating]) -> NDArray[np.float64]:
    """Scores less what the covariates predict.

    When these know nothing of who is a member, the expected excess stays as it is and its interval narrows.
    """
    design = np.column_stack([np.ones(len(scores)), covariates])
    return scores - design @ np.linalg.lstsq(design, scores.astype(np.float64))[0]


def mean_excess(scores: NDArray[np.floating], member: Flags, margin: float) -> Figure:
    """Members' mean score less the others'.

    The p-value comes from the first three moments of the permutation distribution, which are exact.
    """
    scores = scores.astype(np.float64)
    total, members = len(scores), int(member.sum())
    observed, expected = float(scores[member].mean()), float(scores[~member].mean())
    difference = observed - expected
    error = float(scores.std(ddof=1) * np.sqrt(1 / members + 1 / (total - members)))
    p_value = 1.0
    if error > 1e-12 and total > 2:
        balance = (total - 2 * members) / (total - 2) * np.sqrt((total - 1) / (members * (total - members)))
        p_value = float(stats.pearson3.sf(difference / error, stats.skew(scores) * balance))
    return Figure(
        difference, difference - Z * error, difference + Z * error, p_value, margin, observed, expected
    )


def worst_of(figures: Iterable[Figure | None]) -> Figure | None:
    """One figure for several ways of looking, with Bonferroni's correction. It is as wide as the widest."""
    found = [figure for figure in figures if figure]
    if not found:
        return None
    worst = min(found, key=lambda figure: (figure.value <= figure.margin, figure.p_value, -figure.value))
    return replace(
        worst, p_value=min(worst.p_value * len(found), 1), high=max(figure.high for figure in found)
    )
