"""Moving what is no longer current to `confidential/superseded/`."""

from itertools import count

from upath import UPath

from cohortsmith.progress import note
from cohortsmith.storage.files import move
from cohortsmith.storage.run_folder import RunFolder


def withdraw(run: RunFolder) -> None:
    """Put away the release and the reports. Call it before anything that they rest on changes."""
    retire_release(run)
    if reports := [file for file in run.reports if file.exists()]:
        place = vacant(run, "report")
        place.mkdir()
        for file in reports:
            move(file, place / file.name)


def retire_release(run: RunFolder) -> None:
    if any(run.release.glob("*")):
        move(run.release, place := vacant(run, "release"))
        note(f"The earlier release is no longer current. It is kept in {place}.")


def vacant(run: RunFolder, kind: str) -> UPath:
    """The next free `superseded/KIND-N`."""
    run.superseded.mkdir(parents=True, exist_ok=True)
    places = (run.superseded / f"{kind}-{number}" for number in count(1))
    return next(place for place in places if not place.exists())
