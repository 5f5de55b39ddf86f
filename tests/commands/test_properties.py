"""Java properties files, as --ts-config and a worker read them."""

import pytest

from framelane.handlers.torchserve.server_settings import (
    ServerSettings,
    read_properties,
    write_properties,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\r\nb 2\rc = 3\n d\n", {"a": "1", "b": "2", "c": "3", "d": ""}),
        ("url: http://h/?a=b", {"url": "http://h/?a=b"}),
        (r"a\:b\ c=x\\.y\:\u00e9\ud83d\ude00\t", {"a:b c": "x\\.y:é😀\t"}),
        ("a=1,\\\r\n    #2\nb=\\\\\nc=3\\", {"a": "1,#2", "b": "\\", "c": "3"}),
        ("# a=1 \\\nb=2\n  ! c=3", {"b": "2"}),
        (r"a=\ \b", {"a": " b"}),
    ],
)
def test_properties_are_read_as_java_reads_them_and_written_back(text, expected):
    assert read_properties(text) == expected
    assert read_properties(write_properties(expected)) == expected
    assert write_properties(expected).isascii()


def test_a_broken_escape_is_refused():
    with pytest.raises(ValueError, match="four hex digits"):
        read_properties(r"folder=C:\users")


def test_a_worker_sees_a_limit_given_with_a_colon():
    assert ServerSettings.of(read_properties("max_response_size: 1000")).reply_bytes == 1000
