"""The environment of a Ray head node that is started here. Usable before Ray is imported."""

import atexit
import secrets
import site
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

# Ray reads this as it is imported, on Linux too. A head node then listens on loopback alone.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def quiet_head() -> dict[str, str]:
    """Variables for starting a head node that calls nobody.

    Even with usage statistics off, it asks the metadata services of three clouds where it is
    running, unless its home folder describes the cluster.
    """
    return ON_LOOPBACK | {
        "HOME": _home().name,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
    }


@cache  # Ray reads the token once a process
def _home() -> TemporaryDirectory[str]:
    home = TemporaryDirectory(prefix="pipeline-ray-")
    atexit.register(home.cleanup)
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    token = Path(home.name, ".ray", "auth_token")  # or Ray would make one, and announce it
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex())
    return home
