"""Train, validation and test sets with no significant homology between them."""
