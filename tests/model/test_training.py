from dataclasses import replace
from functools import cache, partial
from itertools import count, islice
from threading import current_thread, main_thread

import numpy as np
import pytest
import torch

import cohortsmith
from cohortsmith.model.sequence.network import Network, threads
from cohortsmith.model.sequence.sampler import sample
from cohortsmith.model.sequence.tokens import TOKEN
from cohortsmith.study.settings import ModelSettings
from cohortsmith.training import loop
from cohortsmith.training.batches import AHEAD, Batch, Batcher, prefetched
from cohortsmith.training.matching import _logit, matched
from cohortsmith.training.optimizer import Optimizer
from cohortsmith.training.process_group import SingleProcess
from cohortsmith.training.schedule import Schedule, sizes_for

CPU = torch.device("cpu")


def fit(trained, **changes):
    config, corpus = trained[0].lstm.config, trained[1]
    schedule = replace(Schedule.of(ModelSettings(), corpus, config.sizes, 0), **changes)
    return loop.fit(config, corpus, schedule, SingleProcess(device=CPU))


def test_a_pass_holds_every_training_event_once_and_no_validation_subject(trained):
    generator, corpus = trained
    training, validation = (corpus.read(0, validating=side) for side in (False, True))
    assert len(validation.starts) == 40 and len(training) + len(validation) == corpus.events
    windows, events = [], 0
    for batch in Batcher(generator.lstm.config.encoder, corpus, 100).training(seed=0):
        windows += batch.windows.tolist()
        if (events := events + batch.examples().count_events(batch.windows)) >= len(training):
            break
    assert events == len(training) and sorted(windows) == list(range(len(batch.examples().sizes)))


def test_training_stops_early_and_keeps_the_best_weights(trained, monkeypatch):
    losses, weights = iter([3, 2, 4, 5, 6, 7]), []

    def validate(network, optimizer, *_):
        weights.append(optimizer.average.clone())
        return next(losses)

    monkeypatch.setattr(loop, "_validate", validate)
    kept, checks = fit(trained, steps=80)
    assert [check.validation for check in checks] == [3, 2, 4, 5, 6]
    np.testing.assert_array_equal(np.concatenate([array.ravel() for array in kept.values()]), weights[1])


def test_a_diverging_fit_keeps_its_last_sound_weights(trained, monkeypatch):
    losses = iter([3, 2, np.nan, 4])
    monkeypatch.setattr(loop, "_validate", lambda *_: next(losses))
    kept, checks = fit(trained, steps=80)
    assert [check.validation for check in checks] == [3, 2]
    assert all(np.isfinite(array).all() for array in kept.values())


@pytest.mark.parametrize("rate", [5, 10**9], ids=["exploded", "nan"])
def test_a_diverged_network_is_never_saved(study, tmp_path, rate):
    text = study.read_text().replace("max_steps: 200", f"max_steps: 10\n  learning_rate: {rate}")
    (diverging := study.with_name("diverging.yaml")).write_text(text)
    with pytest.raises(cohortsmith.CohortsmithError, match=r"model\.learning_rate: training diverged"):
        cohortsmith.train(diverging, tmp_path)
    assert not list(tmp_path.glob("confidential/model/*"))


def test_any_number_of_cores_trains_the_same_network(trained):
    fitted = []
    for cores in (1, 2):
        with threads(cores):
            fitted.append(fit(trained, steps=12, batch_events=2000)[0])
    np.testing.assert_equal(*fitted)


@pytest.mark.slow
def test_moment_matching_brings_back_codes_that_the_network_draws_too_seldom(trained):
    generator, corpus = trained
    config, weights = generator.lstm.config, dict(generator.lstm.weights)
    weights["tokens.bias"] = weights["tokens.bias"] - 1.5 * (np.arange(len(config.encoder.tokens)) < 10)

    def share(histories):
        token = config.encoder.tokens.encode(histories).classes[TOKEN]
        return len(np.unique(histories.subject[token < 10])) / len(histories.starts)

    before, after = (
        share(sample(Network.restored(config, own), corpus.plans, np.random.default_rng(0)))
        for own in (weights, matched(generator, weights, corpus, 0))
    )
    real = share(corpus.read(0))
    assert abs(after - real) < abs(before - real) / 2


def test_the_network_grows_with_the_data_and_further_on_gpus():
    sizes = 10**5, 10**6, 10**7, 92 * 10**6
    widths = [
        [sizes_for(ModelSettings(), size, on_gpus=gpus).hidden for size in sizes] for gpus in (False, True)
    ]
    assert widths == [[64, 96, 128, 192], [64, 128, 384, 648]]


def test_preconditioning_fits_inputs_that_move_together_in_fewer_steps():
    torch.manual_seed(0)
    inputs = torch.randn(500, 1) + 0.05 * torch.randn(500, 20)
    targets, losses = inputs @ torch.randn(20, 5), {}
    for preconditioned in (False, True):
        layer = torch.nn.Linear(20, 5, bias=False)
        optimizer = Optimizer(layer, 0, {}, preconditioned=preconditioned)
        for step in range(150):
            loss = (layer(inputs) - targets).square().sum()
            optimizer.accumulate(torch.autograd.grad(loss, optimizer.parameters), loss.detach(), len(inputs))
            optimizer.step(step, 0.1 * (1 - step / 150), 1)
        losses[preconditioned] = loss.item()
    assert losses[True] < losses[False] / 10


def test_examples_are_made_once_ahead_of_time_and_off_the_main_thread():
    made = []

    def make(chunk):
        made.append((chunk, current_thread()))
        return chunk

    chunks = (cache(partial(make, chunk)) for chunk in count())
    batches = (Batch(examples, None) for examples in chunks for _ in range(16))
    assert [batch.examples() for batch in islice(prefetched(batches), 160)] == [at // 16 for at in range(160)]
    assert len({chunk for chunk, _ in made}) == len(made) <= 10 + AHEAD // 16
    assert main_thread() not in {thread for _, thread in made}


def test_moment_matching_hardly_moves_what_nearly_everyone_has():
    everyone, nearly = _logit(np.array([10_000, 9_950]), 10_000)
    assert everyone - nearly < 0.1
