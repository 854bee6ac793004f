"""Compile every kernel into the cache now, unless they came compiled."""

import argparse
import logging
import tempfile

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "STREAMHMM_CACHE_DIR names the cache's folder."


def execute(args: argparse.Namespace) -> int:
    from streamhmm.kernels.runtime import cache, loader
    from streamhmm.kernels.runtime.ahead import every_routine

    if loader.VARIANT:
        addresses = [each.address for each in every_routine()]
        log.info("%d kernels came compiled, in the %s variant", len(addresses), loader.VARIANT)
        return 0
    folder = cache.safe_folder()
    try:  # elsewhere an unwritable cache is passed over, but here it is the whole job
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None
    addresses = [each.address for each in every_routine()]
    log.info("%d kernels are ready in %s", len(addresses), folder)
    return 0
