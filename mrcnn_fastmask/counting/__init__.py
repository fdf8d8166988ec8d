"""Counting pixels per label, on the CPU or a GPU, behind one interface."""

BACKENDS = ("auto", "numpy", "tensorflow", "torch")
