"""Speed, memory and accuracy beside the peers. `make bench` runs it; docs/ has the method."""
