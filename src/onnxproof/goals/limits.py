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

Each case costs a whole comparison. Silero VAD, with Ifs nested four deep, stays below this.
"""

LARGEST_IF_READ_AGAIN = 500
"""The nodes of a right If up to which a pair that its cases leave undecided is compared again as if-then-else.

That helps where an optimizer has turned an If into other operators. On a merged decoder it takes minutes, in vain.
"""

MOST_FILTERS_COMPARED = 16
"""The filters in a blocked layout that are compared with plain ones, to find the block size.

The first nearly always tells. It does not if its first channel is pruned, or the other model computes it.
"""

FEWEST_TELLING_TAPS = 4
"""The different numbers that one channel of such a filter must hold.

Fewer may be in the same proportion as those of another filter by chance.
"""

MOST_CONSUMERS = 64
"""The consumers of one left value that a window takes in. Of more, it takes the first that have no partner yet.

A mask has one in each layer, and optimizers keep the order of the layers. The window has no room for many more.
"""

WINDOW = 160
"""The left values among which a partner is sought for one right value.

A whole attention layer in elementary operators, the largest block that optimizers fuse, has fewer.
"""

MOST_CUTS_CROSSED = 3
"""The cuts that a window passes on its way, and the cheap nodes by which a wide window starts further upstream.

A rewrite reaches past a cut only where it absorbs a neighbour, such as a Transpose or a Cast.
"""

MOST_ANALOGIES = 8
"""The proofs that are kept for goals of one structure, to be carried over to other sizes.

One does not fit goals in which two of its equal sizes differ, so a few are needed.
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

LONGEST_MASK_CHAIN = 48
"""The values between the inputs and an attention mask that are unfolded, where masks are assumed to saturate.

Exporters build a mask in up to about thirty steps.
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

TENSOR_WORTH_PARTIAL_READS = 1_000_000
"""The reads for a reduction upstream of such a tensor above which only the elements that are wanted are computed.

Most fingerprints need six elements of a convolution, which then becomes a cut and is never read again.
"""

MOST_PARTIAL_READS = 16
"""How often a tensor is computed in part, each time no more than that share of it, before it is computed whole.

All the parts together then cost no more than the whole.
"""

LARGEST_WEIGHT_SAMPLED = 1 << 23
"""The elements of a weight that such a tensor may sum over.

All of it is converted to float64 for that, which takes longer than hashing it.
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

DEEPEST_ELEMENTWISE_CONE = 6
"""The levels of cuts that a last attempt looks through, if it meets no reduction there.

An identity may rest on what both sides computed first, such as `sqrt(x·x + 4)`, which takes three.
"""

LARGEST_ELEMENTWISE_CONE = 40
"""The values that such an attempt may unfold.

Two forms of an activation function take about twenty between them.
"""

MOST_MOVES = 1500
"""The moves in the search for one proof.

It ends a search whose moves undo each other. The limit on work usually ends any other long search first.
"""

MOST_NESTED_CLAIMS = 60
"""How deeply one claim may rest on others.

Each function, sum and case adds two or three levels, so this allows about twenty within each other.
"""

MOST_SOLVER_MISSES = 40
"""The solver calls in one search that may show nothing.

A claim is asked several times, with more premises each time, so this allows several false leads.
"""

MISSES_OF_NO_ANSWER = 5
"""How many misses it counts if the solver reaches its limit.

That takes far longer than to find a claim false.
"""

SOLVER_SHARE = 10
"""The search gives the solver one part in this many of the work that the kernel gives it.

A query that passes so easily leaves a margin for other versions of Z3, and for cvc5.
"""

WORK_OF_A_MOVE = 100
"""The work charged for trying the moves on one difference, beside their sampling and algebra.

It is about a millisecond.
"""

WORK_OF_AN_ANSWER = 500
"""The work charged for a query that the solver decides.

It is about five milliseconds.
"""

WORK_OF_NO_ANSWER = 10_000
"""The work charged for a query on which the solver reaches its limit.

It is about a tenth of a second.
"""

MOST_HARD_FAILURES = 2
"""The long failed searches for goals of one form, after which such goals get only ordinary work.

Layers repeat, and so does a goal that is beyond the search.
"""

MOST_MONOMIALS = 3000
"""The terms of one product of polynomials.

The expansion goes into a query, and the solver has to repeat it.
"""

