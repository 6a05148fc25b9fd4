"""Every limit of the search. None bears on soundness: reaching one can only leave a pair undecided.

`scripts/limits_table.py` writes docs/limits.md from this file. A comment `# == Title ==` starts a section. Each limit
is one assignment and a docstring of two paragraphs: what it bounds, and why it has its value.

Work is counted in the units of `goals.effort.Effort`, which are about 10 microseconds each.
"""

# == Shared by all searches (`goals/`) ==

ORDINARY_WORK = 40_000
"""The work for a goal that rests on a value on which a long search has already failed.

It is more than the proof of a whole fused attention layer takes.
"""

MOST_WORK = 15 * ORDINARY_WORK
"""The work for the proof of one goal.

It is about six seconds, which is as long as a user should wait for one region that stays undecided.
"""

CLOSE = 2e-3
"""The relative error up to which two samples suggest that their values are equal.

Constants that were folded in float16 are off by up to half of this.
"""

ROUNDING_ERROR = 1e-6
"""The error of a sample, relative to its largest element, above which a goal is tried on real inputs first.

Constants that were folded in float32 seldom explain more.
"""

# == Alignment (`align/`) ==

MOST_CASES = 16
"""The cases into which the Ifs of the left model are split. Any further If is read as if-then-else.

Each case costs a whole comparison. Silero VAD, with Ifs nested four deep, needs six.
"""

# == Proof search (`prover/`) ==

# == Refutation (`refute/`) ==

# == Diagnosis (`diagnose/`) ==

SECONDS_TO_SUGGEST = 15
"""The seconds spent on checking flags to suggest, or twice what the comparison took, if that is more.

Each suggestion is a whole proof, so it takes about as long as the comparison did.
"""
