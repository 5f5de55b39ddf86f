"""What runs the workers: TorchServe or Ray Serve."""
