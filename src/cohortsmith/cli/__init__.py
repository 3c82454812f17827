"""The command line. Commands import their work only when they run, so that --help is instant."""

import gc
import sys

import typer

from cohortsmith.cli import evidence, examples, sharing, stages, studies
from cohortsmith.cli.runtime import with_runtime
from cohortsmith.errors import CohortsmithError, plain_errors

app = typer.Typer(
    help="Turn linked health tables into synthetic ones, with evidence of utility and privacy.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, which hold real records.
)
for command in (
    studies.init,
    studies.check,
    stages.run,
    stages.prepare,
    stages.train,
    stages.generate,
    evidence.evaluate,
    evidence.report,
    sharing.release,
    sharing.split,
    stages.tune,
    studies.schema,
    examples.simulate,
    examples.demo,
):
    app.command()(with_runtime(command))


def main() -> None:
    # The libraries make many objects that never die. Sweeping them took a sixth of a short run.
    gc.set_threshold(100_000)
    try:
        with plain_errors():
            app()
    except CohortsmithError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        gc.freeze()
