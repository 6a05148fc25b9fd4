"""Profiles of services that speak OpenAI's chat completions protocol."""

from __future__ import annotations

from dataclasses import dataclass

from onnxproof.errors import InputError


@dataclass(frozen=True)
class Provider:
    name: str
    key_variables: tuple[str, ...]  # The first that is set holds the key.
    default_model: str | None = None
    base_url: str | None = None
    supports_thinking: bool = False  # Through `enable_thinking` and a stream, as DashScope has it.
    max_tokens_parameter: str = "max_tokens"
    supports_json_schema: bool = False  # In `response_format`. Otherwise it is asked for any JSON object.


_providers: dict[str, Provider] = {}


def register_provider(provider: Provider, *, replace: bool = False) -> None:
    """Makes a profile available under its name, in this process."""
    if isinstance(provider.key_variables, str) or not provider.key_variables:
        raise ValueError("key_variables must be a tuple that names at least one environment variable")
    if provider.name in _providers and not replace:
        raise ValueError(f"there is a provider {provider.name!r} already; pass replace=True to replace it")
    _providers[provider.name] = provider


def find_provider(name: str) -> Provider:
    if name not in _providers:
        raise InputError(f"no such provider: {name!r}; there are {', '.join(_providers)}")
    return _providers[name]


_DASHSCOPE = "https://dashscope.aliyuncs.com/compatible-mode/v1"
for _provider in (
    Provider("dashscope", ("DASHSCOPE_API_KEY",), "qwen-plus", _DASHSCOPE, supports_thinking=True),
    Provider("qwen", ("DASHSCOPE_API_KEY",), "qwen-plus", _DASHSCOPE, supports_thinking=True),
    Provider(
        "openai",
        ("OPENAI_API_KEY",),
        "gpt-4.1-mini",
        "https://api.openai.com/v1",
        max_tokens_parameter="max_completion_tokens",
        supports_json_schema=True,
    ),
    Provider("openai-compatible", ("LLM_API_KEY", "OPENAI_API_KEY"), supports_json_schema=True),
):
    register_provider(_provider)
