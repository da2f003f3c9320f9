"""What all views of the causal conv share: the split over cores, the state slots and the rules."""
