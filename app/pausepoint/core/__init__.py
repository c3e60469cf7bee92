"""What a pause is and how it is answered. Nothing here does I/O."""
