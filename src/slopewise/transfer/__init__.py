"""A History in, a Transfer out. One file per learner."""
