"""Finding a Java that TorchServe runs on."""

from __future__ import annotations

import os
import re
import shutil
import subprocess

from ....common.errors import UserError

_ADVICE = "install one (on Debian or Ubuntu: apt-get install default-jre-headless) or set JAVA_HOME"


def find_java() -> tuple[str, int]:
    """The program and its major version."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(os.path.join(home, "bin", "java") if home else "java")
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on PATH"
        raise UserError(f"TorchServe needs Java 17 or later, and there is none {where}; {_ADVICE}")
    said = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    found = re.search(r'version "(\d+)', said)
    if not found or int(found[1]) < 17:
        raise UserError(f"TorchServe needs Java 17 or later, and {java} is older; {_ADVICE}")
    return java, int(found[1])
