"""The kernel protocol, and one folder for each kernel that implements it."""
