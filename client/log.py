"""The logger of the client and of `watch`."""

import logging

from ..common.terminal import printable_record

log = logging.getLogger("framelane.client")
# Its warnings quote file names and the server, and by default they go to the terminal.
log.addFilter(printable_record)
