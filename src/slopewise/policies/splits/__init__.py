"""How the default policy splits a batch of trials, for many episodes at once. It is NumPy, and compiles nothing.

Shapes are those of `inference`.
"""
