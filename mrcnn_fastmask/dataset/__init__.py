"""The matterport-shaped facade over formats, the cache and validation."""
