"""CHAP records: writing, reading, verifying and exporting them."""
