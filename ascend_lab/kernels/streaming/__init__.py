"""What fill and elementwise share: a flat tensor dealt to cores in 32-byte blocks, and streamed through UB in tiles."""
