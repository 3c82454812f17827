"""The one training loop, for one worker or many."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor

from cohortsmith import progress
from cohortsmith.columns.arrays import Array
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.sequence.config import NetworkConfig
from cohortsmith.model.sequence.network import Network
from cohortsmith.training.batches import Batch, Batcher, prefetched
from cohortsmith.training.micro_batches import MicroBatches, micro_batches
from cohortsmith.training.optimizer import Optimizer
from cohortsmith.training.process_group import ProcessGroup
from cohortsmith.training.schedule import Schedule

PATIENCE = 3  # Checks that are plainly worse than the best, before training stops.
TOLERANCE = 0.04  # Of the validation loss, which turns up a little before relations reach their strength.
DIVERGED = 1.5  # Times the loss of the untrained network, which draws from the priors alone.
AVERAGED = 8  # The kept weights are a running average over about one in so many of the steps.


@dataclass(frozen=True)
class ValidationPoint:
    """Losses are in nats an event."""

    step: int
    events: int
    training: float
    validation: float


def fit(
    config: NetworkConfig,
    corpus: Corpus,
    schedule: Schedule,
    group: ProcessGroup,
    on_check: Callable[[ValidationPoint], None] | None = None,
) -> tuple[dict[str, Array] | None, list[ValidationPoint]]:
    """The weights that did best on the validation subjects, or None if training diverged, and its course.

    Every worker takes the same steps and sees the same sums, so all stop together with the same weights.
    """
    torch.manual_seed(schedule.seed)
    network = Network(config).to(group.device)
    optimizer = Optimizer(
        network,
        schedule.weight_decay,
        network.ridges(corpus.events),
        preconditioned=schedule.optimizer == "soap",
    )
    untrained = optimizer.weights()
    best, checks = _resume(group, optimizer)
    batcher = Batcher(config.encoder, corpus, schedule.batch_events)
    validation, step = batcher.validation(), checks[-1].step if checks else 0
    batches: Iterator[Batch] = itertools.islice(
        batcher.training(schedule.seed, group.rank, group.size), step, None
    )
    if group.device.type == "cuda":
        batches = prefetched(batches)
    averaging = min(1.0, AVERAGED / schedule.steps)
    with (
        micro_batches(schedule.batch_events // group.size, config.sizes.hidden, group.device) as parts,
        progress.bar("Training the LSTM", schedule.steps) as advance,
    ):
        advance(step)
        while step < schedule.steps and len(checks) - _best_check(checks) <= PATIENCE:
            parts.seed(schedule.seed, step, group.rank)
            seen = torch.zeros(2, dtype=torch.float64, device=group.device)
            for batch in itertools.islice(batches, min(schedule.steps_between_checks, schedule.steps - step)):
                accumulate(network, optimizer, batch, group, parts)
                seen += optimizer.totals[-2:]
                optimizer.step(step, schedule.rate_at(step), max(averaging, 3 / (step + 3)))
                step += 1
                advance(1)
            _align(optimizer, group)
            events, loss = seen.tolist()
            so_far = int(events) + (checks[-1].events if checks else 0)
            held_out = _validate(network, optimizer, optimizer.average, validation, group, parts)
            if not math.isfinite(held_out):  # No later step recovers from that.
                break
            checks.append(ValidationPoint(step, so_far, loss / events, held_out))
            if _best_check(checks) == len(checks) - 1:
                best = optimizer.average.clone()
            group.save_checkpoint(_checkpoint(optimizer, best, checks))
            if on_check:
                on_check(checks[-1])
        baseline = _validate(network, optimizer, untrained, validation, group, parts)
    if not checks or checks[_best_check(checks)].validation > DIVERGED * max(baseline, 1):
        return None, checks
    optimizer.load(best)
    return network.weights(), checks


def accumulate(
    network: Network, optimizer: Optimizer, batch: Batch, group: ProcessGroup, parts: MicroBatches
) -> None:
    """Leave the whole group's summed gradient, events and loss in the optimizer."""

    def learn(part: Batch, noise: torch.Generator) -> tuple[tuple[Tensor, ...], Tensor, int]:
        with _precision(group.device):
            loss = part.examples().loss(network, part.windows, noise)
        gradients = torch.autograd.grad(loss, optimizer.parameters, allow_unused=True)
        return gradients, loss.detach(), part.examples().count_events(part.windows)

    for learnt in parts.map(learn, batch):
        optimizer.accumulate(*learnt)
    group.sum_(optimizer.totals)


def _align(optimizer: Optimizer, group: ProcessGroup) -> None:
    """Give all workers the first one's state. Processors that round differently would drift apart."""
    if group.size > 1:
        weights = optimizer.weights()
        for tensor in (weights, *optimizer.state):
            group.sum_(tensor.zero_() if group.rank else tensor)
        optimizer.load(weights)


def _precision(device: torch.device) -> torch.autocast:
    mixed = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=mixed)


def _validate(
    network: Network,
    optimizer: Optimizer,
    weights: Tensor,
    batches: list[Batch],
    group: ProcessGroup,
    parts: MicroBatches,
) -> float:
    latest = optimizer.weights()
    optimizer.load(weights)
    totals = torch.zeros(2, device=group.device)
    for batch in batches[group.rank :: group.size]:
        totals[0] += sum(
            parts.map(torch.no_grad()(lambda part, _: part.examples().loss(network, part.windows)), batch)
        )
        totals[1] += batch.examples().count_events(batch.windows)
    group.sum_(totals)
    optimizer.load(latest)
    return float(totals[0] / totals[1])


def _best_check(checks: list[ValidationPoint]) -> int:
    """The latest of those about as good as any, since it was trained at the gentlest rate."""
    good_enough = (1 + TOLERANCE) * min((check.validation for check in checks), default=0)
    return max((at for at, check in enumerate(checks) if check.validation <= good_enough), default=0)


def _checkpoint(optimizer: Optimizer, best: Tensor, checks: list[ValidationPoint]) -> bytes:
    course = torch.tensor([list(vars(check).values()) for check in checks], dtype=torch.float64)
    state = {"weights": optimizer.weights(), "best": best, "checks": course}
    state |= {str(index): tensor for index, tensor in enumerate(optimizer.state)}
    return safetensors.torch.save({name: tensor.cpu().clone() for name, tensor in state.items()})


def _resume(group: ProcessGroup, optimizer: Optimizer) -> tuple[Tensor, list[ValidationPoint]]:
    saved = group.load_checkpoint()
    if saved is None:
        return optimizer.weights(), []
    state = safetensors.torch.load(saved)
    optimizer.load(state["weights"])
    for index, tensor in enumerate(optimizer.state):
        tensor.copy_(state[str(index)])
    checks = [
        ValidationPoint(int(step), int(events), *losses) for step, events, *losses in state["checks"].tolist()
    ]
    return state["best"].to(group.device), checks
