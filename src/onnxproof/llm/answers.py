"""Reads what a language model answers, however it wraps it."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

_KEYS = {"action", "candidate", "left", "right"}
_MOST_OPENINGS = 200  # Each brace is tried as the start of an answer, which could take quadratic time.


@dataclass(frozen=True)
class Answer:
    action: str  # "match", "expand" or "unresolved".
    candidate: str = ""
    left: str = ""
    right: str = ""
    rule: str = ""
    confidence: float = 0.0


def without_reasoning(text: str) -> str:
    """Some servers leave a model's reasoning in the answer, between tags. Reasoning that never ends is no answer."""
    return text.rpartition("</think>")[2].partition("<think>")[0].strip()


def parse(text: str) -> Answer | None:
    """The first JSON object that is an answer, whether bare, fenced or amid prose."""
    text = without_reasoning(text)
    for opening in islice(re.finditer(r"\{", text), _MOST_OPENINGS):
        try:
            found = json.JSONDecoder().raw_decode(text, opening.start())[0]
        except (ValueError, RecursionError):
            continue
        if found.keys() & _KEYS and (answer := _answer(found)):
            return answer
    return None


def _answer(found: dict[str, Any]) -> Answer | None:
    action, candidate, left, right, rule = (
        _word(found.get(key)) for key in ("action", "candidate", "left", "right", "rule")
    )
    action = action.lower() or "match"
    if action in ("expand", "unresolved") or (action == "match" and (candidate or (left and right))):
        return Answer(action, candidate, left, right, rule[:60], _confidence(found.get("confidence")))
    return None


def _word(value: object) -> str:
    return str(value).strip()[:200] if type(value) in (str, int) else ""


def _confidence(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return 0.0
    return min(max(number, 0.0), 1.0) if math.isfinite(number) else 0.0
