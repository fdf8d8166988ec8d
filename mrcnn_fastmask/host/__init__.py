"""The only code that knows the Mask R-CNN hosts: matterport's, and the forks that keep its inputs."""
