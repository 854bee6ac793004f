"""One synchronous pipeline for replay and live use, and the asyncio shell that feeds it."""
