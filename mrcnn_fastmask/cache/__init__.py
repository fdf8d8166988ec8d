"""The disk cache. It knows keys and renderings, and nothing of formats."""
