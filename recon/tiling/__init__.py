"""One model as many: tiles, and the processes that solve them."""
