"""Run records, their store, and what is concluded from them."""
