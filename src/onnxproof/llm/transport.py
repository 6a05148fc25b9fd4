"""One request to a chat completions service, bounded in time, and what its response means."""

from __future__ import annotations

import json
import math
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from onnxproof.errors import InputError
from onnxproof.llm.settings import Endpoint


@dataclass(frozen=True)
class Completion:
    text: str
    usage: object
    finish_reason: str = ""
    refusal: str = ""


class Failure(Exception):
    """No completion came. `status` is HTTP's, if any; `wait` is the seconds that the server asks to be left alone."""

    def __init__(self, message: str, status: int = 0, wait: float | None = None) -> None:
        super().__init__(message)
        self.status, self.wait = status, wait


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._openai = self._connect()

    def _connect(self) -> Any:
        try:
            import openai
        except ImportError:
            raise InputError("the LLM routes need the package openai: run `pip install openai`") from None
        # The package's own retries would go unrecorded, repeat time-outs, and outlast --time-limit.
        client = openai.OpenAI(api_key=self._endpoint.key, base_url=self._endpoint.base_url, max_retries=0)
        if self._endpoint.provider.name != "openai":
            client.organization = client.project = None  # It reads them from the environment, whoever is called.
        return client

    def close(self) -> None:
        self._openai.close()

    def send(self, request: Mapping[str, Any], seconds: float) -> Completion:
        """The package's time-out is for each read, which keep-alive bytes defeat. So the call gets its own thread."""
        outcome: Future[Completion] = Future()
        client = self._openai

        def call() -> None:
            try:
                outcome.set_result(_complete(client, request, seconds))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        try:
            return outcome.result(seconds)
        except TimeoutError:
            self._openai = self._connect()
            client.close()  # The abandoned call ends with its connection.
            raise Failure(f"timed out after {seconds:.3g} s") from None
        except Exception as error:  # The package passes on whatever its transport or its lenient parser raises.
            raise self._failure(error, seconds) from None

    def _failure(self, error: Exception, seconds: float) -> Failure:
        import openai

        if isinstance(error, openai.APIStatusError):
            status = error.status_code
            # A 401 may quote part of the key.
            said = f"the key in {self._endpoint.key_variable} was refused" if status == 401 else _message(error.body)
            return Failure(f"HTTP {status}: {said}", status, _requested_wait(error.response.headers))
        if isinstance(error, openai.APITimeoutError):
            return Failure(f"timed out after {seconds:.3g} s")
        if isinstance(error, openai.APIConnectionError):
            return Failure(f"no connection to {self._endpoint.address}")
        if isinstance(error, openai.APIError) and error.body:
            return Failure(f"the stream ended in an error: {_message(error.body)}")
        if isinstance(error, Failure):
            return error
        return Failure(f"the response is no chat completion ({type(error).__name__})")


def _complete(client: Any, request: Mapping[str, Any], seconds: float) -> Completion:
    response = client.chat.completions.create(**request, timeout=seconds)
    if request.get("stream"):
        with response:
            return _gathered(response)
    if error := getattr(response, "error", None):  # A server that sends keep-alive bytes has said 200 already.
        raise Failure(f"the response is an error: {_message(error)}")
    choice = response.choices[0]
    text, refusal = _text(choice.message, "content"), _text(choice.message, "refusal")
    return Completion(text, getattr(response, "usage", None), _text(choice, "finish_reason"), refusal)


def _gathered(stream: Iterable[Any]) -> Completion:
    """The answer without the reasoning that precedes it. The last chunk has the usage, and no choices."""
    text, refusal, finish_reason, usage = "", "", "", None
    for chunk in stream:
        usage = getattr(chunk, "usage", None) or usage
        if chunk.choices:
            choice = chunk.choices[0]
            text += _text(choice.delta, "content")
            refusal += _text(choice.delta, "refusal")
            finish_reason = _text(choice, "finish_reason") or finish_reason
    return Completion(text, usage, finish_reason, refusal)


def _text(part: object, field: str) -> str:
    value = getattr(part, field, None)
    return value if isinstance(value, str) else ""


def _message(body: object) -> str:
    """An error's text, with the labels by which programs tell it."""
    if isinstance(body, dict) and isinstance(body.get("message"), str):
        labels = dict.fromkeys(body[name] for name in ("code", "type", "param") if isinstance(body.get(name), str))
        return str(body["message"]) + "".join(f" ({label})" for label in labels)
    return body if isinstance(body, str) else json.dumps(body)


def _requested_wait(headers: Mapping[str, str]) -> float | None:
    """From `retry-after-ms`, or from `Retry-After` as seconds or as a date."""
    for header, per_second in ("retry-after-ms", 1000), ("retry-after", 1):
        try:
            seconds = float(headers.get(header, "")) / per_second
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return max(mktime_tz(date) - time.time(), 0.0) if date else None
    except (ValueError, OverflowError):
        return None
