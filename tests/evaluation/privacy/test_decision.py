from cohortsmith.evaluation.privacy.advice import Advisor
from cohortsmith.evaluation.privacy.catalogue import CHECKS
from cohortsmith.evaluation.privacy.decision import decide, failures, matches_found, overall
from cohortsmith.evaluation.privacy.results import Figure

CLEAN = Figure(0, -0.05, 0.05, p_value=0.5, margin=0.1)
WIDE = Figure(0, -0.2, 0.2, p_value=0.5, margin=0.1)
LEAK = Figure(0.5, 0.4, 0.6, p_value=1e-9, margin=0.1)
ADVISOR = Advisor(own=True, has_histories=False, holdout=0.2)


def every(figure: Figure) -> dict[str, Figure]:
    return {check.name: figure for check in CHECKS}


def verdict(synthetic: dict, copy: dict | None = None) -> str:
    tests = decide(every(CLEAN) | synthetic, every(CLEAN), every(LEAK) | (copy or {}), ADVISOR)
    return overall(tests, ADVISOR)[0]


def test_a_failure_is_both_significant_and_above_the_margin():
    small, chance = Figure(0.05, 0.04, 0.06, 1e-9, 0.1), Figure(0.3, -0.1, 0.7, 0.1, 0.1)
    assert failures({"leak": LEAK, "small": small, "chance": chance, "none": None}) == {"leak"}


def test_holm_steps_down():
    def with_p(*values: float) -> dict[str, Figure]:
        return {str(value): Figure(0.5, 0.4, 0.6, value, 0.1) for value in values}

    assert failures(with_p(0.004, 0.009)) == {"0.004", "0.009"}
    assert failures(with_p(0.006, 0.009)) == set()


def test_any_failure_closes_the_gate():
    assert verdict({}) == "pass"
    assert verdict({"attribute_disclosure": LEAK}) == "fail"


def test_only_copy_and_membership_tests_have_to_pass():
    assert verdict({"attribute_disclosure": WIDE}) == "pass"
    assert verdict({"membership_at_1_percent": WIDE}) == "inconclusive"
    assert verdict({"exact_copies": WIDE}) == "inconclusive"


def test_a_test_that_would_pass_a_copy_neither_passes_nor_holds_the_gate():
    tests = decide(every(CLEAN), every(CLEAN), every(LEAK) | {"membership_partition": CLEAN}, ADVISOR)
    assert [test.name for test in tests if test.verdict != "pass"] == ["membership_partition"]
    assert overall(tests, ADVISOR)[0] == "pass"


def test_some_membership_test_must_be_able_to_fail():
    blind = {check.name: CLEAN for check in CHECKS if check.family == "membership"}
    assert verdict({}, copy=blind) == "inconclusive"


def test_matches_that_are_too_few_to_fail_are_not_mere_lack_of_evidence():
    def found(figure):
        return matches_found(
            decide(every(CLEAN) | {"exact_copies": figure}, every(CLEAN), every(LEAK), ADVISOR)
        )

    assert found(Figure(0.15, 0.02, 0.3, p_value=0.01, margin=0.1))
    assert not found(WIDE)


def test_advice_names_only_settings_that_apply():
    assert "model.epochs" not in ADVISOR.on("near_copies", "copies")
    assert "model.epochs" in Advisor(True, True, 0.2).on("near_copies", "copies")
    assert "`" not in Advisor(False, True, 0.2).on("near_copies", "copies")
    assert "holdout" in ADVISOR.on_too_few() and "holdout" not in Advisor(True, True, 0.5).on_too_few()
