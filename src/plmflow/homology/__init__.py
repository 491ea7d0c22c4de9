"""Search programs behind one interface, and the store of their hits."""
