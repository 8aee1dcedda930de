"""`preshape info`."""

import platform

from preshape import __version__, files
from preshape_cli.flags import as_flags
from preshape_cli.reporter import print_result


def info() -> None:
    """Show the versions in use, and which devices work on this machine.

    Example:

    preshape info
    """
    found = files.info()
    print_result(f"preshape {__version__}")
    print_result(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    print_result(f"Usable cores: {found.cores}")
    for title, rows in (
        ("Devices (--device)", found.devices),
        ("Libraries", found.libraries),
        ("Frameworks matched, whatever is installed", found.frameworks),
    ):
        print_result("")
        print_result(title)
        for name, value in rows.items():
            print_result(f"  {name:<12} {as_flags(value)}")
