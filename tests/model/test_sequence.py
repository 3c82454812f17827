from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import chisquare
from support.faults import generated, write_study
from support.hospital import candidate

from cohortsmith.model.generator import Generator
from cohortsmith.model.sequence import heads, sampler
from cohortsmith.model.sequence.encoder import Encoder
from cohortsmith.model.sequence.examples import Examples
from cohortsmith.model.sequence.network import Network
from cohortsmith.model.sequence.sums import Changes, dense_sums, running_sums
from cohortsmith.storage.files import locate


@pytest.fixture(scope="module")
def network(trained):
    return Network.restored(trained[0].lstm.config, trained[0].lstm.weights)


def examples_of(network, histories, plans, seed=0):
    encoder = network.config.encoder
    return Examples(encoder, histories, encoder.contexts.outliner.outline(plans, np.random.default_rng(seed)))


def test_histories_keep_their_pattern_their_own_codes_and_their_ending(study):
    events = candidate(study.parent / "run")["e"]
    histories, refills = events.groupby("id"), events[events.kind == "refill"].groupby("id")
    closing = events.kind.isin(["died", "moved"])
    assert closing.equals(~events.id.duplicated(keep="last")) and histories.ngroups == pytest.approx(
        400, abs=12
    )
    assert events.drug.notna().equals(events.kind == "refill")
    assert (histories.kind.shift(-1)[events.kind == "refill"] == "test").mean() > 0.95
    assert (refills.drug.nunique() == 1).mean() > 0.9
    assert refills.day.diff().median() == 30


@pytest.mark.parametrize("seed", range(3))
def test_the_sampler_draws_with_the_probabilities_of_training(trained, monkeypatch, seed):
    """Short windows make histories cross them, and three slots make subjects follow each other."""
    generator, corpus = trained
    config = generator.lstm.config
    encoder = Encoder(**dict(config.encoder) | {"window": 5})
    network = Network.restored(config.model_copy(update={"encoder": encoder}), generator.lstm.weights)
    monkeypatch.setattr(sampler, "MOST_SLOTS", 3)
    monkeypatch.setattr(sampler, "RETRIES", 0)
    seen, predict = defaultdict(list), network.predict

    def record(name, probabilities):
        seen[name].append(probabilities.detach() @ torch.arange(1.0, probabilities.shape[1] + 1).sqrt())

    def predict_and_record(*arguments):
        state, token = predict(*arguments)
        record("token", token.logits.sigmoid())
        return state, token

    network.predict = predict_and_record
    network.time.register_forward_hook(lambda *call: record("time", call[-1].exp()))
    for head in network.heads:
        head.register_forward_hook(lambda head, _, probabilities: record(head, probabilities))

    plans = corpus.plans[np.flatnonzero((corpus.plans.length > 8) & (corpus.plans.length < 14))[seed:15:3]]
    histories = sampler.sample(network, plans, np.random.default_rng(seed))
    sampled = {name: torch.cat(seen.pop(name)).sort().values for name in list(seen)}
    examples = examples_of(network, histories, plans, seed)
    examples.losses(network, np.arange(len(examples.sizes)))
    assert len(sampled) == 3 and len(examples.sizes) > 2 * plans.count
    for name, own in sampled.items():
        torch.testing.assert_close(torch.cat(seen[name]).sort().values, own, atol=2e-3, rtol=0)


@pytest.mark.parametrize("opening", [False, True])
def test_a_token_is_drawn_as_often_as_its_loss_says(opening):
    logits, rows = torch.tensor([-1.0, -100, 0.5, -2]), 20_000
    head = heads.NextToken(logits.expand(rows, -1), torch.full((rows,), opening))
    counts = head.draw(np.random.default_rng(0)).bincount(minlength=5).numpy()
    shares = (-heads.NextToken(logits.expand(5, -1), torch.full((5,), opening)).loss(torch.arange(5))).exp()
    possible = [0, 2, 3] if opening else [0, 2, 3, 4]
    assert counts[possible].sum() == rows and float(shares[possible].sum()) == pytest.approx(1)
    assert (
        chisquare(counts[possible], rows * shares[possible].double().numpy(), sum_check=False).pvalue > 0.001
    )


