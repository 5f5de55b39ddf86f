"""Video: learn the frames without decoding, then decode only what the wanted ones need."""
