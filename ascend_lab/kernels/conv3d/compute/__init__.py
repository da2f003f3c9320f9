"""The compute view of conv3d: its values, at native speed."""
