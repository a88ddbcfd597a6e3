"""All that is particular to radio links: the Fleet, its policy, the clock, hints and changes."""
