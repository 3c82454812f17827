"""Bootstrap each side, and compare the percentile intervals."""

from dataclasses import dataclass, replace

import numpy as np
from upath import UPath

from cohortsmith.evaluation.replication.agreement import Measured, compare, curve, summarize
from cohortsmith.evaluation.replication.boosted.accuracy import MEASURES
from cohortsmith.evaluation.replication.boosted.bootstrap import Figures, Job, run_bootstraps
from cohortsmith.evaluation.replication.boosted.cells import Cells, Predictor
from cohortsmith.evaluation.replication.results import Comparison, Curve, Replication, Sample
from cohortsmith.evaluation.replication.rows import Floats, Rows, Side
from cohortsmith.parallel import Workers
from cohortsmith.study.analyses import Boosted


@dataclass(frozen=True)
class Bootstraps:
    """One side's figures, each a named array such as the two measures, or a curve's points."""

    runs: list[Figures]
    replays: list[Figures]
    """Only the real side has them: its errors give the noise floor."""

    def measure(self, figure: str, index: int) -> Measured | None:
        """The mean and the percentile interval of a figure that most bootstraps have."""
        values = _values(self.runs, figure, index)
        values = values[np.isfinite(values)]
        if len(values) <= len(self.runs) / 2:
            return None
        low, high = np.percentile(values, [2.5, 97.5]).tolist()
        return Measured(float(np.clip(values.mean(), low, high)), low, high, self._error(figure, index))

    def _error(self, figure: str, index: int) -> float:
        """How much the mean varies between samples, which is less than the interval's width suggests."""
        if figure == "transfer":  # Both sides are tested on the same rows, so only their training differs.
            figure = "transfer, same rows"
        values = _values(self.runs, figure, index)
        variance = np.nanvar(values, ddof=1)
        # Undersampling, folds and permutations widen the interval, but average out of the mean.
        gaps = np.ma.masked_invalid(values[: len(self.replays)] - _values(self.replays, figure, index))
        chance = np.mean(gaps**2) / 2 if gaps.count() else 0
        # A test set is a share 1/e of the rows, so it varies with e - 1 times a whole sample's variance.
        inflation = np.e - 1 if figure.startswith(("accuracy", "importance")) else 1
        return float(np.sqrt(np.maximum(variance - chance, 0) / inflation + variance / len(values)))

    def stated(self, sample: Sample) -> Sample:
        if sample.problem or self.measure("accuracy", 0):
            return sample
        return replace(sample, problem="Too few clusters have each outcome to both train and test a model.")


def _values(runs: list[Figures], figure: str, index: int) -> Floats:
    return np.array([figures[figure][index] if figures else np.nan for figures in runs])


def replicate_boosted(
    name: str,
    analysis: Boosted,
    real: Rows,
    copies: list[Side],
    size: float,
    *,
    holdout: Rows | None,
    workers: Workers,
    seed: int,
    keep: UPath,
) -> Replication:
    predictors = [Predictor.of(column, kind, real.predictors[column]) for column, kind in real.kinds.items()]
    cells = Cells.of(real, predictors)
    unseen = Cells.of(holdout, predictors) if holdout else None

    def run(side: str, trained: Cells, tested: Cells | None, *, replay: bool = False) -> list[Figures]:
        job = Job(analysis, predictors, trained, tested, seed, replay)
        return run_bootstraps(job, workers, keep / side, f"{name}: {'noise floor' if replay else side}")

    on_real = Bootstraps(run("real", cells, unseen), run("real", cells, unseen, replay=True))
    on_copies = [
        Bootstraps(
            run("synthetic", Cells.of(copy.rows, predictors), unseen or cells) if copy.rows else [], []
        )
        for copy in copies
    ]

    def compared(name: str, figure: str, index: int, null: float | None = None) -> Comparison:
        baseline = on_real.measure("accuracy" if figure == "transfer" and not unseen else figure, index)
        return compare(name, baseline, [copy.measure(figure, index) for copy in on_copies], size, null=null)

    def importance(index: int) -> list[Comparison]:
        losses = [compared(each.name, f"importance {at}", index, 0) for at, each in enumerate(predictors)]
        return sorted(losses, key=lambda loss: -loss.real.value if loss.real else np.inf)

    def dependence(at: int, predictor: Predictor) -> Curve:
        points = [compared(predictor.label(x), f"dependence {at}", i) for i, x in enumerate(predictor.grid)]
        positions = list(map(float, predictor.grid)) if predictor.kind == "number" else None
        return curve(predictor.name, positions, points)

    estimates = [compared(measure, "accuracy", index) for index, measure in enumerate(MEASURES)]
    return Replication(
        name,
        analysis.model,
        on_real.stated(real.sample),
        [bootstraps.stated(copy.sample) for copy, bootstraps in zip(copies, on_copies, strict=True)],
        estimates,
        *summarize(estimates),
        curves=[dependence(at, predictor) for at, predictor in enumerate(predictors)],
        importance={measure: importance(index) for index, measure in enumerate(MEASURES)},
        transfer=[compared(measure, "transfer", index) for index, measure in enumerate(MEASURES)],
        tested_on="holdout" if unseen else "training",
    )
