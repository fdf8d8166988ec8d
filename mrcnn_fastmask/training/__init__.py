"""The batch feed: the host's seven inputs, built without a dense mask."""
