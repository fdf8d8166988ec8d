"""All that knows matterport's Mask R-CNN and its forks: their config, their batches, and `accelerate`."""
