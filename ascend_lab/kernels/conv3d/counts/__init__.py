"""The counts view of conv3d: each core's work and predicted time, in closed form."""
