"""TorchServe's settings, as --ts-config gives them."""

import pytest

from framelane.common.errors import UserError
from framelane.server.engines.torchserve.jvm import properties_for


def test_a_windows_path_in_the_settings_is_refused_with_the_way_out(tmp_path):
    (config := tmp_path / "own.properties").write_text(r"folder=C:\users")
    with pytest.raises(UserError, match="write a backslash as"):
        properties_for(None, config)
