"""One module for each optimizer. Only the optimizer's own process imports it.

Each has `VERSION`, and two functions that take the tool's variant, such as `extended`, or "":

- `passes(variant)`: the names of all that can be turned off, each independent of the others. Single rewrites come
  first, and passes that much else relies on last, since the search prefers to turn off an earlier one.
- `run(source, variant, off)`: the optimized model, with all its data inside. `source` is a copy, in a folder that
  may be written to.
"""
