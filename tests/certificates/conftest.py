import pytest
from certificate_samples import Proven, conv_then_norm, folded_conv, merged_branches, two_branches


@pytest.fixture
def folded(tmp_path):
    """Its proof rests on rounded constants and on facts about sizes."""
    return Proven.of(tmp_path, conv_then_norm(), folded_conv())


@pytest.fixture
def merged(tmp_path):
    """Its proof has lemmas that cite each other, matched nodes, and two outputs."""
    return Proven.of(tmp_path, two_branches(), merged_branches())
