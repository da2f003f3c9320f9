"""What a trace shows beyond its times: its events, waits, memory in use, and the tiles at each step."""
