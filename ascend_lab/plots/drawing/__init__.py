"""What the plots share: colours, text that fits, hover texts, and SVG."""
