"""Who is asking: tokens, their claims, and the identity provider that issues them."""
