"""Threads, processes, locks and late imports."""
