"""Episodes and cycles: the rules that batch calls and the recorder share."""
