"""At what cost does a watermark break? A search over each attack's strength."""
