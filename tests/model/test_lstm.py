from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import chisquare
from support.faults import generated, write_study
from support.hospital import candidate

import cohortsmith
from cohortsmith.model.generator import Generator
from cohortsmith.model.lstm import loop
from cohortsmith.model.lstm.batches import Batcher
from cohortsmith.model.lstm.examples import Examples, Window
from cohortsmith.model.lstm.heads import draw
from cohortsmith.model.lstm.network import Network, threads
from cohortsmith.model.lstm.optimizer import Optimizer
from cohortsmith.model.lstm.schedule import Schedule
from cohortsmith.model.lstm.situation import Situation
from cohortsmith.model.lstm.team import Solo
from cohortsmith.parallel import Threads
from cohortsmith.storage.files import locate
from cohortsmith.storage.run_folder import RunFolder
from cohortsmith.training.fitting import untrained_generator

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Each subject refills one drug of their own, and a test follows each refill on the same day."""
    rng, rows = np.random.default_rng(0), []
    for subject in range(400):
        drug, start = rng.integers(30), rng.integers(1, 300)
        for refill in range(rng.integers(2, 60 if subject < 8 else 8)):
            day = start + 30 * refill
            rows += [(subject, day, "refill", f"d{drug}"), (subject, day, "test", None)]
        rows.append((subject, day + rng.integers(1, 30), rng.choice(["died", "moved"]), None))
    tables = {
        "s.csv": {"id": range(420), "sex": rng.choice(["f", "m"], 420)},
        "e.csv": pd.DataFrame(rows, columns=["id", "day", "kind", "drug"]),
    }
    settings = {
        "holdout": 0,
        "subjects": {"source": "s.csv", "id": "id", "columns": {"sex": "category"}},
        "events": {
            "e": {"source": "e.csv", "time": "day", "labels": "kind", "columns": {"drug": "category"}}
        },
    }
    file = write_study(tmp_path_factory.mktemp("refills"), settings, tables, steps=250)
    cohortsmith.generate(file, file.parent / "run")
    return file


@pytest.fixture(scope="module")
def trained(study):
    run = RunFolder(locate(study.parent / "run"))
    _, corpus = untrained_generator(cohortsmith.load_study(study), run.prepared, Threads())
    return Generator.load(run.model), corpus


def test_histories_keep_their_pattern_their_own_codes_and_their_ending(study):
    events = candidate(study.parent / "run")["e"]
    histories, refills = events.groupby("id"), events[events.kind == "refill"].groupby("id")
    closing = events.kind.isin(["died", "moved"])
    assert closing.equals(~events.id.duplicated(keep="last")) and histories.ngroups == pytest.approx(
        400, abs=3
    )
    assert events.drug.notna().equals(events.kind == "refill")
    assert (histories.kind.shift(-1)[events.kind == "refill"] == "test").mean() > 0.95
    assert (refills.drug.nunique() == 1).mean() > 0.9
    assert refills.day.diff().median() == 30


def test_training_and_sampling_see_the_same_situations(trained):
    generator, corpus = trained
    history = corpus.read(0).only(np.array([3]))
    rules, plans, no_visits = generator.lstm.rules, corpus.plans_of(history), np.full(len(history), np.nan)
    whole = Situation.throughout(rules, plans, history, no_visits)
    stepped = replace(Situation.at_start(rules, plans), length=whole.length[:1])
    for position in range(len(history)):
        for field in fields(Situation)[1:]:
            np.testing.assert_equal(
                getattr(stepped, field.name)[0], getattr(whole, field.name)[position], field.name
            )
        stepped = stepped.after(history.label[position, None], history.time[position, None], no_visits[:1])


def test_windows_with_carried_state_lose_nothing(trained):
    generator, corpus = trained
    histories = corpus.read(0)
    longest = np.argsort(-histories.lengths)[:3]
    network = Network.restored(generator.blueprint, generator.lstm.weights)
    lengths = histories.lengths[longest]
    examples = Examples(generator.blueprint, histories, corpus.plans_of(histories), CPU)
    with torch.no_grad():
        whole, _ = examples.loss(network, Window(longest, 0, lengths), None)
        head, state = examples.loss(network, Window(longest, 0, np.full(3, 7)), None)
        tail, _ = examples.loss(network, Window(longest, 7, lengths - 7), state)
    assert float(head + tail) == pytest.approx(float(whole), rel=1e-4)


def test_a_pass_holds_every_training_event_once_and_no_validation_subject(trained):
    generator, corpus = trained
    training, validation = (corpus.read(0, validating=side) for side in (False, True))
    assert len(validation.starts) == 40 and len(training) + len(validation) == corpus.events
    seen, events = set(), 0
    for batch in Batcher(generator.blueprint, corpus, CPU, 100).training(seed=0):
        window = batch.window
        for history, size in zip(window.histories, window.sizes, strict=True):
            seen |= {(history, position) for position in range(window.start, window.start + size)}
        if (events := events + len(window)) >= len(training):
            break
    assert len(seen) == events == len(training)


def test_training_stops_early_and_keeps_the_best_weights(study, trained, monkeypatch):
    generator, corpus = trained
    losses, weights = iter([3, 2, 4, 5, 6, 7]), []

    def validate(network, optimizer, *_):
        weights.append(optimizer.average.clone())
        return next(losses)

    monkeypatch.setattr(loop, "_validate", validate)
    schedule = replace(Schedule.of(cohortsmith.load_study(study).model, corpus, 0), steps=120)
    kept, checks = loop.fit(generator.blueprint, corpus, schedule, Solo(device=CPU))
    assert [check.validation for check in checks] == [3, 2, 4, 5, 6]
    np.testing.assert_array_equal(np.concatenate([array.ravel() for array in kept.values()]), weights[1])


def test_a_diverging_fit_keeps_its_last_sound_weights(study, trained, monkeypatch):
    generator, corpus = trained
    losses = iter([3, 2, np.nan, 4])
    monkeypatch.setattr(loop, "_validate", lambda *_: next(losses))
    schedule = replace(Schedule.of(cohortsmith.load_study(study).model, corpus, 0), steps=120)
    kept, checks = loop.fit(generator.blueprint, corpus, schedule, Solo(device=CPU))
    assert [check.validation for check in checks] == [3, 2]
    assert all(np.isfinite(array).all() for array in kept.values())


@pytest.mark.parametrize("rate", [5, 10**9], ids=["exploded", "nan"])
def test_a_diverged_network_is_never_saved(study, tmp_path, rate):
    text = study.read_text().replace("max_steps: 250", f"max_steps: 10\n  learning_rate: {rate}")
    (diverging := study.with_name("diverging.yaml")).write_text(text)
    with pytest.raises(cohortsmith.CohortsmithError, match=r"model\.learning_rate: training diverged"):
        cohortsmith.train(diverging, tmp_path)
    assert not list(tmp_path.glob("confidential/model/*"))


@pytest.mark.parametrize("seed", range(5))
def test_chained_draws_follow_their_joint_probabilities(seed):
    """Three heads over the same rows and strata, each given the classes before it."""
    rng, rows = np.random.default_rng(seed), 20_000
    joint = torch.from_numpy(rng.dirichlet(np.full(3 * 2 * 4, 3.0)).reshape(3, 2, 4)).float()
    strata = torch.from_numpy(rng.integers(1 + seed, size=rows))
    first = draw(joint.sum(dim=(1, 2)).log().expand(rows, -1), strata, rng)
    second = draw(joint.sum(dim=2).log()[first], strata, rng)
    third = draw(joint.log()[first, second], strata, rng)
    counts = (first * 8 + second * 4 + third).bincount(minlength=joint.numel()).numpy()
    expected = joint.double().numpy().ravel()
    assert chisquare(counts, rows * expected / expected.sum()).pvalue > 0.001


def test_unrelated_columns_of_an_event_stay_unrelated(tmp_path):
    rng, size = np.random.default_rng(0), 4000
    flags = {
        name: (rng.random(size) < share) * 1 for name, share in zip("abcd", (0.3, 0.2, 0.1, 0.6), strict=True)
    }
    tables = {
        "s.csv": {"id": range(size)},
        "e.csv": {"id": range(size), "day": rng.integers(900, size=size), **flags},
    }
    settings = {
        "subjects": {"source": "s.csv", "id": "id"},
        "events": {"e": {"source": "e.csv", "time": "day", "columns": dict.fromkeys(flags, "category")}},
    }
    events = pd.read_csv(generated(write_study(tmp_path, settings, tables)) / "e.csv")[list(flags)]
    assert np.abs(events.corr() - np.eye(4)).max(axis=None) < 0.07


def test_any_number_of_cores_trains_the_same_network(study, trained):
    generator, corpus = trained
    schedule = replace(
        Schedule.of(cohortsmith.load_study(study).model, corpus, 0), steps=12, batch_events=800
    )
    fitted = []
    for cores in (1, 2):
        with threads(cores):
            fitted.append(loop.fit(generator.blueprint, corpus, schedule, Solo(device=CPU))[0])
    np.testing.assert_equal(*fitted)


def test_turning_the_axes_fits_inputs_that_move_together_in_fewer_steps():
    torch.manual_seed(0)
    inputs = torch.randn(500, 1) + 0.05 * torch.randn(500, 20)
    targets, losses = inputs @ torch.randn(20, 5), {}
    for turning in (False, True):
        layer = torch.nn.Linear(20, 5, bias=False)
        optimizer = Optimizer(layer, 0, turning=turning)
        for step in range(150):
            loss = (layer(inputs) - targets).square().sum()
            optimizer.accumulate(torch.autograd.grad(loss, optimizer.parameters), loss.detach(), len(inputs))
            optimizer.step(step, 0.1 * (1 - step / 150), 1)
        losses[turning] = loss.item()
    assert losses[True] < losses[False] / 10


def test_panels_of_tests_stay_whole_whatever_length_is_planned(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for subject in range(300):
        days = np.cumsum(rng.integers(20, 200, size=rng.integers(3, 12)))
        rows += [(subject, day, test) for day in days[:-1] for test in "abcdefg" if test != "c" or day % 2]
        rows.append((subject, days[-1], "left"))
    tables = {"s.csv": {"id": range(300)}, "e.csv": pd.DataFrame(rows, columns=["id", "day", "test"])}
    events = {"e": {"source": "e.csv", "time": "day", "labels": "test"}}
    settings = {"holdout": 0, "subjects": {"source": "s.csv", "id": "id"}, "events": events}
    made = pd.read_csv(generated(write_study(tmp_path, settings, tables, steps=200)) / "e.csv")
    panels = made[made.test != "left"].groupby(["id", "day"]).test.sum()
    assert panels.isin(["abcdefg", "abdefg"]).mean() > 0.93


def test_attributes_that_a_label_never_has_are_skipped(trained):
    generator, _ = trained
    ((labels, variables),) = generator.blueprint.chains
    assert np.array(generator.encodings.labels.names)[labels].tolist() == ["e:refill"] and len(variables) == 1
