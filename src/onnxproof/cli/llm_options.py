"""The options of the routes on which a language model chooses anchors or explains."""

from __future__ import annotations

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxproof.llm import LlmSettings

_STRATEGIES = ("parents_only", "bounded", "path_summary", "full_window")
_COUNTS = (
    ("--max-hops", 8, "how far past a mismatch a window may reach"),
    ("--max-nodes", 20, "the most nodes of each model in a window"),
    ("--max-chars", 24000, "the longest prompt"),
    ("--max-retries", 1, "llm: further calls after a refused proposal"),
    ("--agent-initial-hops", 2, "llm-agent: the reach of the first window"),
    ("--agent-initial-nodes", 8, "llm-agent: the nodes of the first window"),
    ("--agent-max-expansions", 3, "llm-agent: how often a window may grow"),
    ("--agent-max-calls", 8, "llm-agent: the most calls for one mismatch"),
)


def add_llm_options(parser: argparse.ArgumentParser) -> None:
    """An option that is not given stays None, and LlmSettings supplies its default."""
    add = parser.add_argument_group("language model (it proposes and explains; it never proves)").add_argument
    add(
        "--explain",
        action=argparse.BooleanOptionalAction,
        help="ask for an account of the result (default: on for the LLM methods)",
    )
    add(
        "--provider",
        metavar="{dashscope,qwen,openai,openai-compatible}",
        help="default: the variable LLM_PROVIDER, else dashscope",
    )
    add("--model", metavar="NAME", help="default: the provider's")
    add("--base-url", metavar="URL", help="default: the provider's")
    add("--api-key-env", metavar="VARIABLE", help="the variable that holds the key (default: the provider's)")
    add("--thinking", action="store_const", const=True, help="let the model reason first (dashscope and qwen only)")
    add("--temperature", type=float, metavar="T", help="default: 0.0")
    add("--seed", type=int, metavar="N", help="default: 42")
    add("--timeout", type=float, metavar="SECONDS", help="for one call (default: 120.0)")
    add("--max-tokens", type=int, metavar="N", help="the longest answer (default: the server's)")
    add("--context-strategy", choices=_STRATEGIES, help="llm: how a window is shown (default: path_summary)")
    add("--agent-context-strategy", choices=_STRATEGIES[1:], help="llm-agent: the same (default: bounded)")
    add(
        "--prompt-variant",
        choices=("anchor_v1", "proof_v2", "region_v3", "region_v4"),
        help="llm has one prompt, region_v4; the other names are aliases of it",
    )
    add(
        "--agent-prompt",
        choices=[f"agent_v{number}" for number in range(1, 14)],
        metavar="{agent_v1..agent_v13}",
        help="llm-agent has one prompt, agent_v13; the other names are aliases of it",
    )
    add(
        "--no-coarse-candidates",
        dest="coarse_candidates",
        action="store_const",
        const=False,
        help="llm: offer no candidate anchors",
    )
    for option, default, meaning in _COUNTS:
        add(option, type=int, metavar="N", help=f"{meaning} (default: {default})")


def llm_settings(args: argparse.Namespace) -> LlmSettings | None:
    """As the `llm` argument of `compare`. On the default route it is None, and nothing is imported."""
    if args.method == "fingerprint" and not (args.explain or args.provider):
        return None
    from onnxproof.llm import LlmSettings

    given = {field.name: getattr(args, field.name) for field in fields(LlmSettings)}
    return LlmSettings(**{name: value for name, value in given.items() if value is not None})
