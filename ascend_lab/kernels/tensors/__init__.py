"""Tensors on the host: their descriptions, example values and float formats."""
