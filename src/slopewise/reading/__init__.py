"""Reading users' files and data frames into a History."""
