"""Finding faults in a data set before training does."""
