"""Every set of tables that was tested in a run folder, so that redrawing until one passes does not work."""

from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from cohortsmith.evaluation.privacy.results import PrivacyResult, Verdict
from cohortsmith.storage.files import write_whole
from cohortsmith.storage.run_folder import RunFolder


@dataclass(frozen=True)
class Attempt:
    tables: str
    """A fingerprint of the tables and the tests' settings."""
    procedure: str
    """A fingerprint of all that made and tested them, besides seeds and the number of subjects."""
    options: str
    """For the data card."""
    verdict: Verdict
    summary: str
    advice: list[str]


LEDGER = TypeAdapter(list[Attempt])


def read_attempts(run: RunFolder) -> list[Attempt]:
    return LEDGER.validate_json(run.attempts.read_bytes()) if run.attempts.exists() else []


def record(run: RunFolder, tables: str, procedure: str, options: str, result: PrivacyResult) -> PrivacyResult:
    """Note an attempt. Its result is a fail if the same procedure has failed before."""
    attempts = read_attempts(run)
    failed = next((one for one in attempts if (one.procedure, one.verdict) == (procedure, "fail")), None)
    attempt = Attempt(tables, procedure, options, result.verdict, result.summary, result.advice)
    if attempt not in attempts:
        write_whole(run.attempts, LEDGER.dump_json([*attempts, attempt], indent=1))
    if not failed or result.verdict == "fail":
        return result
    summary = f"An earlier draw with the same settings failed, and a new seed mends nothing. {failed.summary}"
    return replace(result, verdict="fail", summary=summary, advice=failed.advice)
