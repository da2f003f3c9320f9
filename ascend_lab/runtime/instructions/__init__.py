"""The instructions that a kernel issues: copies, vector calls, the cube's, and flags."""
