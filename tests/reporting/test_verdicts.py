from dataclasses import replace

import numpy as np
import pytest
from support.patients import patients
from support.reports import MAKING, evaluation_of, report_of

from cohortsmith.evaluation.replication.results import Agreement, Comparison, Estimate, Replication, Sample
from cohortsmith.evaluation.utility.results import Figure
from cohortsmith.gate.utility_page import utility_page
from cohortsmith.reporting.document import Coarsened, SetAside
from cohortsmith.reporting.grades import grade, grade_analysis
from cohortsmith.reporting.page import render
from cohortsmith.reporting.terminal import print_verdicts


def flat(seed):
    return {"subjects": patients(9000, seed)["subjects"]}


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return evaluation_of(tmp_path_factory.mktemp("fresh"), flat(0), flat(1))


def names(uses):
    return [use.name for use in uses]


@pytest.mark.parametrize(
    ("figure", "expected"),
    [
        (Figure(0.13, 0.125), "good"),
        (Figure(0.13, 0.05), "fair"),
        (Figure(0.13, 0.05, floor_high=0.14), "good"),
        (Figure(0.2, 0.05), "poor"),
        (Figure(0.4, 0.4), "unknown"),
        (Figure(0.9, 0.4), "poor"),
    ],
)
def test_only_the_excess_over_the_floor_counts(figure, expected):
    assert grade(figure) == expected


@pytest.mark.parametrize(
    ("overlap", "synthetic", "expected"),
    [(0.6, (1.1, 3), "good"), (0.45, (0.5, 3), "fair"), (0.3, (1.1, 3), "poor"), (0.6, (0.2, 0.9), "poor")],
)
def test_an_analysis_is_graded_by_overlap_and_a_reversed_effect_is_poor(overlap, synthetic, expected):
    agreement, floor, sample = Agreement(overlap, 1, 1, 1), Agreement(0.71, 1, 1, 1), Sample(9, 9, 3, 0)
    ratio = Comparison("age", Estimate(2, 1.5, 2.5), Estimate(synthetic[0], *synthetic), 1, agreement, floor)
    assert (
        grade_analysis(Replication("death", "cox", sample, [sample], [ratio], agreement, floor)) == expected
    )


def test_an_analysis_with_a_good_mean_is_only_fair_when_many_estimates_miss():
    agreement, floor, sample = Agreement(0.65, 0.6, 1, 1), Agreement(0.71, 0.92, 1, 1), Sample(9, 9, 3, 0)
    assert grade_analysis(Replication("death", "cox", sample, [sample], [], agreement, floor)) == "fair"


def test_a_fresh_sample_may_be_shared_and_keeps_the_standing_limits(fresh, capsys):
    verdicts = report_of(fresh).verdicts
    assert verdicts.sharing.startswith("Yes")
    assert {use.grade for use in verdicts.good_for} == {"good"}
    assert [use.grade for use in verdicts.not_for] == [None] * 3
    print_verdicts(verdicts)
    printed = capsys.readouterr().err.splitlines()
    assert [line.split()[0] for line in printed] == ["Can", "Analyses", "Good", "Not"]
    assert "describing who is in the study" in printed[2]


def test_a_copy_may_not_be_shared_however_useful(tmp_path):
    verdicts = report_of(evaluation_of(tmp_path, flat(0), flat(0))).verdicts
    assert verdicts.sharing.startswith("No.")
    assert verdicts.advice


def test_damage_moves_a_use_to_the_other_list_and_names_the_column(tmp_path):
    damaged = flat(1)["subjects"].apply(np.random.default_rng(0).permutation).assign(region="north")
    verdicts = report_of(evaluation_of(tmp_path, flat(0), {"subjects": damaged})).verdicts
    poor = {"Relations between columns", "Models of whole records", "Figures about region"}
    assert poor <= set(names(verdicts.not_for))
    assert not poor & set(names(verdicts.good_for))


def test_heavy_coarsening_and_untested_rows_reach_the_first_screen(fresh):
    making = replace(
        MAKING,
        coarsened=[Coarsened("subjects", "postcode", 0.4)],
        set_aside=[SetAside("synthetic", "labs", "no such subject", 1200, 0.1)],
    )
    verdicts = report_of(fresh, making).verdicts
    assert "Rarer values of postcode" in names(verdicts.not_for)
    assert "1,200 synthetic rows were set aside" in verdicts.because


def test_a_grade_follows_the_worst_finding_and_every_reader_is_told(tmp_path, capsys):
    def with_pregnancy(seed, in_men):
        subjects = flat(seed)["subjects"]
        pregnant = np.random.default_rng(seed).random(9000) < np.where(subjects.sex == "f", 0.04, in_men)
        return {"subjects": subjects.assign(state=np.where(pregnant, "<pregnant>", "well"))}

    report = report_of(evaluation_of(tmp_path, with_pregnancy(0, 0), with_pregnancy(1, 0.02)))
    assert grade(report.evaluation.utility.joint.distance) == "good"
    [use] = [use for use in report.verdicts.not_for if use.name == "Relations between columns"]
    assert "<pregnant>" in use.evidence and ": 0 of " in use.evidence
    print_verdicts(report.verdicts)
    assert use.evidence.removesuffix(".") in capsys.readouterr().err
    page, released = render(report), utility_page(report)
    assert "&lt;pregnant&gt;" in page.split("<nav>")[0] and "<pregnant>" not in page
    assert r"\<pregnant\>" in released and "0 of" not in released
