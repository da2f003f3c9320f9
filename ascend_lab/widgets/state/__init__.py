"""The user's work, and how it changes. Nothing here knows the page."""
