"""Whether a privacy result opens the gate."""

from cohortsmith.errors import PrivacyError
from cohortsmith.evaluation.privacy.results import PrivacyResult


def check_verdict(privacy: PrivacyResult, *, accept_unproven: bool) -> None:
    """Raise unless the tests passed, or found nothing and the user accepts the lack of evidence."""
    if privacy.verdict == "pass" or (accept_unproven and privacy.may_be_accepted):
        return
    lines = [f"Nothing was released. {privacy.summary}", *privacy.advice]
    if privacy.may_be_accepted:
        lines.append("Or release without that evidence with --accept-unproven. The data card will say so.")
    raise PrivacyError("\n".join(lines))