MOST_MONOMIALS_UNAIDED = 8
"""The terms that the solver is left to multiply out in a query that has premises too.

Z3 checks a bare polynomial identity of 120 terms in 0.2 s, but can run out of work on 36 among premises.
"""

LONGEST_CHAIN_OF_LAWS = 4
"""The factors over which a law of `inv` or `exp` is carried in one query. Beyond that, each gets a lemma.

cvc5 can run out of work on five.
"""

HIGHEST_SPLIT_POWER = 4
"""The largest n for which `exp(n·a)` is always written as a power of `exp(a)`.

Tanh needs 2, and its double angle 4. A larger n is split only if a sample shows that it is needed.
"""

HIGHEST_MULTIPLE = 16
"""The largest multiple of an exponent or angle that is expanded, and the largest denominator of one.

Each unit is one axiom instance and one degree of the polynomial.
"""

MOST_RELATED_OPERANDS = 10
"""The operands of one function among which a linear relation is sought.

Every subset of up to three is tried, which is about a thousand least-squares fits.
"""

MOST_TERMS_OF_A_RELATION = 3
"""How many operands may be combined to give another.

A term with a reduction is sampled at five points, and the fit needs some to spare.
"""

LARGEST_RATIO_DENOMINATOR = 4096
"""The denominator of the ratio of two operands of a root or an inverse.

The ratio is usually the length of an axis: a mean against a sum.
"""

MOST_FACTORED = 6
"""The comparisons in one claim whose two sides sympy factors.

A division gives three, and each factorisation needs a proof of its own.
"""

MOST_FACTORED_TERMS = 40
"""The terms of a rational function that sympy is asked to factor.

Factoring cannot be interrupted, and the operands of activations and losses have far fewer.
"""

MOST_SPLIT_CLAMPS = 5
"""The maxima and minima in a difference that are taken case by case.

The cases can double with each. Two forms of a clipped function hold four or five between them.
"""

MOST_PAIRINGS = 24
"""The ways of pairing the factors of two products that are tried.

That is every pairing of four reads of one tensor.
"""

MOST_ORDERINGS = 720
"""The orders of a product's factors that are searched for those pairings.

That is every order of six factors.
"""

MOST_TARGET_SUMS = 4
"""The sums whose index space is tried as the one onto which the others are re-indexed.

The widest are tried first, and a narrow one seldom holds the others.
"""

LONGEST_CUT_SUM = 3
"""The length of a sum that may be cut into its terms when nothing else applies.

It covers the taps of a 3-wide kernel and the two parts of a complex number.
"""

LONGEST_PERMUTED_SUM = 1024
"""The length of two sums whose terms are matched by their samples, in any order.

Each term is sampled on its own, and the permutation is written into the certificate.
"""

MOST_BREAKPOINTS = 3
"""The indices at which a sum's body changes that are tried as the ends of a counted interval.

A window clipped by padding has two, and every pair is tried.
"""

LONGEST_TABLE_AXIS = 16
"""The length of an axis of a table of simple numbers whose indices are taken one by one.

A 4 x 4 tile of Winograd's algorithm, flattened, has 16 places.
"""

MOST_TABLE_ENTRIES = 256
"""The entries of such a table.

Each may become a case with queries of its own.
"""

LARGEST_TABLE_DENOMINATOR = 360
"""The size of an entry of such a table, and the denominator of the fraction that it is, or is the root of.

Winograd's F(6, 3) has 1/180. Such fractions are too sparse for random float32 weights all to be near one.
"""

MOST_LINEAR_EQUATIONS = 2000
"""The equations between constants that sympy solves as one system.

A 6 x 6 tile with 4 x 4 outputs gives 576.
"""

MOST_PAIRED = 8
"""The applications of one function, argmaxes, sums or comparisons that are related in pairs.

The premises grow with its square.
"""

LONGEST_ENUMERATED_RANGE = 32
"""The length of a range whose every index may be tried in an argmax, or when unrolling.

Each index is a premise or a lemma. It covers a 5 x 5 window.
"""

MOST_ARGMAX_RIVALS = 24
"""The indices at which nested argmaxes are compared with each other, in one query.

Each adds a case split for the solver. It is enough for a window of windows.
"""

DEEPEST_ARGMAX = 3
"""How many argmaxes within each other are followed.

Spatial pyramid pooling chains three pools.
"""

