"""The browser's side: HTML made from the state goes there, and the user's gestures come back."""

from ascend_lab.widgets.page.widget import Actions, Gesture, Page, render

__all__ = ["Actions", "Gesture", "Page", "render"]
