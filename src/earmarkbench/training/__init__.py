"""Training of the compact host, Smark and AlignMark."""
