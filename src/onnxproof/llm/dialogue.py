"""The calls for one mismatch, within their budgets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from onnxproof.llm.answers import Answer, parse
from onnxproof.llm.client import Client, PromptTooLong
from onnxproof.llm.listing import quoted
from onnxproof.llm.prompts import anchor_prompt
from onnxproof.llm.settings import LlmSettings
from onnxproof.llm.windows import Window

UNREADABLE = "unreadable answer"
_MOST_REFUSALS_SHOWN = 4  # The latest ones, so that the prompt does not grow with every call.


@dataclass(frozen=True)
class Proposal:
    left: str  # Names of values.
    right: str
    ids: str
    answer: Answer
    call: int


class Dialogue:
    """`window(hops, nodes)` gives the mismatch's surroundings."""

    def __init__(
        self, client: Client, settings: LlmSettings, method: str, window: Callable[[int, int], Window]
    ) -> None:
        self._client, self._settings, self._window = client, settings, window
        self._is_agent = method == "llm-agent"
        self._hops, self._nodes = settings.max_hops, settings.max_nodes
        self._calls_left, self._expansions_left = 1 + settings.max_retries, 0
        if self._is_agent:
            self._hops = min(self._hops, settings.agent_initial_hops)
            self._nodes = min(self._nodes, settings.agent_initial_nodes)
            self._calls_left, self._expansions_left = settings.agent_max_calls, settings.agent_max_expansions
        self._refusals: list[str] = []
        self._refused: set[tuple[str, str]] = set()

    def propose(self) -> Proposal | None:
        """The next pair that is worth an attempt at proof, or None if the model or the budget has no more."""
        while self._calls_left and (asked := self._ask()):
            self._calls_left -= 1
            text, window, candidates = asked
            answer, call = parse(text), len(self._client.calls) - 1
            if answer is None:
                self._complain(call, UNREADABLE, "The answer was not a JSON object in one of the given forms.")
            elif answer.action == "unresolved":
                self._client.note(call, "the model found no anchor")
                return None
            elif answer.action == "expand":
                self._expand(call)
            elif (pair := _pair(answer, window, candidates)) is None:
                named = " and ".join(quoted(word, 30) for word in (answer.candidate, answer.left, answer.right) if word)
                self._complain(call, f"unknown id: {named}", f"{named}: no such candidate or ids; use those shown.")
            else:
                proposal = Proposal(*pair, f"{window.left.ids[pair[0]]} and {window.right.ids[pair[1]]}", answer, call)
                if pair in self._refused:
                    self._note(proposal, "repeated after a refusal")
                    return None
                if window.may_be_equal(*pair):
                    self._note(proposal, "not reached")
                    return proposal
                self.refuse(proposal, "their types or shapes differ")
        return None

    def accept(self, proposal: Proposal) -> None:
        self._note(proposal, "proven")

    def refuse(self, proposal: Proposal, why: str, detail: str = "") -> None:
        """The prover's `detail` may quote constants, so it goes to the report and not to the model."""
        self._refused.add((proposal.left, proposal.right))
        self._refusals.append(f"{proposal.ids}: {why}.")
        self._note(proposal, f"refused: {why}" + (f" ({detail})" if detail else ""))

    def _note(self, proposal: Proposal, outcome: str) -> None:
        rule, confidence = quoted(proposal.answer.rule), proposal.answer.confidence
        self._client.note(proposal.call, f"{proposal.ids} as {rule}, confidence {confidence:.2f}: {outcome}")

    def _complain(self, call: int, outcome: str, to_model: str) -> None:
        self._client.note(call, outcome)
        self._refusals.append(to_model)

    @property
    def _may_expand(self) -> bool:
        at_most = self._hops >= self._settings.max_hops and self._nodes >= self._settings.max_nodes
        return self._expansions_left > 0 and not at_most

    def _expand(self, call: int) -> None:
        if not self._may_expand:
            self._complain(call, "expansion refused", "The window cannot grow any more.")
            return
        self._expansions_left -= 1
        self._hops = min(2 * self._hops, self._settings.max_hops)
        self._nodes = min(2 * self._nodes, self._settings.max_nodes)
        self._client.note(call, f"expanded to {self._hops} hops and {self._nodes} nodes")

    def _ask(self) -> tuple[str, Window, list[tuple[str, str]]] | None:
        settings = self._settings
        strategy = settings.agent_context_strategy if self._is_agent else settings.context_strategy
        nodes, most_chars = self._nodes, settings.max_chars
        while nodes:
            window = self._window(self._hops, nodes)
            candidates = window.candidates() if settings.coarse_candidates and not self._is_agent else []
            candidates = [pair for pair in candidates if pair not in self._refused]
            refusals = self._refusals[-_MOST_REFUSALS_SHOWN:]
            prompt = anchor_prompt(window, strategy, candidates, refusals, may_expand=self._may_expand)
            nodes = min(nodes, max(len(window.left_nodes), len(window.right_nodes)))
            if len(prompt) > most_chars:
                nodes = nodes * 3 // 4
                continue
            try:
                text = self._client.ask("agent" if self._is_agent else "anchor", prompt, essential=True)
            except PromptTooLong:
                nodes //= 2
                self._nodes, self._expansions_left = max(nodes, 1), 0
            else:
                return None if text is None else (text, window, candidates)
        self._client.warnings.append("even the smallest window is over --max-chars or the server's context")
        return None


def _pair(answer: Answer, window: Window, candidates: list[tuple[str, str]]) -> tuple[str, str] | None:
    numbered = {str(number): pair for number, pair in enumerate(candidates, 1)}
    if answer.candidate in numbered:
        return numbered[answer.candidate]
    left = window.left.resolve(answer.left, window.left_values)
    right = window.right.resolve(answer.right, window.right_values)
    return None if left is None or right is None else (left, right)
