"""zipoverlay beside its peers. Run it with `scripts/bench`; README.md here says how to extend it.

A *scenario* is a piece of work. Each *contender* does it once a *round*, in turns, and must come up
with the same *evidence*. The scenario returns *rows*: samples for each contender, and targets.
"""
