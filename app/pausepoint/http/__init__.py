"""Routes, authentication and limits. No rule about pauses lives here."""