FEWEST_DIVISIONS_TO_EVALUATE = 6
"""The `div` and `mod` terms from which a claim on static indices is evaluated at each index instead of solved.

Solvers slow sharply beyond a few. An argmax counts as three.
"""

MOST_EVALUATED_INDICES = 1 << 24
"""The indices at which such a claim is evaluated.

numpy handles that many in about the time that a solver takes to give up.
"""

POINTS_DRAWN = 768
"""The sample points drawn for each case of a proof, before those outside the case are dropped.

A case that holds at one index in a hundred still keeps several.
"""

POINTS_KEPT = 48
"""The points at which a term without a reduction is evaluated.

They cost no more than one does, and both branches of a clamp come up.
"""

WIDE_POINTS_KEPT = 2
"""The points at which a reduction over a weight above `LARGEST_WEIGHT_SAMPLED` is evaluated.

One point of a wide attention layer reads millions of elements, and is sampled a hundred times.
"""

COSTLY_POINTS_KEPT = 5
"""The points at which a term with a reduction is evaluated.

Each costs a whole reduction, and different sums almost never agree at even one.
"""

WIDE_SAMPLE_SCALE = 8
"""How far the second half of the points spreads its data. The first half stays within about 1.

The clamps of Relu6 and HardSwish lie within it, so the cases beyond them have points.
"""

ROUNDED_SAMPLE_TOLERANCE = 4e-3
"""The relative error up to which terms seem to cancel while a constant in them may still be rounded.

It is loose enough for constants that were folded in float16.
"""

EXACT_SAMPLE_TOLERANCE = 1e-6
"""The same where no constant may be rounded.

Samples are in float64, so this leaves ten digits for cancellation.
"""

RELATION_TOLERANCE = 1e-5
"""The relative error of a linear relation between samples that is worth a proof.

It allows for float32 constants, and keeps a chance fit by small fractions rare.
"""

SOLVED_TOLERANCE = 1e-11
"""The relative error up to which chosen constants seem to solve an equation exactly.

It lies well between the rounding of float64 and that of float32.
"""

ELEMENTS_A_UNIT = 1000
"""The sampled elements that count as one unit of work.

numpy takes about 10 nanoseconds for one.
"""

SAMPLE_SIZE_BOUNDS = (4, 8, 16, 40, 80, 300, 5000)
"""The bounds on dynamic axes under which sizes to sample at are sought, in turn.

Small sizes are quick, but a network of strides runs only on an image of 32, 64 or 224 pixels.
"""

# == Refutation: work and trials (`refute/`) ==

WORK_TO_SEARCH = 1_000_000
"""The work for one stage of the search for a counterexample.

It is about ten seconds: enough for ten inputs of BERT-base.
"""

WORK_FOR_A_BETTER_WITNESS = WORK_TO_SEARCH // 5
"""The work for a further search, once a difference below the tolerances is confirmed.

The verdict is known by then, and only its witness can improve.
"""

WORK_TO_SHRINK = 400_000
"""The work for making a witness smaller, and confirming it again.

It allows a quick and a careful pass, and their confirmation.
"""

WORK_FOR_ONE_SHRINKING = 150_000
"""The work for one pass that makes a witness smaller.

A plainer witness is a convenience, and is not worth more than two seconds.
"""

WORK_TO_BLAME = 600_000
"""The work for finding the regions that a counterexample is due to.

Each open region is evaluated a few times, so this is about as much as six inputs of BERT-base.
"""

FAILURES_BEFORE_A_WHOLE_TRIAL = 4
"""The failed goals, and fruitless searches for an anchor, after which one ordinary input is tried on the whole pair. If
the outputs differ clearly, the sweep stops.

One fault can cost two or three goals, so four suggest many faults. Models that share hardly a weight are tried
after the first.
"""

NODES_WORTH_SKIPPING = 24
"""The right nodes that must be left for the sweep to stop early.

Fewer are compared in a moment, and the report is then complete.
"""

PLAINEST_TRIALS = 2
"""The inputs that are tried even before those that refuted a goal during the sweep.

They are the ordinary input and one with a mask, and users know their like.
"""

FIRST_TRIALS = 16
"""The inputs that are tried before the search looks within regions.

They cover the main styles and sizes, which show nearly all faults.
"""

