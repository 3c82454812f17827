"""Every privacy test, under the question that it answers."""

from collections.abc import Callable
from dataclasses import dataclass

from cohortsmith.evaluation.privacy import copies, disclosure, membership
from cohortsmith.evaluation.privacy.results import Figure
from cohortsmith.evaluation.privacy.trial import Trial

QUESTIONS = {
    "copies": "Is any real person copied, whole or in part?",
    "membership": "Could an outsider tell who was in the data?",
    "attributes": "Could an outsider learn something about a person they know?",
    "rare values": "Does a rare value point to anyone?",
}


@dataclass(frozen=True)
class Check:
    name: str
    family: str
    title: str
    meaning: str
    measure: Callable[[Trial], Figure | None]
    """Gives None when the data leaves nothing to measure."""
    must_pass: bool = False
    """Whether the gate waits for it. Any test that fails closes the gate."""
    of_histories: bool = False

    @property
    def needs_holdout(self) -> bool:
        return self.family != "copies"


CHECKS = [
    Check(
        "exact_copies",
        "copies",
        "Copied records",
        "The share of unique records that recur unchanged, beyond the rate at which real people match each "
        "other. One is too many, if it is too long to match by chance.",
        copies.exact_copies,
        must_pass=True,
    ),
    Check(
        "baseline_copies",
        "copies",
        "Copied baselines",
        "The same for the baseline columns alone, whatever history goes with them.",
        copies.baseline_copies,
        of_histories=True,
    ),
    Check(
        "history_copies",
        "copies",
        "Copied histories or runs of events",
        "The same for whole histories and for runs of consecutive events, whenever they start.",
        copies.history_copies,
        of_histories=True,
    ),
    Check(
        "code_set_copies",
        "copies",
        "Copied sets of codes",
        "The same for the set of codes that a subject ever has, in any order and at any time.",
        copies.code_set_copies,
        of_histories=True,
    ),
    Check(
        "near_copies",
        "copies",
        "Near copies",
        "The share of synthetic subjects that are far nearer to one real subject than to any other, "
        "beyond the share of real subjects who are.",
        copies.near_copies,
        must_pass=True,
    ),
    Check(
        "membership_at_1_percent",
        "membership",
        "Members found at 1% false positives",
        "The share of training subjects found, beyond chance, by an outsider who wrongly claims 1 in 100 "
        "others. It is the worst of four attacks: by distance, tables, pairs of codes and a classifier.",
        membership.members_found,
        must_pass=True,
    ),
    Check(
        "membership_distance",
        "membership",
        "Membership by distance",
        "As published: how much nearer the synthetic data lies to training than to holdout subjects, "
        "in standard deviations.",
        membership.by_distance,
    ),
    Check(
        "membership_partition",
        "membership",
        "Membership by partition",
        "As published: how much better than guessing an outsider does by claiming anyone who resembles a "
        "synthetic subject. 0 is no better, and 1 is perfect.",
        membership.by_partition,
    ),
    Check(
        "attribute_disclosure",
        "attributes",
        "Attribute disclosure",
        "How much likelier a training than a holdout subject is to be matched on the quasi-identifiers "
        "by a synthetic subject that reveals something sensitive.",
        disclosure.attribute_disclosure,
    ),
    Check(
        "rare_values",
        "rare values",
        "Rare values",
        "Of subjects with a rare category or an extreme number, how many more training than holdout "
        "subjects find it in the synthetic data.",
        copies.rare_values,
    ),
]
