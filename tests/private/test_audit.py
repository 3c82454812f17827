import numpy as np
import pytest
from support import audit

from cohortsmith.private import curator, released
from cohortsmith.private.mechanisms import UNIT, rho_of
from cohortsmith.private.records import Records

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return audit.record(tmp_path_factory.mktemp("recorded"))


@pytest.mark.parametrize("neighbour", audit.NEIGHBOURS)
def test_one_more_person_changes_only_what_is_paid_for(tmp_path, recorded, neighbour):
    assert audit.faults(tmp_path, recorded, neighbour) == []


def test_the_measurements_keep_to_the_budget(recorded):
    assert 0.95 < sum(terms[0] for _, _, terms, _ in recorded[0].calls) / rho_of(20, 0.5e-6) <= 1


def unclipped(cells, norm):
    return UNIT * np.bincount(cells.cell, minlength=np.prod(cells.shape)).reshape(cells.shape)


def each_subject_a_person(self, baseline, events, person):
    vars(self).update(baseline=baseline, events=events, person=np.arange(len(person)))


@pytest.mark.parametrize(
    ("place", "name", "fault", "neighbour", "caught"),
    [
        (curator, "clipped", unclipped, "a huge history", "sensitivity"),
        (Records, "__init__", each_subject_a_person, "a huge history", "sensitivity"),
        (released, "_number", lambda real, *_, **__: real, "an extreme value", "the candidate differs"),
    ],
    ids=["no clipping", "the wrong unit", "types read from the data"],
)
def test_a_planted_fault_is_caught(tmp_path, monkeypatch, place, name, fault, neighbour, caught):
    monkeypatch.setattr(place, name, fault)
    recorded = audit.record(tmp_path / "one")
    assert any(caught in found for found in audit.faults(tmp_path / "other", recorded, neighbour))
