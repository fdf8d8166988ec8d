"""Writing any dataset in an annotation format, with its images and the config that reads it back."""
