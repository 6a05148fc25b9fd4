"""A language model proposes anchors and explains results. It is never trusted: only the kernel proves."""

from onnxproof.llm.providers import Provider, register_provider
from onnxproof.llm.settings import LlmSettings

__all__ = ["LlmSettings", "Provider", "register_provider"]
