"""Where the product's own code lies."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = sorted(marker.parent.name for marker in ROOT.glob("*/py.typed"))
