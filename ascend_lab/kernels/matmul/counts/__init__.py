"""The counts view of the matmul: what each core does, and how long that takes."""
