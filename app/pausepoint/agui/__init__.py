"""The AG-UI wire: reading a request and writing a stream."""
