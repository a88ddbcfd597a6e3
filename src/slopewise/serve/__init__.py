"""A study behind HTTP: parse, call, answer."""
