"""Calling the code that users wrote, and caching its results although we cannot see what it reads."""
