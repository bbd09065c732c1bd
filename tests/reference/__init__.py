"""Each algorithm in plain NumPy, written from its definition and with no thought for speed."""
