"""What all views of the matmul share: its sizes, the order of its tiles, its copies, its buffers and its rules."""
