"""What a step returns."""

Pick = tuple[int, int, int]  # the arm, how many rounds to hold it, and why
BEST, PROMISING, UNTRIED, GUARD = range(4)
