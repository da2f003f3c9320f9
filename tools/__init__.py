"""Programs for developers. They work only in a checkout, and are not in the wheel."""
