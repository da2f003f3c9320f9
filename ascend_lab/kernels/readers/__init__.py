"""What a kernel registers so that logs, profiles and spreadsheets can name it. `formats/` opens the files."""
