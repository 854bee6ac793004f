"""The live engine. A `Stream` is a `Fleet` of one."""
