"""What fill and elementwise share: a flat tensor, dealt to the cores and streamed through UB in tiles."""
