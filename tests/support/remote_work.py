"""Functions that the cluster tests send to Ray, whose processes must be able to import them."""

import os
import signal
import time

from cohortsmith.errors import StudyError


def look_up_slowly(table, item):
    time.sleep(0.02 * (item % 3))
    return int(table[item])


def whereabouts(_, item):
    import ray

    time.sleep(0.1)
    return ray.get_runtime_context().get_node_id()


def die_once(folder, item):
    if item == 2 and not (folder / "died").exists():
        (folder / "died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return item


def complain(_, item):
    raise StudyError("analyses.main", "no events.")


class CountsPickling:
    times = 0

    def __reduce__(self):
        CountsPickling.times += 1
        return (list, ([7] * 50,))


def summed_gradients(config, corpus, group, steps=8):
    """The group's gradient, events and loss on each of the first batches, and this worker's own windows."""
    import itertools

    import torch

    from cohortsmith.model.sequence.network import Network
    from cohortsmith.training.batches import Batcher
    from cohortsmith.training.loop import accumulate
    from cohortsmith.training.micro_batches import micro_batches
    from cohortsmith.training.optimizer import Optimizer

    torch.manual_seed(0)
    steady = config.sizes.model_copy(update={"dropout": 0})
    network = Network(config.model_copy(update={"sizes": steady})).to(group.device)
    optimizer = Optimizer(network, 0, {})
    # Heads start at zero, which would leave everything below them with no gradient.
    optimizer.load(optimizer.weights() + 0.01 * torch.randn_like(optimizer.weights()))
    totals, own = [], []
    # A small batch holds one window, so the second worker has no rows. A large one is shared.
    streams = [
        Batcher(config.encoder, corpus, size).training(0, group.rank, group.size) for size in (1, 2400)
    ]
    for batch in itertools.chain(*(itertools.islice(stream, steps) for stream in streams)):
        with micro_batches(2400 // group.size, steady.hidden, group.device) as parts:
            accumulate(network, optimizer, batch, group, parts)
        totals.append(optimizer.totals.numpy().copy())
        own.append(len(batch.windows))
        optimizer.totals.zero_()
    return totals, own


def fit_and_die_once(config, corpus, schedule, folder, group):
    """Rank 1 is killed after the second check. Rank 0 logs each check that it reaches."""
    from cohortsmith.training.loop import fit

    def on_check(check):
        if group.rank == 0:
            with (folder / "steps").open("a") as log:
                print(check.step, file=log)
        elif check.step == 2 * schedule.steps_between_checks:
            die_once(folder, 2)

    return fit(config, corpus, schedule, group, on_check)
