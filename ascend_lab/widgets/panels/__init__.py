"""The forms that open above the tabs, one at a time."""