FURTHER_TRIALS = 144
"""The inputs that are tried after that.

They repeat each style at several sizes, for faults that need both.
"""

RUNS_TO_CONFIRM = 5
"""The work for confirming the first clear gap, in runs of its input, if less than that is left.

It takes two perturbed runs as a rule, and each costs up to twice a plain one.
"""

TRIALS_FOR_A_CLEARER = 10
"""The inputs that are still tried once a difference below the tolerances is confirmed.

Ten reach the styles with larger and smaller scales, which bring out most small differences.
"""

MOST_UNCONFIRMED = 12
"""The small gaps that may turn out to be rounding, before only clear ones are looked into.

In an ill-conditioned model every input has such a gap, and each costs several runs.
"""

MOST_DRAWS = 12
"""The draws for one input on which the left model runs.

From the third on, each input is left plain by a toss, so twelve try most subsets of three inputs.
"""

MOST_FURTHER_WITNESSES = 3
"""The further inputs on which faults in regions that are not yet blamed are confirmed.

Each costs a confirmation, and changes only the report.
"""

MOST_REGIONS_AMPLIFIED = 8
"""The regions in which a difference below the tolerances is sought.

Layers repeat, so a later region seldom has a new kind of fault.
"""

MOST_HINTS = 12
"""The regions from which hints are taken, and the hints of each kind.

Each hinted number adds two inputs, and more would crowd out the other styles.
"""

MOST_VALUES_HINTING = 20
"""The last values of a failed goal's cone in which numbers are sought.

What is further upstream is mostly shared by both sides.
"""

MOST_HINTED_SIZES = 16
"""The hinted numbers that are tried as the size of an axis.

Each is tried on every axis, and costs a solver query.
"""

MOST_WEIGHTS_COMPARED = 6
"""The left weights with which an altered right one is compared.

An attention layer has four of one shape, and each comparison reads both.
"""

MOST_GOALS_SOLVED = 3
"""The failed goals for which the solver is asked for an input.

Later goals mostly fail because of the first.
"""

MOST_VALUES_SOLVED = 24
"""The values between the inputs and a goal that is put to the solver.

It serves short element-wise chains; a longer one is seldom linear.
"""

MOST_TERMS_SOLVED = 120
"""The subterms of such a goal.

The solver answers a linear question of this size within its small effort.
"""

WIDEST_LIFTED_ROW = 128
"""The elements of an inner row that is driven towards zero by changing the input.

Each element costs one run of the left model.
"""

NEWTON_STEPS = 6
"""The steps for reaching one scale of such a row.

With one Jacobian for all steps, a row that has not converged by then does not.
"""

RANDOM_DRAWS = 16
"""The draws that show an output to be random in one model alone.

Equal distributions then pass for unequal ones with a chance of at most 2^-32.
"""

MOST_SPECIALISATIONS = 5
"""The choices of fixed sizes at which a pair with opaque nodes is analysed anew.

They are the usual sizes, and each of up to four axes at its least.
"""

MOST_NODES_SPECIALISED = 1500
"""The nodes of a pair that is analysed anew at fixed sizes.

Five analyses of a larger pair take longer than the comparison did.
"""

TRIALS_AT_FIXED_SIZES = 12
"""The inputs that are tried at each such choice.

They cover the main styles; the sizes do not vary.
"""

RISKY_CONE = 8
"""The values of a goal's cone from which it is tried on real inputs first, if one of its right nodes may refuse some
data.

The prover refutes nothing, and on a larger false goal it spends longer than the inputs take.
"""

WORK_TO_PROBE_KEPT_INPUTS = 400_000
"""The work for trying one goal of the sweep on the inputs that are at hand.

The first goal may need the whole left model to be run.
"""

WORK_TO_PROBE_NEW_INPUTS = 40_000
"""The work for trying one goal on new inputs, or for confirming its gap.

It is what an ordinary proof may take, which is what it saves.
"""

TRIALS_OF_A_PROBE = 24
"""The new inputs on which one goal is tried.

They cover every style once.
"""

MOST_FRUITLESS_PROBES = 6
"""The goals in a row that are tried on new inputs in vain, before no more are.

A pair that is right but hard would otherwise pay for each of its layers.
"""

RUNTIME_TRIALS = 48
"""The inputs that `--use-runtime` tries.

They cover every style once, and the sizes that the hints give.
"""

