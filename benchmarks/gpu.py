"""Events trained a second at the published model size, beside a plain padded loop with dense heads.

    python benchmarks/gpu.py            on one GPU
    python benchmarks/gpu.py --tiny     a check that it runs, on any machine

The goal on one H100 is 1.5 million events a second, and twice the plain loop. Both loops use mixed precision
on a GPU. Ours is timed whole, with reading, featurizing, validation and checkpoints; the plain loop is given
its batches ready on the device.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import cohortsmith
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.sequence.config import NetworkConfig
from cohortsmith.parallel import Threads
from cohortsmith.storage.run_folder import RunFolder
from cohortsmith.training.fitting import untrained_generator
from cohortsmith.training.loop import fit
from cohortsmith.training.process_group import SingleProcess, best_device
from cohortsmith.training.schedule import Schedule

FULL = {"rows": 10_000_000, "hidden": 648, "batch_events": 32_768, "steps": 360, "histories": 256}
TINY = {"rows": 60_000, "hidden": 32, "batch_events": 512, "steps": 30, "histories": 8}
LONGEST = 1000  # The published model reads no further.
PADDING = -100


class Plain(nn.Module):
    """An embedding and a head for every column, each run at every position."""

    def __init__(self, sizes: list[int], hidden: int) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Embedding(size, 12) for size in sizes)
        self.lstm = nn.LSTM(12 * len(sizes), hidden, batch_first=True)
        self.heads = nn.ModuleList(nn.Linear(hidden, size) for size in sizes)

    def forward(self, batch: Tensor) -> Tensor:
        """The loss on [columns, histories, positions]."""
        inputs = [
            embed(column[:, :-1].clamp(min=0)) for embed, column in zip(self.embeddings, batch, strict=True)
        ]
        state = self.lstm(torch.cat(inputs, dim=2))[0].flatten(0, 1)
        return sum(
            nn.functional.cross_entropy(head(state), column[:, 1:].flatten(), ignore_index=PADDING)
            for head, column in zip(self.heads, batch, strict=True)
        )


def padded_batches(corpus: Corpus, count: int) -> Iterator[Tensor]:
    for histories in corpus:
        gap = np.diff(histories.time, prepend=0).clip(min=0) / 86_400
        columns = [histories.label, gap.clip(max=99), *histories.classes.values()]
        rows = torch.from_numpy(np.stack(columns, axis=1).astype(np.int64).clip(min=0))
        each = [history[:LONGEST] for history in rows.split(histories.lengths.tolist())]
        for first in range(0, len(each) - count + 1, count):
            yield nn.utils.rnn.pad_sequence(each[first : first + count], True, PADDING).permute(2, 0, 1)


def plain_rate(corpus: Corpus, hidden: int, histories: int, steps: int, device: torch.device) -> float:
    batches = [batch.to(device) for batch in itertools.islice(padded_batches(corpus, histories), steps)]
    sizes = torch.stack([batch.amax(dim=(1, 2)) for batch in batches]).amax(dim=0) + 1
    network = Plain(sizes.tolist(), hidden).to(device)
    optimizer, warm_up = torch.optim.Adam(network.parameters(), fused=True), len(batches) // 4
    for step, batch in enumerate(batches):
        if step == warm_up:
            started = now(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = network(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    seconds = now(device) - started
    return sum(int((batch[0] != PADDING).sum()) for batch in batches[warm_up:]) / seconds


def our_rate(config: NetworkConfig, corpus: Corpus, schedule: Schedule, device: torch.device) -> float:
    """From the first validation to the last, which leaves out warming up."""
    times: list[float] = []
    _, checks = fit(
        config, corpus, schedule, SingleProcess(device=device), lambda _: times.append(now(device))
    )
    return (checks[-1].events - checks[0].events) / (times[-1] - times[0])


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--profile", action="store_true", help="also list our costliest operations")
    arguments, device = parser.parse_args(), best_device()
    if device.type != "cuda" and not arguments.tiny:
        parser.error("torch sees no GPU. Add --tiny to check that the benchmark runs.")
    size = TINY if arguments.tiny else FULL
    with tempfile.TemporaryDirectory() as name:
        file, run = cohortsmith.simulate(Path(name, "claims"), rows=size["rows"]), Path(name, "run")
        model = {"hidden": size["hidden"], "batch_events": size["batch_events"], "max_steps": size["steps"]}
        file.write_text(f"{file.read_text()}model: {model | {'epochs': 100}}\n")
        study = cohortsmith.load_study(file)
        cohortsmith.prepare(study, run)
        generator, corpus = untrained_generator(study, RunFolder.open(run).prepared, Threads())
        with torch.profiler.profile() if arguments.profile else nullcontext() as profile:
            ours = our_rate(
                generator.lstm.config,
                corpus,
                Schedule.of(study.model, corpus, generator.lstm.config.sizes, 0),
                device,
            )
        plain = plain_rate(corpus, size["hidden"], size["histories"], min(size["steps"], 60), device)
    if profile:
        order = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
        print(profile.key_averages().table(sort_by=order, row_limit=25))
    print(
        f"{torch.cuda.get_device_name() if device.type == 'cuda' else 'CPU'}, one layer of {size['hidden']}"
    )
    print(f"cohortsmith: {ours:,.0f} events/s, {ours / plain:.2f} times the plain loop's {plain:,.0f}")


if __name__ == "__main__":
    main()
