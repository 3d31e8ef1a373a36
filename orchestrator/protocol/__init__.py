"""Text to values and back: tags, amounts, times. No I/O."""