RUNTIME_SECONDS = 60
"""The seconds that `--use-runtime` takes, without a time limit that is sooner.

A model may be slow, or loop for ever, and onnxruntime's work cannot be counted.
"""

# == Refutation: sizes and memory (`refute/`) ==

LARGE_MODEL = 8_000_000
"""The stored numbers above which a witness is not shrunk, and only clear gaps are confirmed.

From here on, a pass over the weights takes a good part of a second.
"""

LARGE_TENSOR = 1 << 19
"""The elements of a tensor above which only windows of the models' tensors are computed.

Below it, computing everything is quicker than finding out what is needed.
"""

WINDOW_ELEMENTS = 1 << 16
"""The elements in which two large tensors are compared. An element that reduces more than this is compared alone.

It holds a patch of 16 by 16 in each of 256 channels.
"""

WINDOW_SIDE = 16
"""The places that a window keeps along an axis that it cuts.

Half are at each end, which is more than the usual kernels and paddings reach.
"""

POINTS_AT_ONCE = 1 << 20
"""The elements of a value that are computed in one piece.

Each subterm is held for all of them, at 8 MB apiece.
"""

ELEMENTS_AT_ONCE = 1 << 23
"""The elements of an array within a reduction, above which the value is computed in pieces.

It is 64 MB, and holds the unfolded input of any convolution of ResNet-50.
"""

ELEMENTS_OF_ONE_REDUCTION = 1 << 25
"""The elements that one element of a value may reduce.

They cannot be taken in pieces, and with their perturbation they fill a gigabyte.
"""

BYTES_OF_A_RUN = 768 << 20
"""The bytes of all values that one evaluation holds.

Both sides of ResNet-50 take about 500 MB in float64.
"""

ELEMENTS_OF_A_TRIAL = 30_000_000
"""The elements of all left values at the sizes that are tried, unless the smallest sizes have more.

They take 240 MB, and about a second.
"""

USUAL_DYNAMIC_ELEMENTS = 256
"""The product of an input's dynamic axes at the usual sizes, as far as the model allows.

Four axes keep sizes of their own, and the cost of more does not grow exponentially.
"""

LONGEST_AXIS_TRIED = 1 << 20
"""The size that a hint may give to a dynamic axis.

It is beyond the longest table of positions in common models.
"""

LARGEST_RANDOM_INPUT = 1 << 20
"""The elements of an input that are all drawn. A larger one repeats a short sequence.

It then takes hardly any memory, and its witness compresses well.
"""

LARGEST_BESIDE_A_MASK = 100
"""The magnitude of a float in a counterexample under `masks saturate`.

The claim leaves out scores that outweigh a mask of -10000, and a product of two larger inputs could.
"""

LARGEST_INPUT = 1 << 28
"""The elements of all inputs together, and of any axis. A pair that needs more is not searched.

Its witness would take more than a gigabyte to replay.
"""

LARGEST_OVERFLOW_INPUT = 1 << 24
"""The elements of an input that shows a false declaration to overflow a buffer in onnxruntime.

That input is written out in full, and this is 64 MB of float32.
"""

LARGEST_SHAPE = 1 << 44
"""The elements of any shape that is looked at, or of the index space of a reduction.

A size may follow from the data, and numpy cannot describe a shape near 2^63.
"""

LARGEST_INDEX = 1 << 22
"""The bound of an integer input that is found by bisection. An input that takes more is no index.

No vocabulary is larger.
"""

USUAL_ROUNDS = 5
"""The rounds of a loop whose count is an input, unless a hint names more.

A fault in what a loop carries shows in the second round, and each round costs a run of its body.
"""

LARGEST_THINNED = 256
"""The elements of an input in which shrinking sets parts to zero.

Nobody reads a larger witness element by element.
"""

# == Refutation: rounding or a fault (`refute/`) ==

CLEAR_RELATIVE_GAP = 4e-3
"""The relative part of the gap from which a difference is clear.

It is four times the usual relative tolerance of a test, so that a replay shows the difference.
"""

CLEAR_ABSOLUTE_GAP = 4e-4
"""The absolute part of that gap.

It is four times the usual absolute tolerance.
"""

FAINTEST_RATIO = 2e-4
"""The share of a clear gap below which a gap at an output is not looked into.

It is about ten roundoffs of a value near 1. Less is left to the search within regions.
"""

