"""The program view of conv3d: its instructions on the core runtime."""
