"""From the frames of a request to the inputs of a model."""
