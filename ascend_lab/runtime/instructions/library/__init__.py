"""The high-level API: calls that the vendor's library builds from several instructions."""
