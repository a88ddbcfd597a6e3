"""The Bandit and its snapshot."""
