"""One client for every provider. It survives what a server does, and keeps a record of each request."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from onnxproof.errors import InputError, printable
from onnxproof.llm.settings import LlmSettings
from onnxproof.result import LlmCall

PAUSES = (0.5, 2.0, 8.0)  # Seconds before each further try after HTTP 429 or 5xx.
_LONGEST_PAUSE = 30.0
_MOST_FAILURES_IN_A_ROW = 3
_SHORTEST_SECRET = 6  # Local servers take placeholders such as "x", which also occur in ordinary text.
_DISPENSABLE = ("response_format", "temperature", "seed")  # Some models refuse these.
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|range of input length|too (long|large)|too many tokens", re.IGNORECASE
)


class PromptTooLong(Exception):
    """The prompt is over the server's context."""


@dataclass(frozen=True)
class Prompt:
    system: str
    user: str
    schema: Mapping[str, Any] | None = None  # Of the answer, unless that is prose.

    def __len__(self) -> int:
        return len(self.system) + len(self.user)


class _Failure(Exception):
    def __init__(self, message: str, status: int = 0, retry_after: str = "") -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Client:
    def __init__(self, settings: LlmSettings, deadline: float | None = None) -> None:
        self.endpoint = settings.endpoint()
        try:
            import openai
        except ImportError:
            raise InputError("the LLM routes need the package openai: run `pip install openai`") from None
        self.calls: list[LlmCall] = []
        self.warnings: list[str] = []
        self._settings, self._deadline = settings, deadline
        self._dropped: set[str] = set()
        self._failures = 0
        self._has_answered = False
        # The package's own retries would go unrecorded, repeat time-outs, and outlast --time-limit.
        self._openai = openai.OpenAI(api_key=self.endpoint.key, base_url=self.endpoint.base_url, max_retries=0)

    def close(self) -> None:
        self._openai.close()

    def ask(self, purpose: str, prompt: Prompt, *, essential: bool) -> str | None:
        """The answer, or None. If `essential`, a key or model that the server refuses from the start is bad input."""
        pauses = iter(PAUSES)
        while self._failures < _MOST_FAILURES_IN_A_ROW and self._seconds_left() > 0:
            request, started = self._request(prompt), time.monotonic()
            try:
                text, usage = self._send(request)
            except _Failure as failure:
                self._record(purpose, None, started, str(failure))
                if self._can_mend(failure, request) or self._waited(failure, next(pauses, None)):
                    continue
                self._give_up(failure, essential)
                return None
            self._record(purpose, usage, started, "answered")
            self._failures, self._has_answered = 0, True
            return self.redacted(text)
        return None

    def note(self, call: int, outcome: str) -> None:
        """Says what came of an answer."""
        self.calls[call] = replace(self.calls[call], outcome=self._line(outcome))

    def redacted(self, text: str) -> str:
        key = self.endpoint.key
        return text.replace(key, "[key]") if len(key) >= _SHORTEST_SECRET else text

    def _line(self, text: str) -> str:
        return printable(" ".join(self.redacted(text).split()))[:400]

    def _seconds_left(self) -> float:
        timeout = self._settings.timeout
        return timeout if self._deadline is None else min(timeout, self._deadline - time.monotonic())

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        settings, provider = self._settings, self.endpoint.provider
        request: dict[str, Any] = {
            "model": self.endpoint.model,
            "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
            "temperature": settings.temperature,
            "seed": settings.seed,
        }
        if settings.max_tokens:
            request[provider.max_tokens_parameter] = settings.max_tokens
        if provider.supports_thinking:  # Some models think by default, and then refuse a call that is no stream.
            request["extra_body"] = {"enable_thinking": settings.thinking}
        if settings.thinking:
            request |= {"stream": True, "stream_options": {"include_usage": True}}
        elif prompt.schema and provider.supports_json_schema:
            request["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "anchor", "schema": prompt.schema},
            }
        elif prompt.schema:
            request["response_format"] = {"type": "json_object"}
        return {name: value for name, value in request.items() if name not in self._dropped}

    def _send(self, request: dict[str, Any]) -> tuple[str, object]:
        import openai

        seconds = max(self._seconds_left(), 0.001)
        try:
            response = self._openai.chat.completions.create(**request, timeout=seconds)
            if request.get("stream"):
                with response:
                    return _gathered(response, time.monotonic() + seconds)
            return _content(response.choices[0].message), getattr(response, "usage", None)
        except openai.APIStatusError as error:
            status = error.status_code
            # A 401 may quote part of the key.
            said = f"the key in {self.endpoint.key_variable} was refused" if status == 401 else _message(error.body)
            raise _Failure(f"HTTP {status}: {said}", status, error.response.headers.get("retry-after", "")) from None
        except (openai.APITimeoutError, TimeoutError):
            raise _Failure(f"timed out after {seconds:.3g} s") from None
        except openai.APIConnectionError:
            raise _Failure(f"no connection to {self.endpoint.address}") from None
        except Exception as error:  # The package passes on whatever its transport or its lenient parser raises.
            raise _Failure(f"the response is no chat completion ({type(error).__name__})") from None

    def _record(self, purpose: str, usage: object, started: float, outcome: str) -> None:
        counts = (getattr(usage, name, None) for name in ("prompt_tokens", "completion_tokens"))
        asked, answered = (count if type(count) is int and count >= 0 else None for count in counts)
        self.calls.append(LlmCall(purpose, asked, answered, round(time.monotonic() - started, 3), self._line(outcome)))

    def _can_mend(self, failure: _Failure, request: dict[str, Any]) -> bool:
        if failure.status not in (400, 413, 422):
            return False
        if failure.status == 413 or _TOO_LONG.search(str(failure)):
            raise PromptTooLong from None
        said = str(failure).replace("json_schema", "response_format")
        refused = [name for name in _DISPENSABLE if name in request and name in said]
        self._dropped.update(refused)
        self.warnings += [f"the language model does not take `{name}`, which was left out" for name in refused]
        return bool(refused)

    def _waited(self, failure: _Failure, pause: float | None) -> bool:
        if pause is None or not (failure.status == 429 or failure.status >= 500):
            return False
        if re.fullmatch(r"\d+(\.\d+)?", failure.retry_after):
            pause = float(failure.retry_after)
        if pause > _LONGEST_PAUSE or (self._deadline is not None and time.monotonic() + pause > self._deadline):
            return False
        time.sleep(pause)
        return True

    def _give_up(self, failure: _Failure, essential: bool) -> None:
        cause = self._line(str(failure))
        if essential and not self._has_answered and failure.status in (401, 403, 404):
            raise InputError(f"the model {self.endpoint.model} at {self.endpoint.address}: {cause}") from None
        self._failures += 1
        self.warnings.append(f"a call to the language model failed: {cause}")
        if self._failures == _MOST_FAILURES_IN_A_ROW:
            self.warnings.append(f"after {self._failures} failures in a row, the language model was not asked again")


def _content(message: object) -> str:
    content = getattr(message, "content", None)
    return content if isinstance(content, str) else ""


def _gathered(stream: Iterable[Any], deadline: float) -> tuple[str, object]:
    """The answer without the reasoning that precedes it. The last chunk has the usage, and no choices."""
    parts, usage = [], None
    for chunk in stream:
        if time.monotonic() > deadline:
            raise TimeoutError
        usage = getattr(chunk, "usage", None) or usage
        parts += [_content(choice.delta) for choice in (chunk.choices or ())[:1]]
    return "".join(parts), usage


def _message(body: object) -> str:
    if isinstance(body, dict) and isinstance(body.get("message"), str):
        labels = dict.fromkeys(body[name] for name in ("code", "param") if isinstance(body.get(name), str))
        return body["message"] + "".join(f" ({label})" for label in labels)  # type: ignore[no-any-return]
    return body if isinstance(body, str) else json.dumps(body)
