"""Checks that the installed streamhmm serves each page and every file that the page needs."""

import re
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

get = build_opener(ProxyHandler({})).open
command = ["streamhmm", "run", "tcp://:0", "--model", sys.argv[1], "--no-state", "--http", "0"]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
    try:
        url = next(line.split()[1] for line in run.stderr if line.startswith("dashboard: "))
        pages = b"".join(get(url + page).read() for page in ("", "sensor", "alarms")).decode()
        files = re.findall(r'static/[^"]+', pages)
        assert "static/chart.js" in files
        for path in files:  # which grows by the modules that each imports
            named = re.findall(r'from "\./(.+?)"', get(url + path).read().decode())
            files += {f"static/{name}" for name in named} - {*files}
        assert "static/live.js" in files
        assert all(get(url + path).read() for path in ["metrics", "data/timeline", "api/alarms"])
    finally:
        run.terminate()
