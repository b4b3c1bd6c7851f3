"""Judging a recording's figures, comparing them with earlier ones, and showing them."""
