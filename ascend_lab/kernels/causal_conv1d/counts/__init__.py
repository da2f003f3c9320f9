"""The counts view of the causal conv: each core's events and predicted time, in closed form."""
