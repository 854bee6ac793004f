"""TCP, UDP and Unix sockets to listen on."""
