"""The search for a best setting: a Gaussian process over scores, guided by past episodes."""
