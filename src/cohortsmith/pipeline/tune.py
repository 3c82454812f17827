"""`tune`: search the model's settings."""

import time
from dataclasses import replace

import yaml

from cohortsmith import progress
from cohortsmith.errors import CohortsmithError, StudyError
from cohortsmith.pipeline import identities
from cohortsmith.pipeline.job import Place, StudyLike, Summary, opened
from cohortsmith.pipeline.prepare import prepared
from cohortsmith.pipeline.runtime import LAPTOP, Runtime
from cohortsmith.training.fitting import untrained_generator
from cohortsmith.tuning import Budget, best_network, best_order

ORDER_SHARE = 0.25  # Of the time, when there is an LSTM to tune too.


def tune(
    study: StudyLike, out: Place = "run", *, minutes: float = 10, trials: int = 40, runtime: Runtime = LAPTOP
) -> Summary:
    """Search the trees' column order and the LSTM's settings, and return a `model` section for the study.

    The section is also written to `confidential/tuned.yaml`. Each search stops after `trials`, counting
    those of earlier calls, or when the time is up.
    """
    if minutes <= 0 or trials < 1:
        raise CohortsmithError("Tuning needs some minutes and at least 1 trial.")
    with opened(study, out, runtime) as job:
        if job.study.privacy.epsilon:
            raise StudyError(
                "privacy.epsilon", "`tune` would choose settings by real rows, which is not paid for."
            )
        prepared(job)
        study, run = job.study, job.run
        identity = identities.of_model(job)
        folder, budget = run.confidential / "tuning" / identity, Budget(time.time() + 60 * minutes, trials)
        generator, corpus = untrained_generator(study, run.prepared, job.workers)
        settings = study.model.model_dump(exclude_unset=True)
        first = (
            replace(budget, deadline=budget.deadline - 60 * minutes * (1 - ORDER_SHARE))
            if generator.lstm
            else budget
        )
        if order := best_order(
            corpus, generator.encodings.layout, folder / "order", first, job.workers, study.seed
        ):
            progress.note(
                f"Distinguishability: {order.before:.4f} in the study's order, {order.after:.4f} at best"
            )
            settings["column_order"] = order.columns
        if generator.lstm:
            own, best = best_network(study, generator, corpus, folder / "network", budget, job.workers)
            progress.note(
                f"Validation loss: {own.score:.4f} with the study's settings, {best.score:.4f} at best"
            )
            settings |= best.settings | {"learning_rate": float(f"{best.settings['learning_rate']:.3g}")}
        (run.confidential / "tuned.yaml").write_text(as_yaml({"model": settings}), encoding="utf-8")
        return {"model": settings}


def as_yaml(section: Summary) -> str:
    return yaml.safe_dump(section, sort_keys=False, allow_unicode=True)
