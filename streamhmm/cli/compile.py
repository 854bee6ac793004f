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

    where = f"came compiled, in the {loader.VARIANT} variant"
    if not loader.VARIANT:
        where = f"are ready in {(folder := cache.safe_folder())}"
        try:  # elsewhere an unwritable cache is passed over, but here it is the whole job
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(folder)) from None
    log.info("%d kernels %s", len([each.address for each in every_routine()]), where)
    return 0
