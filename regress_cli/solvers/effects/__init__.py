"""The parts of `fixed_effects.absorb_effects`: the design of the effects, its rank, two solvers."""
