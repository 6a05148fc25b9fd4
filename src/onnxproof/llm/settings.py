"""What the user may choose, and the endpoint that follows from it."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from onnxproof.errors import InputError
from onnxproof.llm.providers import Provider, find_provider

STRATEGIES = ("parents_only", "bounded", "path_summary", "full_window")
ANCHOR_PROMPT, AGENT_PROMPT = "region_v4", "agent_v13"
_CHOICES = {
    "context_strategy": STRATEGIES,
    "agent_context_strategy": STRATEGIES[1:],
    "prompt_variant": ("anchor_v1", "proof_v2", "region_v3", ANCHOR_PROMPT),
    "agent_prompt": tuple(f"agent_v{number}" for number in range(1, 14)),
}
_LEAST = {
    "max_hops": 1,
    "max_nodes": 1,
    "max_chars": 1,
    "max_retries": 0,
    "max_tokens": 1,
    "agent_initial_hops": 1,
    "agent_initial_nodes": 1,
    "agent_max_expansions": 0,
    "agent_max_calls": 1,
}


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    model: str
    base_url: str = field(repr=False)
    key_variable: str
    key: str = field(repr=False)

    @property
    def address(self) -> str:
        """The base URL, without what may be secret in it."""
        parts = urlsplit(self.base_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@dataclass(frozen=True, kw_only=True)
class LlmSettings:
    """Each field is the option of `onnxproof diff` of the same name. The key is read from the environment."""

    provider: str | None = None
    model: str | None = None
    base_url: str | None = field(default=None, repr=False)
    api_key_env: str | None = None
    explain: bool | None = None  # None: only on the LLM methods.
    thinking: bool = False
    temperature: float = 0.0
    seed: int = 42
    timeout: float = 120.0
    max_tokens: int | None = None
    context_strategy: str = "path_summary"
    agent_context_strategy: str = "bounded"
    prompt_variant: str = ANCHOR_PROMPT
    agent_prompt: str = AGENT_PROMPT
    max_hops: int = 8
    max_nodes: int = 20
    max_chars: int = 24000
    max_retries: int = 1
    coarse_candidates: bool = True
    agent_initial_hops: int = 2
    agent_initial_nodes: int = 8
    agent_max_expansions: int = 3
    agent_max_calls: int = 8

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{_option(name)} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name, least in _LEAST.items():
            if getattr(self, name) is not None and getattr(self, name) < least:
                raise InputError(f"{_option(name)} must be at least {least}, not {getattr(self, name)}")
        if not 0 <= self.temperature <= 2:
            raise InputError(f"--temperature must be from 0 to 2, not {self.temperature}")
        if not 0 < self.timeout < math.inf:
            raise InputError(f"--timeout must be a positive number of seconds, not {self.timeout}")
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            # Not repeated, since the likeliest mistake is to give the key itself.
            raise InputError("--api-key-env takes the name of an environment variable, not the key")
        if self.provider is not None:
            find_provider(self.provider)

    def endpoint(self) -> Endpoint:
        """Raises InputError unless a call can be made."""
        provider = find_provider(self.provider or os.environ.get("LLM_PROVIDER", "").strip() or "dashscope")
        if self.thinking and not provider.supports_thinking:
            raise InputError(f"--thinking is not supported by the provider {provider.name}")
        model, base_url = self.model or provider.default_model, self.base_url or provider.base_url
        if not model or not base_url:
            missing = (option for option, value in (("--model", model), ("--base-url", base_url)) if not value)
            raise InputError(f"the provider {provider.name} needs {' and '.join(missing)}")
        if not _is_http(base_url):
            raise InputError("--base-url must be an http:// or https:// address, such as http://127.0.0.1:8080/v1")
        variables = (self.api_key_env,) if self.api_key_env else provider.key_variables
        for variable in variables:
            if key := os.environ.get(variable, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise InputError(f"the API key in {variable} holds a character that no key has")
                return Endpoint(provider, model, base_url, variable, key)
        raise InputError(f"API key is required for the provider {provider.name}: set {' or '.join(variables)}")


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return url.isprintable() and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
