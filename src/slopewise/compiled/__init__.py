"""Plumbing for kernels: the cache, threads, random numbers and small linear algebra."""
