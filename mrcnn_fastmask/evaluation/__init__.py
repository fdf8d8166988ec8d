"""Holding a model's results against the labels: COCO's AP, and where the two disagree."""
