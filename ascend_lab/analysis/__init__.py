"""The verbs. They work alike for every kernel, keep no state and never change their arguments."""
