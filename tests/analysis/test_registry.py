import pytest

from onnxproof.analysis.built_in import all_modules, modules_for
from onnxproof.analysis.registry import Encoding, Registry, built_in, imported_encodings


def test_the_index_leads_to_every_encoding():
    assert set(built_in()) == set(imported_encodings(all_modules()))


def test_the_index_tells_domains_apart():
    assert modules_for("", "Conv") == ["onnxproof_encodings.convolution"]
    assert modules_for("acme", "Unheard") == []


def test_an_encoding_that_is_not_imported_yet_cannot_be_replaced():
    with pytest.raises(ValueError, match="same opset"):
        Registry(with_built_in=True).add(Encoding("", "Relu", 14, 14, abs, False))
