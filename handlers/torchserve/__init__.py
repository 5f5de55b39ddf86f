"""The Handler, and all else that knows of TorchServe."""
