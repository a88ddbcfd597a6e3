"""What a step returns."""

Pick = tuple[int, int, int]  # the arm, how many rounds to hold it, and why

# The reasons for a pick.
BEST = 0  # the arm leads
PROMISING = 1  # it may be the best
UNTRIED = 2  # it has too few pulls to judge by
GUARD = 3  # it is checked in case the transfer is wrong about it
