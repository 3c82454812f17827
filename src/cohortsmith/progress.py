"""Progress bars and notes, on standard error."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

# Markup is off so that users' names print as they are.
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def note(text: str, *, loud: bool = False) -> None:
    console.print(text, style="bold yellow" if loud else None)


@contextmanager
def bar(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar while the block runs. Yields a function that advances it."""
    shown = console.is_terminal and threading.current_thread() is threading.main_thread()  # Not in tasks.
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=not shown
    ) as display:
        task = display.add_task(description, total=total)
        yield lambda amount: display.advance(task, amount)


def track[T](items: Iterable[T], description: str, total: float | None = None) -> Iterator[T]:
    with bar(description, total) as advance:
        for item in items:
            yield item
            advance(1)
