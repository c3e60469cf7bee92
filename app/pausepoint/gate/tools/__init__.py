"""Running claimed calls' functions, and carrying what they publish and return."""
