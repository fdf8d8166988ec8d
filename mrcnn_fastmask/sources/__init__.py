"""Where samples come from. All that lies above reads a dataset through the `Source` that `as_source` gives."""
