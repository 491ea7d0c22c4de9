"""A working directory from outside: what is left and what it will cost, how it is going, and what can be deleted."""
