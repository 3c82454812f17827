"""Bringing a run folder of an earlier format up to this one."""

from cohortsmith import progress
from cohortsmith.gate.retire import vacant, withdraw
from cohortsmith.storage.files import move
from cohortsmith.storage.run_folder import FORMAT, RunFolder, Stage


def migrate(run: RunFolder) -> None:
    """Formats 1 to 3 hold an earlier generator. Its results are kept, and made again."""
    if run.format < FORMAT:
        withdraw(run)
        for folder in (run.model, run.candidate):
            if Stage(folder).manifest():
                move(folder, vacant(run, folder.name))
        run.stamp()
        progress.note(f"This run folder is from an earlier version. What it held is in {run.superseded}.")
