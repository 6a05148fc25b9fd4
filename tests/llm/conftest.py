import pytest
from chat_server import KEY, ChatServer

from onnxproof.llm import client


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for variable in "LLM_PROVIDER", "OPENAI_API_KEY", "DASHSCOPE_API_KEY":
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("LLM_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(client, "PAUSES", (0, 0, 0))


@pytest.fixture
def server():
    pytest.importorskip("openai", reason="the extra `llm` is not installed")
    started = ChatServer()
    yield started
    started.stop()
