"""The one training loop, for one worker or many."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor

from cohortsmith import progress
from cohortsmith.columns.arrays import Array
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.lstm.batches import Batch, Batcher
from cohortsmith.model.lstm.blueprint import Blueprint
from cohortsmith.model.lstm.lanes import Lanes, lanes_for
from cohortsmith.model.lstm.network import Network
from cohortsmith.model.lstm.optimizer import Optimizer
from cohortsmith.model.lstm.prefetch import prefetched
from cohortsmith.model.lstm.schedule import Schedule
from cohortsmith.model.lstm.team import Team

PATIENCE = 3  # Checks that are plainly worse than the best, before training stops.
TOLERANCE = 0.005  # Of the validation loss.
DIVERGED = 1.5  # Times the loss of the untrained network, which draws from the priors alone.
AVERAGED = 8  # The kept weights are a running average over about one in so many of the steps.


@dataclass(frozen=True)
class Check:
    """Losses are in nats an event."""

    step: int
    events: int
    training: float
    validation: float


def fit(
    blueprint: Blueprint,
    corpus: Corpus,
    schedule: Schedule,
    team: Team,
    on_check: Callable[[Check], None] | None = None,
) -> tuple[dict[str, Array] | None, list[Check]]:
    """The weights that did best on the validation subjects, or None if training diverged, and its course.

    Every worker takes the same steps and sees the same sums, so all stop together with the same weights.
    """
    torch.manual_seed(schedule.seed)
    network = Network(blueprint).to(team.device)
    optimizer = Optimizer(network, schedule.weight_decay, turning=schedule.optimizer == "soap")
    untrained = optimizer.weights()
    best, checks = _resume(team, optimizer)
    batcher = Batcher(blueprint, corpus, team.device, schedule.batch_events)
    validation, step = batcher.validation(), checks[-1].step if checks else 0
    batches: Iterator[Batch] = itertools.islice(
        batcher.training(schedule.seed, team.rank, team.size), step, None
    )
    if team.device.type == "cuda":
        batches = prefetched(batches)
    averaging = min(1.0, AVERAGED / schedule.steps)
    with (
        lanes_for(schedule.batch_events // team.size, blueprint.sizes.hidden, team.device) as lanes,
        progress.bar("Training the LSTM", schedule.steps) as advance,
    ):
        advance(step)
        while step < schedule.steps and len(checks) - _best_check(checks) <= PATIENCE:
            lanes.seed(schedule.seed, step, team.rank)
            seen = torch.zeros(2, dtype=torch.float64, device=team.device)
            for batch in itertools.islice(batches, min(schedule.steps_between_checks, schedule.steps - step)):
                accumulate(network, optimizer, batch, team, lanes, era=len(checks))
                seen += optimizer.totals[-2:]
                optimizer.step(step, schedule.rate_at(step), max(averaging, 3 / (step + 3)))
                step += 1
                advance(1)
            _align(optimizer, team)
            events, loss = seen.tolist()
            so_far = int(events) + (checks[-1].events if checks else 0)
            held_out = _validate(network, optimizer, optimizer.average, validation, team, lanes)
            if not math.isfinite(held_out):  # No later step recovers from that.
                break
            checks.append(Check(step, so_far, loss / events, held_out))
            if _best_check(checks) == len(checks) - 1:
                best = optimizer.average.clone()
            team.save_checkpoint(_checkpoint(optimizer, best, checks))
            if on_check:
                on_check(checks[-1])
        baseline = _validate(network, optimizer, untrained, validation, team, lanes)
    if not checks or checks[_best_check(checks)].validation > DIVERGED * max(baseline, 1):
        return None, checks
    optimizer.load(best)
    return network.weights(), checks


def accumulate(
    network: Network, optimizer: Optimizer, batch: Batch, team: Team, lanes: Lanes, era: int = 0
) -> None:
    """Leave the whole team's summed gradient, events and loss in the optimizer."""

    def learn(part: Batch, noise: torch.Generator) -> tuple[tuple[Tensor, ...], Tensor, int]:
        with _precision(team.device):
            loss = part.loss(network, era, noise)
        gradients = torch.autograd.grad(loss, optimizer.parameters, allow_unused=True)
        return gradients, loss.detach(), len(part.window)

    for learnt in lanes.map(learn, batch):
        optimizer.accumulate(*learnt)
    team.sum_(optimizer.totals)


def _align(optimizer: Optimizer, team: Team) -> None:
    """Give all workers the first one's state. Processors that round differently would drift apart."""
    if team.size > 1:
        weights = optimizer.weights()
        for tensor in (weights, *optimizer.state):
            team.sum_(tensor.zero_() if team.rank else tensor)
        optimizer.load(weights)


def _precision(device: torch.device) -> torch.autocast:
    mixed = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=mixed)


def _validate(
    network: Network,
    optimizer: Optimizer,
    weights: Tensor,
    batches: Iterable[Batch],
    team: Team,
    lanes: Lanes,
) -> float:
    latest = optimizer.weights()
    optimizer.load(weights)
    totals = torch.zeros(2, device=team.device)
    for batch in batches:
        if batch.group % team.size == team.rank:
            totals[0] += sum(lanes.map(torch.no_grad()(lambda part, _: part.loss(network)), batch))
            totals[1] += len(batch.window)
    team.sum_(totals)
    optimizer.load(latest)
    return float(totals[0] / totals[1])


def _best_check(checks: list[Check]) -> int:
    """The latest of those about as good as any, since it was trained at the gentlest rate."""
    good_enough = (1 + TOLERANCE) * min((check.validation for check in checks), default=0)
    return max((at for at, check in enumerate(checks) if check.validation <= good_enough), default=0)


def _checkpoint(optimizer: Optimizer, best: Tensor, checks: list[Check]) -> bytes:
    course = torch.tensor([list(vars(check).values()) for check in checks], dtype=torch.float64)
    state = {"weights": optimizer.weights(), "best": best, "checks": course}
    state |= {str(index): tensor for index, tensor in enumerate(optimizer.state)}
    return safetensors.torch.save({name: tensor.cpu().clone() for name, tensor in state.items()})


def _resume(team: Team, optimizer: Optimizer) -> tuple[Tensor, list[Check]]:
    saved = team.load_checkpoint()
    if saved is None:
        return optimizer.weights(), []
    state = safetensors.torch.load(saved)
    optimizer.load(state["weights"])
    for index, tensor in enumerate(optimizer.state):
        tensor.copy_(state[str(index)])
    checks = [Check(int(step), int(events), *losses) for step, events, *losses in state["checks"].tolist()]
    return state["best"].to(team.device), checks
