from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohortsmith.columns.hierarchies import ancestors
from cohortsmith.columns.keys import KeySpace
from cohortsmith.columns.vocabulary import OTHER, Holding, Vocabulary


def coarsened(holders, **settings):
    holdings = [Holding(value, None, 100, frozenset(subjects)) for value, subjects in holders.items()]
    vocabulary = Vocabulary(**settings).fitted(holdings, 5)
    return vocabulary.decode(vocabulary.encode(pa.chunked_array([list(holders)]))).to_pylist()


@pytest.mark.parametrize(
    ("code", "hierarchy", "line"),
    [
        ("E11.65", "icd10", ["E11", "E00-E90"]),
        ("I10", "icd10", ["I00-I99"]),
        ("25000", "icd9", ["250", "240-279"]),
        ("38.9", "icd9", ["38", "001-139"]),
        ("E8798", "icd9", ["E879", "E000-E999"]),
        ("V58.61", "icd9", ["V58", "V01-V91"]),
        ("N02AA05", "atc", ["N02AA", "N02A", "N02", "N"]),
        ("00093015001", [5, 9], ["000930150", "00093"]),
        ("unknown", "icd10", []),
    ],
)
def test_ancestors(code, hierarchy, line):
    assert ancestors(code, hierarchy) == line


def test_a_rare_code_rises_to_its_nearest_common_ancestor():
    holders = {"E11.9": range(10, 25), "E11.2": [7], "E03.9": [8], "Q90.0": [1, 2], "Q21.1": [1, 2, 3]}
    assert coarsened(holders, hierarchy="icd10") == ["E11.9", "E11", "E00-E90", OTHER, OTHER]


def test_a_rare_value_is_missing_where_the_type_has_no_room_for_a_placeholder():
    assert coarsened({"1": range(15), "2": range(4)}, text=False) == ["1", None]


def test_no_one_holder_decides_whether_a_value_appears():
    def kept(count):
        holders = {f"v{value}": range(100 * value, 100 * value + count) for value in range(300)}
        return sum(value != OTHER for value in coarsened(holders)) / len(holders)

    shares = [kept(count) for count in range(4, 16)]
    assert (shares[0], shares[-1]) == (0, 1)
    assert max(later - share for share, later in pairwise(shares)) < 0.25


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    st.dictionaries(
        st.text("ab", min_size=3, max_size=3), st.sets(st.integers(0, 19), min_size=1), min_size=1
    )
)
def test_whatever_is_kept_covers_five_subjects(holders):
    for code, kept in zip(holders, coarsened(holders, hierarchy=[1, 2]), strict=True):
        under = set().union(*(subjects for other, subjects in holders.items() if other.startswith(kept)))
        assert kept == OTHER or (code.startswith(kept) and len(under) >= 5)


@pytest.mark.parametrize(
    ("taken", "count", "start"), [([8], 100, 1), ([1, 2, 3], 50, 1000), ([1, 4], 2000, 10_000)]
)
def test_fresh_keys_have_a_length_that_no_real_key_has(taken, count, start):
    assert KeySpace(lengths_taken=taken, prefixed=False).start(count) == start
