"""The values of the causal conv at native speed, each core's chunks as the tiling cuts them."""
