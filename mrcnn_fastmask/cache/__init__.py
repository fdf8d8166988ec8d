"""The disk cache. It knows recipes and renderings, and nothing of formats."""
