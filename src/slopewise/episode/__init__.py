"""The episode core: it takes records, and gives decisions and explanations."""
