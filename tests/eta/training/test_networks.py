from itertools import combinations

import numpy as np
import pytest

from shunlu.eta.model import EtaModel
from shunlu.eta.orders import Courier
from shunlu.eta.training.examples import EtaSource
from shunlu.eta.training.pipeline import train
from tests.eta.known_deliveries import START_S, ZONE, deliveries, delivery, order

torch = pytest.importorskip("torch")

from shunlu.eta.training.networks import FFM, FM, NetworkShape  # noqa: E402

SHAPE = NetworkShape(number_fields=[0, 0, 1], id_fields=[2, 1], ids=5, targets=2)
FIELDS = [*SHAPE.number_fields, *SHAPE.id_fields]
NUMBERS, IDS = torch.tensor([[0.5, -1, 2]]), torch.tensor([[1, 4]])


def randomised(network):
    torch.manual_seed(0)
    for weights in network.requires_grad_(False).parameters():
        weights.normal_()
    return network


def of_each_feature(weights):
    return [*(NUMBERS[0, :, None] * weights.of_numbers), *weights.of_ids[IDS[0]]]


def test_fm_is_the_sum_over_pairs_of_features():
    network = randomised(FM(SHAPE))
    pairs = sum(2 * a * b for a, b in combinations(of_each_feature(network.vectors), 2))
    expected = sum(of_each_feature(network.first_order)) + network.top(pairs)
    assert network(NUMBERS, IDS)[0].tolist() == pytest.approx(expected.tolist(), rel=1e-4)


def test_ffm_uses_each_features_embedding_for_the_other_field():
    network = randomised(FFM(SHAPE))
    vectors = [each.reshape(3, -1) for each in of_each_feature(network.vectors)]
    features = list(zip(FIELDS, vectors, strict=True))
    pairs = [
        sum(u[b] * v[a] for f, u in features for g, v in features if (f, g) == (a, b))
        for a, b in combinations(range(3), 2)
    ]
    expected = sum(of_each_feature(network.first_order)) + network.top(torch.cat(pairs))
    assert network(NUMBERS, IDS)[0].tolist() == pytest.approx(expected.tolist(), rel=1e-4)


def test_ffm_is_served():
    model = EtaModel(train(EtaSource(deliveries(120), ZONE), ["ffm"]).version)
    quick, slow = model.predict([order("0", distance_m=2000), order("4", distance_m=2000)])
    assert (quick.stages_s[2], slow.stages_s[2]) == pytest.approx((120, 600), abs=120)


@pytest.fixture(scope="module")
def accept_s():
    """Orders are taken in 60 s if a courier knows the cell, and else in 600. Only attention sees
    who does. Its graph holds those of DeepFM and FM.
    """
    random, past = np.random.default_rng(0), []
    for n in range(300):
        is_known = random.random() < 0.5
        couriers = [Courier(500, 0, 50 * is_known), *[Courier(900, 1)] * random.integers(3)]
        placed = order("0", START_S + 7200 * n, id=f"o{n}", couriers=tuple(couriers))
        past.append(delivery(placed, 60 if is_known else 600, 240, 120, 400, 90))
    model = EtaModel(train(EtaSource(past, ZONE), ["attention"]).version)
    return lambda *sets: [
        each.stages_s[0] for each in model.predict([order(couriers=s) for s in sets])
    ]


def test_attention_finds_the_courier_who_matters(accept_s):
    known, strange = accept_s(
        [Courier(500, 0, 50), Courier(900, 1)], [Courier(500), Courier(900, 1)]
    )
    assert strange - known > 540 / 2


def test_attention_takes_couriers_in_any_order_and_number(accept_s):
    many = [Courier(100 + 10 * n, n % 3, n % 7) for n in range(200)]
    sets = [[], many[:1], many[:5], many]
    alone = [accept_s(each)[0] for each in sets]
    assert accept_s(*(each[::-1] for each in sets)) == pytest.approx(alone, abs=0.01)
    assert len(set(alone)) > 2
