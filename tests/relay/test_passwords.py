"""A camera's password works however it is written, and is never printed however it is mistyped."""

import random
from urllib.parse import unquote, urlsplit

import pytest
from typer.testing import CliRunner

from uw_restore_tools.cli import app
from uw_restore_tools.relay.passwords import rtsp_location, shown

OUT = "udp://127.0.0.1:9"
ADDRESS = "rtsp://admin:S3cret@127.0.0.1:9/main"
MISTYPED = [
    "rtsp:/admin:S3cret@127.0.0.1:9/s",
    "rtsp//admin:S3cret@127.0.0.1:9/s",
    "rtsp:\\\\admin:S3cret@127.0.0.1:9\\s",
    "rstp://admin:S3cret@127.0.0.1:9/s",
    "admin:S3cret@127.0.0.1:9/s",
    "admin:S3cret://x@127.0.0.1:9/s",
    "127.0.0.1:9/user=admin&password=S3cret",
    "127.0.0.1:9/S3cret/live",
    "udp://admin:S3cret@127.0.0.1:9/s",
    "udp://admin:S3cret",
    "udp://127.0.0.1:9?passphrase=S3cret",
    "http://127.0.0.1:9/video.cgi?pwd=S3cret",
    f"'{ADDRESS}'",
]


@pytest.mark.parametrize(
    "text",
    [
        *MISTYPED,
        ADDRESS,
        "rtsp://127.0.0.1:9/user=admin_password=S3cret_channel=1.sdp",
        "rtsp://127.0.0.1:9/live?token=a@S3cret.b",
        "rtsp://admin:S3cret",
        "rtsp://admin:S3cret/127.0.0.1",
        "rtsp://admin:x@S3cret.b",
        "rtsp://admin;S3cret@127.0.0.1",
        "rtsp://admin:S3cret#127.0.0.1:9/s",
    ],
)
def test_only_the_host_is_shown(text):
    assert "S3cret" not in shown(text)


@pytest.mark.parametrize("text", ["dive 1.mp4", "C:\\dives\\a.mp4", "udp://127.0.0.1:99999", "udp:/127.0.0.1:5600"])
def test_what_holds_no_secret_is_shown_whole(text):
    assert shown(text) == text


@pytest.mark.parametrize(
    "arguments",
    [
        *([text, OUT] for text in MISTYPED),
        [OUT, ADDRESS],
        [OUT, OUT, ADDRESS],
        ["rtsp://admin:two", "words", "S3cret", "more@127.0.0.1:9/s", OUT],
        ["rtsp://admin:two", "S3cret@127.0.0.1:9/s"],
        [OUT, OUT, "--bitrate", ADDRESS],
        [OUT, OUT, f"--strength={ADDRESS}"],
        [OUT, OUT, "--lock", ADDRESS],
        [OUT, OUT, "--panel", ADDRESS],
        [f"--input={ADDRESS}", OUT],
    ],
)
def test_no_mistake_prints_it(arguments):
    result = CliRunner(env={"COLUMNS": "500"}).invoke(app, ["relay", *arguments])
    assert result.exit_code in (1, 2) and "S3cret" not in result.output + str(result.exception)


@pytest.mark.parametrize("seed", range(5))
def test_any_password_reaches_ffmpeg_whole(seed):
    dice = random.Random(seed)
    for _ in range(200):
        password = "".join(dice.choices("ab12#?/@:&+ []é!$", k=dice.randint(1, 9)))
        host, path = dice.choice(["10.0.0.7", "10.0.0.7:554", "camera.local:8554"]), dice.choice(["/main", "/a?b=c@d"])
        parts = urlsplit(rtsp_location(f"admin:{password}@{host}{path}"))
        assert (unquote(parts.password), parts.netloc.rpartition("@")[2]) == (password, host)
        assert shown(f"rtsp://admin:{password}@{host}{path}") in (f"rtsp://{host}", "rtsp://(hidden)")


@pytest.mark.parametrize("rest", ["admin:a%23b@camera/main", "10.0.0.7:554/user=a&password=b@c", "camera:554/main"])
def test_an_address_that_is_right_already_is_left_alone(rest):
    assert rtsp_location(rest) == f"rtsp://{rest}"
