"""What `compare` needs of a language model: a sweep, and the result with the model's part added."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from onnxproof.align.sweep import Sweep
from onnxproof.kernel.kernel import Kernel
from onnxproof.llm.answers import without_reasoning
from onnxproof.llm.client import Client, PromptTooLong
from onnxproof.llm.dialogue import UNREADABLE, Dialogue
from onnxproof.llm.guided import GuidedSweep
from onnxproof.llm.prompts import explanation_prompt
from onnxproof.llm.settings import AGENT_PROMPT, ANCHOR_PROMPT, LlmSettings
from onnxproof.result import LlmUsage, Result

_MOST_KINDS = 32  # Of region, in the prompt for an explanation of 150 words. It is halved until the prompt fits.


class LlmRoute:
    """Raises InputError at once if no call could be made, so that no work is lost to a missing key."""

    def __init__(self, method: str, settings: LlmSettings | None, deadline: float | None) -> None:
        self._method, self._settings = method, settings or LlmSettings()
        self._client = Client(self._settings, deadline)
        self._sweeps: list[GuidedSweep] = []

    def sweep(self, kernel: Kernel, *, unroll: bool) -> Sweep:
        converse = partial(Dialogue, self._client, self._settings, self._method)
        self._sweeps.append(GuidedSweep(kernel, converse, self._method, unroll=unroll))
        return self._sweeps[-1]

    def finish(self, result: Result) -> Result:
        """Changes nothing that the verdict consists of."""
        wanted = self._method != "fingerprint" if self._settings.explain is None else self._settings.explain
        try:
            explanation = self._explain(result) if wanted else None
        finally:
            self._client.close()
        calls = tuple(self._client.calls)
        warnings = [*self._client.warnings, *self._notes()]
        if wanted and explanation is None:
            warnings.append("the language model gave no explanation")
        return replace(
            result,
            llm=LlmUsage(calls, sum(call.outcome == UNREADABLE for call in calls), explanation),
            warnings=tuple(dict.fromkeys([*result.warnings, *warnings])),
            configuration={**result.configuration, "llm": self._configuration(wanted)},
        )

    def _explain(self, result: Result) -> str | None:
        kinds, most_chars = _MOST_KINDS, self._settings.max_chars
        while kinds:
            prompt, kinds = explanation_prompt(result, kinds), kinds // 2
            if len(prompt) <= most_chars:
                try:
                    text = self._client.ask("explain", prompt, essential=False)
                except PromptTooLong:
                    most_chars = len(prompt) - 1
                else:
                    return without_reasoning(text or "") or None
        return None

    def _notes(self) -> Iterator[str]:
        if given_up := sum(len(sweep.given_up) for sweep in self._sweeps):
            asked = sum(sweep.mismatch_count for sweep in self._sweeps)
            yield f"the language model failed at {given_up} of {asked} mismatches, so fingerprints were used"
        if self._method == "llm" and self._settings.prompt_variant != ANCHOR_PROMPT:
            yield f"the prompt {self._settings.prompt_variant} is an alias of {ANCHOR_PROMPT}, which was used"
        if self._method == "llm-agent" and self._settings.agent_prompt != AGENT_PROMPT:
            yield f"the prompt {self._settings.agent_prompt} is an alias of {AGENT_PROMPT}, which was used"

    def _configuration(self, explain: bool) -> dict[str, Any]:
        endpoint = self._client.endpoint
        return asdict(self._settings) | {
            "provider": endpoint.provider.name,
            "model": endpoint.model,
            "base_url": endpoint.address,
            "api_key_env": endpoint.key_variable,
            "explain": explain,
        }
