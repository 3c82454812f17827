import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from support import leaks
from support.cohorts import cohort_of
from support.leaks import Tables
from support.patients import patients

from cohortsmith.errors import StudyError
from cohortsmith.evaluation.privacy.assess import assess_privacy
from cohortsmith.evaluation.privacy.rare import find_rare
from cohortsmith.evaluation.privacy.results import RareValues
from cohortsmith.evaluation.privacy.roles import check_privacy, described, name_of
from cohortsmith.parallel import Threads
from cohortsmith.study.privacy import Privacy

SIZE = 2500
TABLES = patients(2 * SIZE, seed=0)
HISTORIES = Tables(TABLES["subjects"], TABLES["labs"])
FLAT = Tables(TABLES["subjects"])
HOLDOUT, TRAINING, FRESH = np.split(FLAT.ids, [SIZE // 5, SIZE])
DEFAULTS = Privacy()


def assess(
    folder, everyone, plant, *, leaked=TRAINING, training=TRAINING, holdout=HOLDOUT, settings=DEFAULTS
):
    real = everyone.cohort(folder)
    synthetic = plant(everyone, leaked, FRESH, np.random.default_rng(0)).cohort(folder)
    return assess_privacy(
        settings, real.only(training), real.only(holdout), synthetic, workers=Threads(1), seed=0
    )


def named(result, verdict: str) -> set[str]:
    return {test.name for test in result.tests if test.verdict == verdict}


@pytest.mark.parametrize("everyone", [FLAT, HISTORIES], ids=["flat", "histories"])
def test_a_fresh_sample_passes_between_its_controls(tmp_path, everyone):
    result = assess(tmp_path, everyone, leaks.fresh_sample)
    assert (result.verdict, result.advice) == ("pass", [])
    for test in result.tests:
        if test.required:
            assert abs(test.unseen_control.value) < 0.1
            assert test.copy_control.value > 0.5
    json.dumps(asdict(result), allow_nan=False)


@pytest.mark.parametrize(
    ("everyone", "plant", "catchers"),
    [
        (FLAT, leaks.verbatim_copy, {"exact_copies", "membership_distance", "attribute_disclosure"}),
        (FLAT, leaks.noisy_copy, {"near_copies", "membership_at_1_percent"}),
        (HISTORIES, leaks.noisy_copy, {"near_copies", "membership_partition"}),
        (HISTORIES, leaks.fresh_baselines, {"history_copies"}),
        (HISTORIES, leaks.one_in_twenty_copied, {"exact_copies", "baseline_copies"}),
        (HISTORIES, leaks.fresh_histories, {"baseline_copies"}),
    ],
)
@pytest.mark.slow
def test_planted_leaks_fail(tmp_path, everyone, plant, catchers):
    result = assess(tmp_path, everyone, plant)
    assert result.verdict == "fail"
    assert catchers <= named(result, "fail")
    assert result.advice


@pytest.mark.parametrize("plant", [leaks.verbatim_copy, leaks.noisy_copy, leaks.one_in_twenty_copied])
def test_leaks_fail_when_the_holdout_leaked_too(tmp_path, plant):
    result = assess(tmp_path, HISTORIES, plant, leaked=np.concatenate([TRAINING, HOLDOUT]))
    assert "near_copies" in named(result, "fail")


def test_without_a_holdout_only_copying_is_tested(tmp_path):
    nobody = HOLDOUT[:0]
    result = assess(tmp_path, FLAT, leaks.fresh_sample, holdout=nobody)
    assert result.verdict == "not assessed"
    assert named(result, "pass") == {"exact_copies", "near_copies"}
    assert assess(tmp_path, FLAT, leaks.verbatim_copy, holdout=nobody).verdict == "fail"


@pytest.mark.parametrize("size", [1, 12])
def test_very_few_subjects_are_inconclusive(tmp_path, size):
    result = assess(
        tmp_path, HISTORIES, leaks.fresh_sample, training=TRAINING[: 4 * size], holdout=HOLDOUT[:size]
    )
    assert result.verdict == "inconclusive"
    json.dumps(asdict(result), allow_nan=False)


@pytest.mark.parametrize("size", [60, 600])
def test_new_values_of_a_lone_number_are_not_taken_for_near_copies(tmp_path, size):
    lone = Tables(pd.DataFrame({"id": FLAT.ids, "weight": np.random.default_rng(0).normal(size=2 * SIZE)}))
    result = assess(tmp_path, lone, leaks.fresh_sample, training=TRAINING[:size], holdout=HOLDOUT[:0])
    assert not named(result, "fail")


def test_the_copied_share_is_recovered_where_records_often_match_by_chance(tmp_path):
    random = np.random.default_rng(0)
    columns = {name: random.geometric(0.22, 2 * SIZE).astype(str) for name in "abcd"}
    coarse = Tables(pd.DataFrame({"id": FLAT.ids, **columns}))
    half = lambda everyone, leaked, fresh, _: everyone.only([*leaked[::2], *fresh[::2]])  # noqa: E731
    [figure] = [test.figure for test in assess(tmp_path, coarse, half).tests if test.name == "exact_copies"]
    assert coarse.subjects.duplicated(list("abcd")).mean() > 0.1
    assert figure.value == pytest.approx(0.5, abs=0.07)


def test_one_copied_long_record_fails(tmp_path):
    values = np.random.default_rng(0).normal(size=(2 * SIZE, 30))
    wide = Tables(pd.DataFrame(values).add_prefix("x").assign(id=FLAT.ids))
    result = assess(tmp_path, wide, lambda everyone, leaked, fresh, _: everyone.only([leaked[0], *fresh]))
    assert named(result, "fail") == {"exact_copies"}
    assert not result.may_be_accepted
    assert [question.verdict == "fail" for question in result.questions] == [True, False, False, False]


def diaries(length: int, codes: int) -> Tables:
    random = np.random.default_rng(0)
    events = {
        "id": FLAT.ids.repeat(length),
        "time": random.integers(1, 30, (2 * SIZE, length)).cumsum(axis=1).ravel(),
        "code": random.integers(codes, size=2 * SIZE * length).astype(str),
    }
    return Tables(FLAT.subjects, pd.DataFrame(events))


def test_a_run_of_real_events_inside_new_histories_fails(tmp_path):
    def spliced(everyone, leaked, fresh, _):
        release, donors = everyone.only(fresh), everyone.only(leaked[:100]).events
        events = release.events.copy()
        inside = np.flatnonzero(np.isin(np.arange(len(donors)) % 20, range(5, 13)))
        gaps = [rows.groupby("id").time.diff().fillna(1).to_numpy() for rows in (events, donors)]
        gaps[0][inside] = gaps[1][inside]
        events.iloc[inside, events.columns.get_loc("code")] = donors.code.to_numpy()[inside]
        return Tables(
            release.subjects, events.assign(time=gaps[0].reshape(-1, 20).cumsum(1).astype(int).ravel())
        )

    assert named(assess(tmp_path, diaries(20, 30), spliced), "fail") == {"history_copies"}


def test_real_sets_of_codes_in_a_new_order_fail(tmp_path):
    def recoded(everyone, leaked, fresh, _):
        release = everyone.only(fresh[: len(leaked)])
        codes = everyone.only(leaked).events.code.to_numpy()[::-1]
        return Tables(release.subjects, release.events.assign(code=codes))

    assert "code_set_copies" in named(assess(tmp_path, diaries(6, 200), recoded), "fail")


def test_a_release_that_avoids_its_members_gives_them_away(tmp_path):
    slots = Tables(pd.DataFrame({"id": FLAT.ids, "x": np.random.default_rng(0).permutation(2 * SIZE) * 1.0}))

    def all_but_members(everyone, leaked, fresh, random):
        rows = everyone.only([*HOLDOUT, *fresh]).subjects
        return Tables(rows.assign(x=rows.x + 0.1))

    assert "membership_at_1_percent" in named(assess(tmp_path, slots, all_but_members), "fail")


def test_a_table_of_one_repeated_row_cannot_be_judged(tmp_path):
    same = Tables(pd.DataFrame({"id": FLAT.ids, "sex": "f", "weight": np.nan}))
    result = assess(tmp_path, same, leaks.fresh_sample)
    assert result.verdict == "inconclusive"
    json.dumps(asdict(result), allow_nan=False)


def test_rare_values_are_counted_by_subjects_not_rows(tmp_path):
    ids = np.arange(20)
    subjects = {"id": ids, "town": ["big"] * 16 + ["small"] * 4, "age": ids + 50}
    drugs = {"id": [0] * 9 + [*ids], "time": [1] * 29, "drug": ["orphan"] * 9 + ["common"] * 20}
    real = cohort_of(tmp_path, subjects, drugs=drugs)
    synthetic = cohort_of(
        tmp_path,
        {"id": [1, 2, 3], "town": ["small", "(other)", "big"], "age": [54, 65, 66]},
        drugs={"id": [1, 2], "time": [1, 1], "drug": ["orphan", "common"]},
    )
    assert find_rare(real, synthetic, 5)[2] == [
        RareValues("subjects", "town", 1),
        RareValues("subjects", "age", 1),
        RareValues("drugs", "drug", 1),
    ]


def test_settings_name_columns_and_defaults_fill_the_rest(tmp_path):
    layout = cohort_of(tmp_path, **patients(10, seed=0)).layout
    names = [name_of(field) for field in described(layout)]
    roles = check_privacy(Privacy(sensitive=["atc", "labs.value", "frailty"]), layout)
    assert [names[index] for index in roles.secret] == ["drugs.atc", "labs.value", "frailty"]
    assert [names[index] for index in roles.known] == ["sex", "region", "age", "height"]
    with pytest.raises(StudyError, match=r'privacy.quasi_identifiers: "agee" .* Did you mean "age"'):
        check_privacy(Privacy(quasi_identifiers=["agee"]), layout)


def test_the_population_cannot_be_smaller_than_the_study(tmp_path):
    with pytest.raises(StudyError, match="population"):
        assess(tmp_path, FLAT, leaks.fresh_sample, settings=Privacy(population=100))
