from collections import Counter

import pytest
from support.cohorts import cohort_of
from support.patients import patients
from support.reports import study_of
from upath import UPath

from cohortsmith.evaluation import evidence
from cohortsmith.evaluation.evidence import Copy, gather_evidence
from cohortsmith.evaluation.results import Evaluation
from cohortsmith.parallel import Threads
from cohortsmith.rules.rulebook import Rulebook

SEX = {"model": "logistic", "outcome": "sex", "event": "m", "predictors": ["height"]}


@pytest.fixture
def gather(tmp_path):
    def cohort(seed):
        return cohort_of(tmp_path, patients(300, seed)["subjects"])

    real, holdout = cohort(0).samples(200, 100, seed=0)

    def run(*seeds, for_sharing=True, **settings):
        copies = [
            Copy(cohort(seed), str(seed), for_sharing=for_sharing or seed == seeds[0]) for seed in seeds
        ]
        return gather_evidence(
            Rulebook(study_of({}, **settings)), real, holdout, copies, Threads(1), UPath(tmp_path)
        )

    return run


@pytest.fixture
def calls(monkeypatch):
    counted = Counter()

    def count(name, measure):
        return lambda *values, **options: counted.update([name]) or measure(*values, **options)

    for name in ("assess_privacy", "assess_utility", "replicate"):
        monkeypatch.setattr(evidence, name, count(name, getattr(evidence, name)))
    return counted


def test_a_rerun_measures_only_what_has_changed(gather, calls, tmp_path):
    first = gather(1, analyses={"sex": SEX})
    assert gather(1, analyses={"sex": SEX}) == first
    assert calls == {"assess_privacy": 1, "assess_utility": 1, "replicate": 1}
    gather(1, analyses={"sex": SEX | {"predictors": ["age"]}}, privacy={"population": 9000})
    assert calls == {"assess_privacy": 2, "assess_utility": 1, "replicate": 2}
    first.save(UPath(tmp_path))
    assert Evaluation.load(UPath(tmp_path)) == first


def test_copies_are_pooled_and_the_worst_that_is_for_sharing_decides(gather):
    found = gather(1, 0, analyses={"sex": SEX})
    assert (found.copies, len(found.replications[0].synthetic), found.privacy.verdict) == (2, 2, "fail")
    assert gather(1, 0, for_sharing=False).privacy.verdict != "fail"
