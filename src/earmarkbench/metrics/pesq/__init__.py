"""PESQ: ITU-T P.862, with the mappings of P.862.1 (narrow-band) and P.862.2 (wide-band)."""
