"""The causal conv in logs, profiles, spreadsheets and model configs."""
