from refute_samples import model, normal

import onnxproof
from onnxproof.align.attempts import Attempts

HEADS = 120  # More than one window holds.


def heads(layer):
    outputs = ", ".join(f"float[N, 4] y{n}" for n in range(HEADS))
    weights = {f"{name}{n}": normal(n, *shape) for n in range(HEADS) for name, shape in (("w", (4, 4)), ("b", (4,)))}
    return model(
        f"(float[N, 4] x) => ({outputs})", " ".join(layer.replace("#", str(n)) for n in range(HEADS)), **weights
    )


def test_each_of_many_layers_on_one_input_finds_its_partner_without_a_search(monkeypatch):
    searches, equal = [], Attempts.equal
    monkeypatch.setattr(Attempts, "equal", lambda *arguments: searches.append(1) or equal(*arguments))
    result = onnxproof.compare(heads("m# = MatMul (x, w#) y# = Add (m#, b#)"), heads("y# = Gemm (x, w#, b#)"))
    assert result.proven
    assert len(searches) < HEADS / 2
