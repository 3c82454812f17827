"""Errors that users can act on. The command line prints them without a traceback."""

import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Any

# Rust and C++ libraries pass these on as text.
NO_ROOM = re.compile("No space left on device|Disk quota exceeded|File too large")


class CohortsmithError(Exception):
    """Names the place, the cause and the way out, and quotes no identifier."""

    exit_code = 2


class StudyError(CohortsmithError):
    """A mistake in the study, or in the data that one of its keys names."""

    def __init__(self, key: str, cause: str, file: str = "") -> None:
        super().__init__(key, cause, file)
        self.key, self.cause, self.file = key, cause, file

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.key, self.cause) if part)


class PrivacyError(CohortsmithError):
    """A privacy test failed, or the gate stays shut."""

    exit_code = 3


class UnexpectedError(CohortsmithError):
    """A fault in cohortsmith or a library."""

    exit_code = 1


@contextmanager
def plain_errors(details: Any = None) -> Iterator[None]:
    """Keep other errors' words, which may quote records, off the screen. They go to the file `details`."""
    try:
        yield
    except CohortsmithError:
        raise
    except Exception as error:
        if full := NO_ROOM.search(str(error)):
            raise CohortsmithError(f"Cannot write: {full[0].lower()}. Make room, and run again.") from None
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise CohortsmithError(f"{error.filename}: {error.strerror}.") from None
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"cohortsmith met an unexpected {type(error).__name__} at {frame.filename}:{frame.lineno}."
        with suppress(OSError):
            if details:
                details.write_text("".join(traceback.format_exception(error)), encoding="utf-8")
                message += f" The details may quote real values, and are in {details}."
        raise UnexpectedError(message) from None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message; empty when nothing is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""


def without_values(error: BaseException) -> str:
    """The start of a library's message, up to where it might quote a value."""
    text = getattr(error, "strerror", None) or str(error).strip()
    return re.split(r"""[\n'"`\d]|(?<=\s)\[""", text)[0][:200].rstrip(" .;:,(-") or type(error).__name__
