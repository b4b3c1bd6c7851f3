"""The default denoiser, which proposes poses for all the pieces at once."""
