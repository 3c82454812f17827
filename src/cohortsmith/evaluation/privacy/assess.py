"""Run every privacy test on the synthetic data and on its two controls."""

from dataclasses import replace
from typing import Any

import numpy as np

from cohortsmith.errors import CohortsmithError, StudyError
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.privacy import disclosure
from cohortsmith.evaluation.privacy.advice import Advisor
from cohortsmith.evaluation.privacy.catalogue import CHECKS
from cohortsmith.evaluation.privacy.decision import Figures, decide, matches_found, overall, questions
from cohortsmith.evaluation.privacy.rare import find_rare
from cohortsmith.evaluation.privacy.records import (
    Records,
    compared,
    once_a_person,
    read_columns,
    read_digests,
)
from cohortsmith.evaluation.privacy.results import DisclosureRisk, PrivacyResult, RareValues
from cohortsmith.evaluation.privacy.roles import assumptions, check_privacy, described, name_of
from cohortsmith.evaluation.privacy.sequences import Sequences
from cohortsmith.evaluation.privacy.spaces import Matrix, as_classes, as_points
from cohortsmith.evaluation.privacy.trial import Setting, Trial
from cohortsmith.evaluation.summaries import Summaries
from cohortsmith.parallel import Workers
from cohortsmith.progress import track
from cohortsmith.study.privacy import Privacy

SEARCHED = 10_000
SEARCHED_IN_CONTROLS = 2500


def assess_privacy(
    settings: Privacy,
    training: Cohort,
    holdout: Cohort | None,
    synthetic: Cohort,
    *,
    workers: Workers,
    seed: int,
    own: bool = False,
) -> PrivacyResult:
    """`training` and `holdout` are disjoint subjects of the same prepared tables.

    `own` says that our generator drew the synthetic ones, which only the advice depends on.
    """
    real = training.only(np.concatenate([training.subjects, holdout.subjects])) if holdout else training
    roles, fields = check_privacy(settings, real.layout), described(real.layout)
    _check_sizes(settings, real, training, synthetic)
    summaries = Summaries.fit(real)
    setting = Setting(
        roles=roles,
        categorical=[field.kind == "category" for field in fields],
        compared=[index for index, field in enumerate(real.layout.baseline) if compared([field])],
        ordered=[feature.levels is None for feature in summaries.features],
        baseline_features=len(real.layout.baseline),
        subjects=len(real),
        training_subjects=len(training),
        population=settings.population,
        workers=workers,
        seed=seed,
    )
    ours, theirs, rare_values = _read(summaries, real, synthetic, settings.min_subjects, workers)
    # A person's equal records count once, or they would pass for a record that many people share.
    distinct = np.sort(once_a_person(ours.digest, ours.person))
    member = np.isin(real.subjects, training.subjects)
    trial = Trial(ours[distinct], member[distinct], theirs, SEARCHED, setting)
    figures = _measure(trial, "Testing privacy")
    unseen = _measure(_unseen_control(trial), "Testing unseen real subjects")
    copy = _copy_control(trial)
    advisor = Advisor(own, bool(real.layout.clock), 1 - len(training) / len(real))
    tests = decide(figures, unseen, _measure(copy, "Testing a copy"), advisor)
    risk = DisclosureRisk(
        synthetic=disclosure.published_risk(trial),
        real=disclosure.published_risk(copy),
        threshold=disclosure.THRESHOLD,
        quasi_identifiers=[name_of(fields[index]) for index in roles.known],
        sensitive=[name_of(fields[index]) for index in roles.secret],
        population=settings.population,
    )
    verdict, summary, advice = overall(tests, advisor)
    return PrivacyResult(
        verdict=verdict,
        summary=summary,
        advice=advice,
        tests=tests,
        training_subjects=len(training),
        holdout_subjects=len(real) - len(training),
        synthetic_subjects=len(synthetic),
        disclosure=risk,
        rare_values=rare_values,
        assumptions=assumptions(settings),
        questions=questions(tests),
        matches_found=bool(matches_found(tests)),
    )


def _check_sizes(settings: Privacy, real: Cohort, training: Cohort, synthetic: Cohort) -> None:
    if settings.population and settings.population < len(real):
        cause = f"the study has {len(real):,} subjects, so their population cannot be smaller."
        raise StudyError("privacy.population", cause)
    if len(training) < 4 or not synthetic:
        raise CohortsmithError("Privacy tests need at least 4 training subjects and 1 synthetic subject.")


def _read(
    summaries: Summaries, real: Cohort, synthetic: Cohort, min_subjects: int, workers: Workers
) -> tuple[Records, Records, list[RareValues]]:
    cohorts, features, sequences = (real, synthetic), summaries.features, Sequences.fit(real)
    categorical = [feature.levels is not None for feature in features]
    *rare, rare_values = find_rare(real, synthetic, min_subjects)
    read = list(workers.map(_read_rows, (summaries, sequences), cohorts))
    reference = read[0][0]
    records = []
    for cohort, (matrix, columns, digests, flags), held in zip(cohorts, read, rare, strict=True):
        points, classes = as_points(matrix, reference, features), as_classes(matrix, reference, categorical)
        searched = np.isin(cohort.subjects, sequences.searched)
        records.append(Records(cohort.people, *digests, columns, points, classes, held, *flags, searched))
    return records[0], records[1], rare_values


def _read_rows(
    readers: tuple[Summaries, Sequences], cohort: Cohort
) -> tuple[Matrix, Matrix, tuple[Any, Any, Any, Any], tuple[Any, Any]]:
    summaries, sequences = readers
    return summaries.matrix(cohort), read_columns(cohort), read_digests(cohort), sequences.held(cohort)


def _measure(trial: Trial, description: str) -> Figures:
    checks = [check for check in CHECKS if not (check.needs_holdout and trial.member.all())]
    return {check.name: check.measure(trial) for check in track(checks, description, len(checks))}


def _unseen_control(trial: Trial) -> Trial:
    """Half of the training subjects stay members, and the other half stand in for the release."""
    members = trial.random().permutation(np.unique(trial.real.person[trial.member]))
    released = np.flatnonzero(np.isin(trial.real.person, members[: len(members) // 2]))
    kept = np.setdiff1d(np.arange(len(trial.real)), released)
    return Trial(
        trial.real[kept], trial.member[kept], trial.real[released], SEARCHED_IN_CONTROLS, trial.setting
    )


def _copy_control(trial: Trial) -> Trial:
    return replace(trial, release=trial.real[np.flatnonzero(trial.member)], searched=SEARCHED_IN_CONTROLS)
