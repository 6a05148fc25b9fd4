"""Pattern rules: a second opinion on each region, which shares no reasoning with the prover and decides nothing."""

from onnxproof.rules.pattern import NoMatch, Rewrite, Rule, require, rule

__all__ = ["NoMatch", "Rewrite", "Rule", "require", "rule"]
