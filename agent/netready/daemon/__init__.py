"""`netready run`: the wiring, the loops and the HTTP routes."""

from netready.daemon import lean

lean.import_aiohttp()
lean.shrink_tls_buffers()
