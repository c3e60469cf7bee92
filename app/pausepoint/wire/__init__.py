"""Reading JSON from outside, and the AG-UI messages that clients and remote agents both send."""
