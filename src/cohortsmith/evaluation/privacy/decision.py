"""The decision rule: from figures to each test's verdict, and from those to the gate's."""

from cohortsmith.evaluation.privacy.advice import Advisor
from cohortsmith.evaluation.privacy.catalogue import CHECKS, QUESTIONS, Check
from cohortsmith.evaluation.privacy.results import WORST_FIRST, Figure, PrivacyTest, Question, Verdict

FAMILY_WISE_LEVEL = 0.01
SUSPICIOUS_LEVEL = 0.02  # Copies this unlikely by chance hold the gate shut, though they fail no test.
GATING = ("copies", "membership")
MATCHES = "More real records recur than chance easily explains, though too few to be sure."
ANSWERS: dict[Verdict, str] = {
    "pass": "No, within the margins of the tests.",
    "fail": "Yes.",
    "inconclusive": "The tests cannot tell.",
    "not assessed": "Not assessed: there is no holdout.",
}

Figures = dict[str, Figure | None]
"""By the name of each test that was run."""


def failures(figures: Figures) -> set[str]:
    """The tests whose excess is above its margin, and significant by Holm's method."""
    ranked = sorted(((name, f) for name, f in figures.items() if f), key=lambda entry: entry[1].p_value)
    failed = set()
    for rank, (name, figure) in enumerate(ranked):
        if figure.p_value > FAMILY_WISE_LEVEL / (len(ranked) - rank):
            break
        if figure.value > figure.margin:
            failed.add(name)
    return failed


def decide(synthetic: Figures, unseen: Figures, copy: Figures, advisor: Advisor) -> list[PrivacyTest]:
    failed, caught = failures(synthetic), failures(copy)
    tests = []
    for check in CHECKS:
        name = check.name
        figures = synthetic.get(name), unseen.get(name), copy.get(name)
        if check.of_histories and not figures[0]:
            continue
        verdict: Verdict = "not assessed"
        reason = "There is no holdout to compare the training subjects with."
        if name in synthetic:
            verdict, reason = _verdict(check, figures[0], fails=name in failed, sees_copy=name in caught)
        # A test that would pass a copy is no evidence either way, so the gate does not wait for it.
        required = check.must_pass and (name in caught or name not in synthetic)
        words = check.family, check.title, check.meaning, advisor.on(name, check.family)
        tests.append(PrivacyTest(name, *words, verdict, reason, required, *figures))
    return tests


def _verdict(check: Check, figure: Figure | None, *, fails: bool, sees_copy: bool) -> tuple[Verdict, str]:
    if figure is None:
        return "inconclusive", "There are too few subjects of the kind that this test compares."
    if fails:
        proof = "A record that is too long to match by chance recurs unchanged."
        return (
            "fail",
            proof
            if figure.margin == figure.p_value == 0
            else "The excess is above the margin, and too large to be chance.",
        )
    if check.family == "copies" and figure.value > figure.margin and figure.p_value < SUSPICIOUS_LEVEL:
        return "inconclusive", MATCHES
    if check.family == "rare values" and figure.high <= 0:
        return "pass", "No training subject's rare value stands out in the synthetic data."
    if not sees_copy:
        return "inconclusive", "On this data the test would not fail even a copy, so it shows nothing."
    if figure.high <= (figure.ruled_out or figure.margin):
        return "pass", "The interval rules out a leak, and the test fails a copy."
    return "inconclusive", "The interval is too wide: a leak is neither shown nor ruled out."


def matches_found(tests: list[PrivacyTest]) -> list[PrivacyTest]:
    return [test for test in tests if test.reason == MATCHES]


def overall(tests: list[PrivacyTest], advisor: Advisor) -> tuple[Verdict, str, list[str]]:
    """The verdict that the gate acts on, a summary, and what to change."""
    if failed := [test for test in tests if test.verdict == "fail"]:
        summary = f"The synthetic data exposes real subjects. Failed: {_titles(failed)}."
        return "fail", summary, [failed[0].advice]
    if suspect := matches_found(tests):
        return "inconclusive", f"Matches were found: {_titles(suspect)}. {MATCHES}", [suspect[0].advice]
    if any(test.verdict == "not assessed" for test in tests):
        summary = "Privacy was not assessed: with no holdout, only copying could be tested."
        return "not assessed", summary, ["Set `holdout` in the study, such as `holdout: 0.2`, and run again."]
    if undecided := [test for test in tests if test.required and test.verdict != "pass"]:
        summary = f"No test failed, but there are too few subjects to tell: {_titles(undecided)}."
        above = [test.advice for test in undecided if test.figure and test.figure.low > 0]
        return "inconclusive", summary, [*above[:1], advisor.on_too_few()]
    if any(not any(test.required for test in tests if test.family == family) for family in GATING):
        summary = "No test failed, but on this data the tests could not tell even a copy from new subjects."
        return "inconclusive", summary, [advisor.on_too_few()]
    return "pass", "No test failed, and copying and membership are ruled out within their margins.", []


def questions(tests: list[PrivacyTest]) -> list[Question]:
    """Each is answered by its worst test, among those that the gate waits for if it waits for any."""
    answered = []
    for family, text in QUESTIONS.items():
        own = [test for test in tests if test.family == family]
        deciding = [
            test for test in own if test.required or test.verdict == "fail" or test.reason == MATCHES
        ] or own
        worst = min(deciding, key=lambda test: WORST_FIRST.index(test.verdict))
        answer = (
            "Perhaps. " + MATCHES
            if matches_found(own) and worst.verdict != "fail"
            else ANSWERS[worst.verdict]
        )
        answered.append(Question(family, text, f"{answer} {_evidence(worst)}".strip(), worst.verdict))
    return answered


def _evidence(test: PrivacyTest) -> str:
    figure = test.figure
    if figure and test.name == "membership_at_1_percent":
        return f"Members found at 1% false positives: {figure.observed or 0:.1%}; guessing finds 1%."
    return f"See: {test.title.lower()}." if test.verdict == "fail" else ""


def _titles(tests: list[PrivacyTest]) -> str:
    named = "; ".join(test.title.lower() for test in tests[:3])
    return named + (f"; and {len(tests) - 3} more" if len(tests) > 3 else "")
