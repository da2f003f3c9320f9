"""The forms in which users give a causal conv: a config, the operator's tensors, or new lengths."""
