"""From a prior and counts to a belief, and from that to a verdict, for many episodes at once.

Everything here is NumPy, over a leading axis of episodes. The episodes of one call have equally many arms, and an
episode's result never depends on which others are in the call.

Shapes: E episodes, K arms, T periods, P parts of a prior, R factors, D draws.
"""
