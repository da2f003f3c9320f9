"""The explorer's tabs. Only the one in front does any work."""
