"""Conv3d in logs, profiles and spreadsheets."""
