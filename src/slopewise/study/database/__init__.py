"""All of a study's SQL."""
