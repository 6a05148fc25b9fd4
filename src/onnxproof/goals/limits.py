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

Each case costs a whole comparison. Silero VAD, with Ifs nested four deep, needs at most six.
"""

WINDOW = 160
"""The left values among which a partner is sought for one right value.

A whole attention layer in elementary operators, the largest block that optimizers fuse, has fewer.
"""

MOST_CUTS_CROSSED = 3
"""The cuts that a window passes on its way, and the cheap nodes by which a wide window starts further upstream.

A rewrite reaches past a cut only where it absorbs a neighbour, such as a Transpose or a Cast.
"""

MOST_CANDIDATES = 3
"""The left values that seem equal to a right one, and for which a proof is sought.

Values with one fingerprint are mostly copies of each other, so a fourth fails for the reason of the first three.
"""

MOST_NEAR_MISSES = 6
"""The left nodes that are tried for congruence though some of their operands differ.

They are ranked by the rarest operand that they share, so the partner comes early if there is one.
"""

MOST_READERS_SCANNED = 200
"""The left readers of one operand that are scanned for such a node.

An operand with more readers, such as a constant of every layer, singles out none of them.
"""

FURTHEST_CONSUMER = 400
"""The right nodes after an unknown operator that are scanned for one that reads its result.

That spans several layers, and keeps a model with many unknown nodes from costing their square.
"""

MOST_UNFOLDED = 600
"""The values whose definitions are unfolded for one goal.

A larger cone means that the models have parted long before, and no proof would fit into the work allowed.
"""

MOST_LEVELS_UNFOLDED = 2
"""How many levels of cuts are unfolded after a goal has failed over the cuts.

One level shows that `Abs` follows `Relu`, and the second reaches through one reduction.
"""

MOST_CUTS_UNFOLDED = 14
"""The float cuts that are unfolded because only one side of a goal reads them.

That is an activation written out, or two reductions with the operators around them.
"""

CUTS_A_REDUCTION = 5
"""How many of those cuts one reduction counts as.

A reduction makes every later step of the proof far costlier than an elementwise operator does.
"""

MOST_WASTED_WORK = 4 * ORDINARY_WORK
"""The work spent in vain on the values of a cone, above which a goal over that cone gets none.

A goal that unfolds a value on which the search was stuck mostly gets stuck there again.
"""

DIVERGED_AT_DEPTH = 5
"""The reductions in a row without a cut after which the models count as having parted.

Attention, the deepest block that optimizers fuse, has four: a projection, the scores, the softmax and the mix.
"""

DIVERGED_AT_FAILURES = 3
"""The values in one cone that seemed to have a partner and had no proof, after which the models count as having parted.

One or two may be chance, or be proven as part of a larger region.
"""

NODES_BETWEEN_REJOINS = 8
"""The right nodes that are passed after a search for a place to rejoin has found none.

The search is costly, and the next few nodes seldom give it more to go on.
"""

SHORT_REST = 40
"""The right nodes that may be left for the sweep to go on to the outputs before it looks for a place to rejoin.

The outputs are paired for certain, so near them they are a better anchor than any guess.
"""

LARGE_CONE = 48
"""The values between two outputs and their last cuts above which a nearer anchor is sought first.

A goal of that size seldom has a proof, and its region would not tell where the fault is.
"""

MOST_REJOIN_VALUES = 100
"""The right values, from the earliest on, that are tried as the place to rejoin.

The models rejoin at the end of the faulty block, and few blocks have more values.
"""

MOST_REJOIN_PARTNERS = 12
"""The left values that are tried as the partner of each of those.

Each costs an evaluation of what follows it, and a layer has about this many values of one shape.
"""

MOST_REJOIN_VIEWS = 8
"""The right values, from the earliest on, for which rearranged partners are tried too.

A view multiplies the evaluations, and blocks in another layout are short: a convolution and what is fused into it.
"""

SHORT_TAIL = 6
"""The unexplained values before an output, up to which a place to rejoin must restore that output.

So near the end, a partial match is more often chance than a second fault.
"""

MOST_REARRANGED = 12
"""The latest right values before a reduction that are tried as rearrangements of left ones.

A cut is wanted just before the reduction, and earlier values were tried at the one before.
"""

MOST_PERMUTATIONS = 12
"""The transpositions that are tried between two shapes.

There is more than one only where axes have the same size, and four such axes are rare.
"""

HIGHEST_PERMUTED_RANK = 6
"""The rank up to which transpositions are tried.

All orders of the axes are listed, which is 720 at this rank.
"""

MOST_LOOPS_TRIED = 8
"""The left loops that are tried as the partner of a right one.

They are taken in order, those without a partner first, and an optimizer moves a loop past few others.
"""

MOST_INVARIANTS = 24
"""The pairings of states that are tried on one round of two loops.

Only states that start alike can be confused. This covers all orders of four, such as those of two LSTM cells.
"""

FINGERPRINT_POINTS = 24
"""The elements of a value that make its fingerprint.

Two different boolean tensors then seldom agree by chance.
"""

COSTLY_FINGERPRINT_POINTS = 6
"""The same, for a value whose elements hold long reductions.

Such elements are floats that vary freely, so a few tell values apart.
"""

MOST_ELEMENTS_HELD = 60_000
"""The elements of a tensor that is computed whole for fingerprints, and kept.

That is half a megabyte, so thousands of them fit into memory.
"""

MOST_WORK_A_TENSOR = 40_000_000
"""The reads for computing such a tensor.

numpy does that many in a fraction of a second.
"""

MOST_WORK_A_POINT = 600_000
"""The reads for one element of a fingerprint. A costlier value has none.

It allows two nested products of the width 768.
"""

CANDIDATE_COST_RATIO = 50
"""How much costlier to evaluate than a right value a left candidate may be.

Equal values cost about the same. A far costlier one lies a reduction further on.
"""

CHEAP_CANDIDATE = 20_000
"""The reads for one element below which a left candidate is evaluated in any case.

That is one long reduction, which an optimizer may have removed.
"""

TENSOR_WORTH_NOISE = 200_000
"""The reads for a reduction upstream of a cut above which random numbers stand for the cut.

Real values show more equalities, such as `Abs` after `Relu`, so they are kept while they take about a millisecond.
"""

ELEMENT_WORTH_NOISE = 1000
"""The reads for one element of a cut above which random numbers stand for it.

The next reduction would multiply this cost by its own length.
"""

CHAIN_WORTH_NOISE = 30
"""The tensors in a row that are yet to be computed upstream of a cut, above which random numbers stand for it.

Evaluation recurses through them, and must stay within the depth that Python allows.
"""

# == Proof search (`prover/`) ==

# == Refutation (`refute/`) ==

# == Diagnosis (`diagnose/`) ==

SECONDS_TO_SUGGEST = 15
"""The seconds spent on checking flags to suggest, or twice what the comparison took, if that is more.

Each suggestion is a whole proof, so it takes about as long as the comparison did.
"""
