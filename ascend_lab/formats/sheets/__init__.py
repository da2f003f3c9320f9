"""Users' spreadsheets: layers, request lengths and measured times."""
