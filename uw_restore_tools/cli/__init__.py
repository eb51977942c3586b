"""The `uw-restore` command."""

from uw_restore_tools.cli.bag import bag
from uw_restore_tools.cli.bench import bench
from uw_restore_tools.cli.command import make_app, run, version_option
from uw_restore_tools.cli.doctor import doctor
from uw_restore_tools.cli.engine import build
from uw_restore_tools.cli.enhance import enhance
from uw_restore_tools.cli.preview import preview
from uw_restore_tools.cli.relay import RelayCommand, relay
from uw_restore_tools.cli.stills import stills

app = make_app("Restore underwater photos, videos and rosbags.")
app.callback()(version_option)
for command in (enhance, bag, preview, stills, relay, doctor, bench):
    app.command(cls=RelayCommand if command is relay else None)(command)
engine = make_app("TensorRT engines.")
engine.command()(build)
app.add_typer(engine, name="engine")


def main() -> None:
    run(app)