def test_the_token_loss_has_its_true_gradient():
    logits = torch.randn(6, 4, dtype=torch.float32, generator=torch.manual_seed(0), requires_grad=True)
    token, opening = torch.tensor([0, 1, 3, 4, 2, 4]), torch.tensor([1, 0, 1, 0, 0, 0]).bool()
    passed = torch.nn.functional.logsigmoid(-logits)
    plain = (
        -(passed * (torch.arange(4) < token[:, None])).sum()
        + (1 - passed.sum(dim=1).exp()).log()[opening].sum()
    )
    plain = plain - torch.nn.functional.logsigmoid(logits)[torch.arange(4) == token[:, None]].sum()
    own = heads.NextToken(logits, opening).loss(token).sum()
    torch.testing.assert_close(own, plain)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (own, plain)))


def test_the_sums_for_a_gpu_and_their_gradients_are_the_compiled_ones(trained, network):
    histories = trained[1].sample(600)
    inputs = examples_of(network, histories, trained[1].plans_of(histories)).inputs
    changes, results = Changes.of(inputs.changes, inputs.fresh, inputs.floor), []
    for sums in (running_sums, dense_sums):
        given = network.direct_weights().detach().requires_grad_(), network.contexts
        logits, bags = sums(network.layout, changes, *given)
        results.append([logits, bags, *torch.autograd.grad(logits.sigmoid().sum() + bags.sin().sum(), given)])
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-3)


def test_mixed_precision_leaves_the_lstm_in_float32(trained, network):
    histories, seen = trained[1].sample(600), []
    examples = examples_of(network, histories, trained[1].plans_of(histories))

    def record(_, inputs):
        seen.append((inputs[0].data.dtype, torch.is_autocast_enabled("cpu")))

    with network.lstm.register_forward_pre_hook(record), torch.autocast("cpu", torch.bfloat16):
        examples.losses(network, np.arange(len(examples.sizes)))
    assert set(seen) == {(torch.float32, False)}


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
    panels = made[made.test != "left"].groupby(["id", "day"]).test.agg(lambda own: "".join(sorted(own)))
    assert panels.isin(["abcdefg", "abdefg"]).mean() > 0.93


@pytest.mark.slow
def test_thousands_of_labels_and_codes_keep_their_tables_and_their_frequencies(tmp_path):
    rng, size = np.random.default_rng(0), 60_000
    kinds, codes = rng.integers(700, size=size // 2), rng.integers(1500, size=(2, size))
    rows = {"id": rng.integers(3000, size=size), "day": rng.integers(900, size=size)}
    tables = {
        "s.csv": {"id": range(3000)},
        "a.csv": {name: own[: size // 2] for name, own in rows.items()} | {"kind": [f"k{n}" for n in kinds]},
        "b.csv": rows
        | {"first": [f"A{n:04}" for n in codes[0]], "second": [f"B{n:04}" for n in codes[1] // 2]},
    }
    events = {
        "a": {"source": "a.csv", "time": "day", "labels": "kind"},
        "b": {"source": "b.csv", "time": "day", "columns": {"first": "category", "second": "category"}},
    }
    study = {"holdout": 0, "subjects": {"source": "s.csv", "id": "id"}, "events": events}
    folder = generated(write_study(tmp_path, study, tables))
    a, b = (pd.read_csv(folder / name) for name in ("a.csv", "b.csv"))
    assert len(Generator.load(locate(folder.parent / "model")).lstm.config.encoder.tokens) <= 1024
    assert (a.kind.nunique(), b["first"].nunique(), b.second.nunique()) == pytest.approx(
        (700, 1500, 750), rel=0.02
    )
    assert len(b) / len(a) == pytest.approx(2, rel=0.2)
