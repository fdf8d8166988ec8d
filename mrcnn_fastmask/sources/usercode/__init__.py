"""Caching the results of code that users wrote, of which we cannot see what it reads."""
