"""The Study: the rules for plans, imports, visitors and gain."""
