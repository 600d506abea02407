import numpy as np
import pytest
from onnx import TensorProto
from scipy.special import erf, softmax
from sklearn.kernel_ridge import KernelRidge as Peer
from sklearn.metrics.pairwise import rbf_kernel

from shunlu.errors import InvalidInput
from shunlu.learning.graph import GraphBuilder, rows_of
from shunlu.models.runtime import Session
from shunlu.safety.chat.tokens import INPUT, TokenEmbedder
from shunlu.safety.training.chat import head
from shunlu.safety.training.chat.pretrained import read_pretrained
from shunlu.safety.training.chat.transformer import Transformer, embedder_arrays
from tests.safety.chat.tiny import HEADS, LAYERS, WIDTH, tiny_weights, write_encoder


def plain_bert(weights, ids, first_position):
    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return standard * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    x = weights["embeddings.word_embeddings.weight"][ids]
    x = x + weights["embeddings.position_embeddings.weight"][first_position:][: len(ids)]
    x = norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for at in (f"encoder.layer.{layer}" for layer in range(LAYERS)):
        parts = (dense(x, f"{at}.attention.self.{name}") for name in ("query", "key", "value"))
        heads = zip(*(np.hsplit(part, HEADS) for part in parts), strict=True)
        mixed = np.hstack([softmax(q @ k.T / (WIDTH / HEADS) ** 0.5, 1) @ v for q, k, v in heads])
        x = norm(x + dense(mixed, f"{at}.attention.output.dense"), f"{at}.attention.output")
        inner = dense(x, f"{at}.intermediate.dense")
        inner = inner * (1 + erf(inner / 2**0.5)) / 2
        x = norm(x + dense(inner, f"{at}.output.dense"), f"{at}.output")
    return x


@pytest.mark.parametrize(
    ("model_type", "prefix", "first_position"), [("bert", "", 0), ("xlm-roberta", "roberta.", 2)]
)
def test_the_int8_graph_follows_a_plain_bert(tmp_path, model_type, prefix, first_position):
    weights = tiny_weights()
    stored = {prefix + name: each for name, each in weights.items()}
    encoder = read_pretrained(write_encoder(tmp_path, stored, model_type=model_type))
    graph = GraphBuilder()
    last = Transformer(graph, encoder).hidden_states()[-1]
    ends = ([rows_of(name, TensorProto.FLOAT, WIDTH)] for name in (INPUT, last))
    session = Session("tiny", graph.model("tiny", *ends).SerializeToString())
    (sequence,) = TokenEmbedder("tiny", embedder_arrays(encoder), 9).sequences("PEACH what mango")
    (ours,) = session.run([last], {INPUT: sequence})
    # The values have a standard deviation of 1, and a wrong position would move them by 0.1.
    assert np.abs(ours - plain_bert(weights, [3, 0, 1], first_position)).mean() < 0.03


def test_tokens_past_the_encoders_limit_are_kept(tmp_path):
    arrays = embedder_arrays(read_pretrained(write_encoder(tmp_path)))
    assert [len(x) for x in TokenEmbedder("tiny", arrays, 9).sequences("red " * 20)] == [9, 9, 2]


def test_the_head_equals_kernel_ridge_and_its_leave_one_out_scores_equal_refits():
    random = np.random.default_rng(0)
    embeddings = random.normal(size=(40, 8)).astype(np.float32)
    targets, rows = random.random((40, 1)).round(), np.ones(40, bool)
    ridge = head.KernelRidge(embeddings, embeddings)
    weights, left_out = ridge.solve(rows, targets)

    standard = (embeddings - embeddings.mean(0)) / embeddings.std(0)
    kernel = rbf_kernel(standard, gamma=0.6 / 8) + 0.1 * standard @ standard.T / 8
    peer = Peer(kernel="precomputed", alpha=0.03)
    expected = peer.fit(kernel, targets).predict(kernel)
    assert ridge.basis(embeddings) @ weights == pytest.approx(expected, abs=0.01)
    refitted = peer.fit(kernel[1:, 1:], targets[1:]).predict(kernel[:1, 1:])
    assert left_out[:1] == pytest.approx(refitted, abs=0.01)


def test_the_threshold_misses_as_many_as_it_flags_near_misses():
    scores = np.array([0.3, 0.6, 0.8, 0.9, 0.1, 0.2, 0.4, 0.7, 0, 0, 0, 0])
    has_cue, is_near = np.arange(12) // 4 == 0, np.arange(12) // 4 == 1
    # Between 0.4 and 0.6, one of four is missed and one of four is flagged.
    assert head.threshold(scores, has_cue, is_near) == pytest.approx(0.5)
    # With none marked, all eight count: two are flagged from 0.3, where one of four is missed.
    assert head.threshold(scores, has_cue, np.zeros(12, bool)) == pytest.approx(0.35)


def test_a_bad_encoder_is_named(tmp_path):
    with pytest.raises(InvalidInput, match="neither a folder nor a name"):
        read_pretrained(tmp_path / "absent")
    with pytest.raises(InvalidInput, match=r"is no BERT.*gpt2"):
        read_pretrained(write_encoder(tmp_path, model_type="gpt2"))
    with pytest.raises(InvalidInput, match="num_attention_heads"):
        read_pretrained(write_encoder(tmp_path, num_attention_heads=0))
    encoder = read_pretrained(write_encoder(tmp_path, num_hidden_layers=3))
    with pytest.raises(InvalidInput, match=r"lacks the weights encoder\.layer\.2"):
        Transformer(GraphBuilder(), encoder).hidden_states()
    (tmp_path / "model.safetensors").write_bytes(b"half")
    with pytest.raises(InvalidInput, match=r"model\.safetensors .* cannot be read"):
        read_pretrained(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InvalidInput, match=r"has no model\.safetensors"):
        read_pretrained(tmp_path)