SMALL_GAP = 1e-3
"""The relative gap of a region up to which it may be a difference below the tolerances.

A larger gap that does not reach the outputs is made up for downstream, so the anchor was wrong.
"""

EXCUSABLE_GAP = 16 * 2.0**-24
"""The relative gap up to which rounded constants may explain it.

It is the most that a proof may excuse in a stored constant that holds no sine and no long sum.
"""

MARGIN_OVER_NOISE = 3
"""The factor by which a gap must exceed the largest change that perturbations cause.

A few perturbations underestimate the worst rounding, though seldom by half.
"""

ROUGH_PERTURBATIONS = (128, 2)
"""The units of roundoff and the mirrored pairs of the perturbations that are tried first.

A gap that outlasts far more than any rounding needs few samples.
"""

FINE_PERTURBATIONS = (4, 6)
"""The same for a gap that does not outlast those.

Library functions are off by up to four units, and a closer call needs more samples.
"""

PERTURBATIONS_IF_UNSTABLE = 24
"""The mirrored pairs, if a perturbation changes an index or a truth value.

What hangs on several ties, as the middle of a ranking does, may stay put for a few by chance.
"""

MANY_DIFFERENCES = 256
"""The differing elements from which one pair of rough perturbations is enough.

So many elements sample the noise well in a single run.
"""

WEIGHTS_OF_A_CONVERSION = 4
"""The weights that must change their type for a pair to count as a conversion, in which no further anchors are sought.

Fewer may be a stray cast in a model that is otherwise the same.
"""

RUNTIME_NUDGES = 4
"""The last-bit changes of an input by which `--use-runtime` measures the left model's noise.

Two move all elements up or down, and two move them at random.
"""

RUNTIME_MARGIN = 100
"""The factor by which a gap in onnxruntime must exceed that noise.

Rounding in every layer adds up to more than a change of the input alone causes.
"""

# == Diagnosis (`diagnose/`) ==

SECONDS_TO_SUGGEST = 15
"""The seconds spent on checking flags to suggest, or twice what the comparison took, if that is more.

Each suggestion is a whole proof, so it takes about as long as the comparison did.
"""

SECONDS_TO_SUGGEST_SERVING = 120
"""The same for a decoder with a cache.

Its comparison stops at the first layer that differs, so that time says little about a proof of all layers.
"""

MOST_TOKENS_SERVED = 1 << 24
"""The greatest length at which a decoder's run conditions and masks are examined, for a claim about serving.

Beyond it, float32 does not hold every position exactly.
"""

MOST_BOUNDS_ON_LENGTHS = 8
"""The comparisons of a position or a length with a number that are examined, to find the width of a window.

All layers repeat the same few.
"""

MOST_WINDOWS = 2
"""The widths of windows that are tried as a bound on the length of a served sequence.

Each costs a proof. A model has a window, a switch to other rotary tables, or both.
"""

WORK_TO_NARROW = 600_000
"""The work for guessing the assumptions under which a difference goes away.

It allows a few inputs for each of a dozen guesses, on the first layers of a large model.
"""

MOST_REGIONS_NARROWED = 4
"""The regions, each of other operators, on which such guesses are tried.

One optimizer seldom makes more kinds of conditional rewrite.
"""

MOST_ASSUMPTIONS_TRIED = 8
"""The assumptions that are guessed together.

A longer list of flags is of no use to anyone.
"""

MOST_REGIONS_IN_EXPERIMENTS = 4
"""The rejected regions whose cause is sought by trying other attributes.

Later ones mostly repeat them.
"""

MOST_NODES_IN_EXPERIMENTS = 12
"""The right nodes of such a region.

All nodes after the changed one are analysed again for each experiment.
"""

MOST_EXPERIMENTS = 60
"""The values of attributes that are tried in one region.

They cover all permutations of four axes, and a few values of each attribute of an attention node.
"""

MOST_REGIONS_WRITTEN_OUT = 400
"""The regions whose identities the report writes out.

In any real model, further ones repeat them.
"""

RETRAINED_SHARE = 0.8
"""The share of the weights, by size, that must differ between models of one structure, to suggest another training run.

Training may leave a few layers frozen, and no faulty rewrite changes so many while it keeps every node.
"""
