"""The pages on which an analyst runs a study."""
