"""PuzzleFusion++'s own autoencoder and denoiser: the `paper` preset."""
