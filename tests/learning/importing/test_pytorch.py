import numpy as np
import onnx
import pytest

from shunlu.errors import InvalidInput
from shunlu.learning.importing import read_model
from tests.learning.importing.users_models import assert_close, riders, served

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = ["rating", "spend", "trips"]
TABLE = riders(200)[0][NAMES].astype("float32")
WHOLE = TABLE.fillna({"spend": 30})
ROWS = torch.tensor(WHOLE.to_numpy())


class Network(nn.Module):
    """It standardises two numbers, and embeds a third as a category."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(12, 3)
        self.layers = nn.Sequential(nn.Linear(5, 64), nn.ReLU(), nn.Dropout(), nn.Linear(64, 1))
        self.register_buffer("means", torch.tensor([3.5, 30]))
        self.register_buffer("deviations", torch.tensor([0.8, 40]))

    def forward(self, numbers, codes=None):
        codes = numbers[:, 2].long() if codes is None else codes
        embedded = self.embedding(codes).view(numbers.shape[0], -1)
        scaled = (numbers[:, :2] - self.means) / self.deviations
        return self.layers(torch.cat([scaled, embedded], 1)).sigmoid().squeeze()


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def exported(folder, network, *example, dynamo=False, **options):
    torch.onnx.export(network, example, folder / "m.onnx", dynamo=dynamo, verbose=False, **options)
    return folder / "m.onnx"


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return Network().eval()


@pytest.fixture(scope="module")
def default_export(tmp_path_factory, network):
    return exported(tmp_path_factory.mktemp("torch"), network, ROWS[:1], dynamo=True)


def test_the_default_export_is_served_without_its_file_of_weights(default_export, network):
    assert (default_export.parent / "m.onnx.data").stat().st_size > 1000
    model = read_model(default_export, NAMES)
    assert model.link == "logit"
    assert "Scan" not in {node.op_type for node in model.graph.graph.node}
    # The blanks of spend are read as its mean, which the network's own scaling tells.
    assert "spend as 30" in model.notes[0]
    assert_close(served(model, TABLE), network(ROWS).detach())


def test_a_huge_fixed_batch_is_refused(tmp_path, network):
    model = onnx.load(file := exported(tmp_path, network, ROWS[:1]))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 10**12
    onnx.save(model, file)
    with pytest.raises(InvalidInput, match="smaller example"):
        read_model(file, NAMES)


def test_a_code_beyond_the_embedding_or_a_huge_value_does_not_fail_its_batch(default_export):
    odd = TABLE[:3].assign(trips=[12, -1, np.nan], rating=[3e38, -3e38, np.nan])
    assert np.isfinite(served(read_model(default_export, NAMES), odd)).all()


@pytest.mark.parametrize(
    ("location", "content", "message"),
    [
        ("m.onnx.data", None, "m.onnx.data, which cannot be read"),
        ("m.onnx.data", b"short", "m.onnx.data is shorter than its weights"),
        ("../m.onnx.data", None, "only from a file beside it"),
        ("link", None, "only from a file beside it"),
    ],
)
def test_weights_are_read_only_from_beside_the_file(
    default_export, tmp_path, location, content, message
):
    graph, folder = onnx.load(default_export, load_external_data=False), tmp_path / "copy"
    for entry in (entry for tensor in graph.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    folder.mkdir()
    (folder / "m.onnx").write_bytes(graph.SerializeToString())
    (tmp_path / "m.onnx.data").write_bytes((default_export.parent / "m.onnx.data").read_bytes())
    (folder / "link").symlink_to(tmp_path / "m.onnx.data")
    if content:
        (folder / location).write_bytes(content)
    with pytest.raises(InvalidInput, match=message):
        read_model(folder / "m.onnx", NAMES)


@pytest.mark.parametrize(
    ("example", "opset"), [((ROWS[:7],), 11), ((ROWS[:2, :2], ROWS[:2, 2].long()), 17)]
)
def test_the_old_exporter(tmp_path, network, example, opset):
    model = read_model(exported(tmp_path, network, *example, opset_version=opset), NAMES)
    assert_close(served(model, WHOLE), network(ROWS).detach())


@pytest.mark.parametrize("last", [nn.Identity(), nn.Softmax(1), nn.LogSoftmax(1)])
def test_two_outputs_give_the_probability_of_the_second_class(tmp_path, last):
    layers = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 2))
    layers(ROWS)
    file = exported(tmp_path, nn.Sequential(layers, last).eval(), ROWS[:3])
    assert_close(served(read_model(file, NAMES), WHOLE), layers(ROWS).softmax(1)[:, 1].detach())


def test_a_network_that_handles_blanks_is_given_them(tmp_path):
    layer = nn.Linear(6, 1).requires_grad_(False)
    masking = Function(lambda x: layer(torch.cat([x.nan_to_num(), x.isnan().float()], 1)))
    model = read_model(exported(tmp_path, masking, ROWS[:1]), NAMES)
    assert not model.notes
    assert_close(served(model, TABLE), masking(torch.tensor(TABLE.to_numpy())))


def test_a_batch_size_that_cannot_be_freed_is_scored_row_by_row(tmp_path):
    fixed = Function(lambda x: torch.cat([x, torch.ones(4, 1)], 1).sum(1))
    model = read_model(exported(tmp_path, fixed, ROWS[:4]), NAMES)
    assert "scored one by one" in model.notes[-1]
    assert_close(served(model, WHOLE), WHOLE.sum(axis=1) + 1)


@pytest.mark.parametrize(
    ("function", "example", "message"),
    [
        (lambda x: (x - x.mean(0)).sum(1), ROWS[:4], "depends on the other rows"),
        (lambda x: x.softmax(1), ROWS[:4], "gives 3 scores"),
        (lambda x: x.argmax(1), ROWS[:4], "gives only a label"),
        (lambda x: (x.sum(1), x.mean(1)), ROWS[:4], "only one can be served"),
        (lambda x: x.sum(), ROWS[:4], "other than one score for each row"),
        (lambda x: x.sum(), ROWS[0], r"example of the shape \[rows, features\]"),
    ],
)
def test_networks_that_cannot_be_served_say_why(tmp_path, function, example, message):
    with pytest.raises(InvalidInput, match=message):
        read_model(exported(tmp_path, Function(function), example), NAMES)


def test_torch_save_is_never_loaded(tmp_path, network):
    torch.save(network.state_dict(), tmp_path / "model.pt")
    with pytest.raises(InvalidInput, match=r"never loaded.*torch.onnx.export"):
        read_model(tmp_path / "model.pt")
