"""One client for every provider. It survives what a server does, and keeps a record of each request."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from onnxproof.errors import InputError, printable
from onnxproof.llm.settings import LlmSettings
from onnxproof.llm.transport import Completion, Failure, Transport
from onnxproof.result import LlmCall

PAUSES = (0.5, 2.0, 8.0)  # Seconds before each further try after HTTP 429 or 5xx, unless the server names a wait.
_MOST_FAILURES_IN_A_ROW = 3  # A service that is down would otherwise cost a time-out at every mismatch.
_SHORTEST_SECRET = 6  # Local servers take placeholders such as "x", which also occur in ordinary text.
_LONGEST_OUTCOME = 400  # Characters. A server's error may be a whole web page.
_DISPENSABLE = ("response_format", "temperature", "seed")  # Some models refuse these.
_BAD_REQUEST = (400, 413, 422)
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


class Client:
    def __init__(self, settings: LlmSettings, deadline: float | None = None) -> None:
        self.endpoint = settings.endpoint()
        self._transport = Transport(self.endpoint)
        self.calls: list[LlmCall] = []
        self.warnings: list[str] = []
        self._settings, self._deadline = settings, deadline
        self._dropped: set[str] = set()
        self._failures = 0
        self._has_answered = False
        self._silent_until = -math.inf  # By time.monotonic(). No request is sent before it.

    def close(self) -> None:
        self._transport.close()

    def ask(self, purpose: str, prompt: Prompt, *, essential: bool) -> str | None:
        """The answer, or None. If `essential`, a key or model that the server refuses from the start is bad input."""
        pauses = iter(PAUSES)
        while time.monotonic() >= self._silent_until and (seconds := self._seconds_left()) > 0:
            request, started = self._request(prompt), time.monotonic()
            try:
                completion = self._transport.send(request, seconds)
            except Failure as failure:
                self._record(purpose, None, started, str(failure))
                if advice := self._why_final(failure):
                    self._silent_until = math.inf
                    self._count_failure(f"{advice}: {self._line(str(failure))}")
                elif self._can_mend(failure, request) or self._waited(failure, next(pauses, None)):
                    continue
                else:
                    self._give_up(failure, essential)
                return None
            self._has_answered = True
            defect = self._defect(completion)
            self._record(purpose, completion.usage, started, defect or "answered")
            if defect:  # The same request would end the same way.
                self._count_failure(defect)
                return None
            self._failures = 0
            return self.redacted(completion.text)
        return None

    def note(self, call: int, outcome: str) -> None:
        """Says what came of an answer."""
        self.calls[call] = replace(self.calls[call], outcome=self._line(outcome))

    def redacted(self, text: str) -> str:
        key = self.endpoint.key
        return text.replace(key, "[key]") if len(key) >= _SHORTEST_SECRET else text

    def _line(self, text: str) -> str:
        return printable(" ".join(self.redacted(text).split()))[:_LONGEST_OUTCOME]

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
                "json_schema": {"name": "anchor", "strict": True, "schema": prompt.schema},
            }
        elif prompt.schema:
            request["response_format"] = {"type": "json_object"}
        return {name: value for name, value in request.items() if name not in self._dropped}

    def _record(self, purpose: str, usage: object, started: float, outcome: str) -> None:
        counts = (getattr(usage, name, None) for name in ("prompt_tokens", "completion_tokens"))
        asked, answered = (count if type(count) is int and count >= 0 else None for count in counts)
        self.calls.append(LlmCall(purpose, asked, answered, round(time.monotonic() - started, 3), self._line(outcome)))

    def _defect(self, completion: Completion) -> str | None:
        """Why a completion's text is not to be taken for an answer, if it is not."""
        if completion.refusal:
            return self._line(f"the model refused to answer: {completion.refusal}")
        if completion.finish_reason == "content_filter":
            return "the service's content filter withheld the answer"
        if completion.finish_reason == "length":
            limit = self._settings.max_tokens
            where = f"{limit:,} tokens; raise" if limit else "the server's limit of tokens; set a higher"
            return f"the answer was cut short at {where} --max-tokens"
        return None

    def _why_final(self, failure: Failure) -> str | None:
        """The cause or the remedy, for a failure that every further request would meet too."""
        said = str(failure)
        if "insufficient_quota" in said:
            return "the account's quota is used up"
        parameter = self.endpoint.provider.max_tokens_parameter
        if failure.status in _BAD_REQUEST and self._settings.max_tokens and parameter in said:
            if "context_length_exceeded" not in said:
                return "lower --max-tokens, or leave it out"
        return None

    def _can_mend(self, failure: Failure, request: dict[str, Any]) -> bool:
        """Leaves out a parameter that the server refuses. Raises PromptTooLong, which only the caller can mend."""
        if failure.status not in _BAD_REQUEST:
            return False
        if failure.status == 413 or _TOO_LONG.search(str(failure)):
            raise PromptTooLong from None
        said = str(failure).replace("json_schema", "response_format")
        refused = [name for name in _DISPENSABLE if name in request and name in said]
        self._dropped.update(refused)
        self.warnings += [f"the language model does not take `{name}`, which was left out" for name in refused]
        return bool(refused)

    def _waited(self, failure: Failure, pause: float | None) -> bool:
        """Waits for a busy server, and says whether to try again."""
        if not (failure.status == 429 or failure.status >= 500):
            return False
        if failure.wait is not None and (pause is None or failure.wait >= self._seconds_left()):
            self._silent_until = time.monotonic() + failure.wait  # Nor may the next mismatch ask sooner.
            self.warnings.append(
                f"the service asks for a wait of {failure.wait:.0f} s, during which it was not asked again; "
                "a wait is kept if it fits --timeout and --time-limit"
            )
            return False
        if pause is None:
            return False
        seconds = pause if failure.wait is None else failure.wait
        if self._deadline is not None and time.monotonic() + seconds > self._deadline:
            return False
        time.sleep(seconds)
        return True

    def _give_up(self, failure: Failure, essential: bool) -> None:
        cause = self._line(str(failure))
        if essential and not self._has_answered and failure.status in (401, 403, 404):
            raise InputError(f"the model {self.endpoint.model} at {self.endpoint.address}: {cause}") from None
        self._count_failure(cause)

    def _count_failure(self, cause: str) -> None:
        self._failures += 1
        self.warnings.append(f"a call to the language model failed: {cause}")
        if self._failures == _MOST_FAILURES_IN_A_ROW:
            self._silent_until = math.inf
            self.warnings.append(f"after {self._failures} failures in a row, the language model was not asked again")
