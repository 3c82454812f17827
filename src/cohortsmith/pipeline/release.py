"""The `release` stage."""

from pydantic import TypeAdapter

from cohortsmith import progress
from cohortsmith.columns.encodings import Encodings
from cohortsmith.errors import PrivacyError
from cohortsmith.evaluation.privacy.results import PrivacyResult
from cohortsmith.gate.attempts import read_attempts
from cohortsmith.gate.card import data_card, private_card
from cohortsmith.gate.contents import check_supplied
from cohortsmith.gate.publish import CARD, UTILITY, publish
from cohortsmith.gate.rewriting import rewrite
from cohortsmith.gate.utility_page import utility_page
from cohortsmith.gate.verdict import check_verdict
from cohortsmith.generation import Finisher
from cohortsmith.pipeline.evidence import reevaluated
from cohortsmith.pipeline.job import Job, Place, StudyLike, Summary, opened, summary_of
from cohortsmith.pipeline.prepare import prepared
from cohortsmith.pipeline.report import announce, reported
from cohortsmith.pipeline.runtime import LAPTOP, Runtime
from cohortsmith.reporting.document import Report
from cohortsmith.storage.files import checksums, locate
from cohortsmith.storage.prepared import Prepared
from cohortsmith.storage.run_folder import fingerprint


def release(
    study: StudyLike, out: Place = "run", *, accept_unproven: bool = False, runtime: Runtime = LAPTOP
) -> Summary:
    """Write the tables evaluated last to `release/`, with checksums, a data card and a utility page.

    Tables or settings that have changed since are evaluated again. Raises `PrivacyError` unless the
    privacy tests pass. `accept_unproven` also releases tables with too few subjects to tell.
    Returns the verdict and each file's checksum.
    """
    with opened(study, out, runtime) as job:
        prepared(job)
        reevaluated(job)
        announce(job, reported(job))
        return released(job, accept_unproven=accept_unproven)


def released(job: Job, *, accept_unproven: bool = False) -> Summary:
    """The evaluation and the report must be up to date."""
    run = job.run
    report = TypeAdapter(Report).validate_json(run.reports[1].read_bytes())
    evaluation = summary_of(run.evaluation)
    privacy = TypeAdapter(PrivacyResult).validate_python(evaluation["privacy"])
    guarantee = report.making.guarantee
    if job.study.privacy.epsilon and not guarantee:
        raise PrivacyError("Nothing was released. `privacy.epsilon` cannot vouch for another tool's tables.")
    check_verdict(privacy, accept_unproven=accept_unproven or bool(guarantee))

    layout = run.prepared.layout()
    lookups = Finisher.open(job.study, layout).lookups
    set_aside = {name: sum(rows["rejected"].values()) for name, rows in evaluation["rows"].items()}
    rows = {name: counts["usable"] + set_aside[name] for name, counts in evaluation["rows"].items()}
    folder, files, supplied = locate(evaluation["tables"]), evaluation["checksums"], False
    if evaluation["asked"]["synthetic"]:
        formats = {
            name: check_supplied(folder, table, set_aside[name]) for name, table in layout.tables.items()
        }
        keys = Encodings.model_validate_json(run.prepared.encodings_file.read_bytes()).keys
        secret, folder = int(fingerprint(files), 16), run.scratch / "rewritten"
        rewrite(job.study, Prepared(run.copies / "1" / "prepared"), formats, keys, secret, folder)
        files = checksums(folder)
    else:
        supplied = bool(summary_of(run.candidate)["request"]["baseline"])
    if guarantee:
        pages = {CARD: private_card(guarantee, layout, lookups, summary_of(run.candidate)["rows"])}
    else:
        card = data_card(report, layout, lookups, rows, read_attempts(run), supplied_baselines=supplied)
        pages = {CARD: card, UTILITY: utility_page(report)}
    publish(run, folder, files, pages)
    unproven = (
        ""
        if guarantee or privacy.verdict == "pass"
        else f" Its data card says that privacy is {privacy.verdict}."
    )
    progress.note(
        f"Released to {run.release}, the only folder meant to be shared.{unproven}", loud=bool(unproven)
    )
    return {"verdict": privacy.verdict, "checksums": files}
