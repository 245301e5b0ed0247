"""Cactus. As it ships, it hands hard requests to a cloud model and sends telemetry."""

from pathlib import Path

from benchtest.chat.target import Quirks
from benchtest.frameworks.adapter import Adapter, Command, SelfReport, Start
from benchtest.frameworks.inspection import Inspector, Sighting
from benchtest.frameworks.options import Option
from benchtest.frameworks.server import LaunchSpec
from benchtest.models.model import Model, Sequences
from benchtest.models.stores import expand


class Cactus(Adapter):
    id = "cactus"
    name = "Cactus"
    port = 7010
    repository = "cactus-compute/cactus"
    program_name = "cactus"
    places = ("~/.local/bin/cactus",)
    process_names = r"cactus(\.cli)?"
    install_command = "uv tool install cactus-compute"
    download_command = "cactus download ORG/NAME"
    package = "cactus-compute"
    formats = ("cactus",)
    has_cache = switches_cache = False  # its server resets the model before each request
    private_home = True  # it makes ~/.cactus, takes the cloud key from there, and keeps telemetry on disk
    own_variables = ("CACTUS_",)
    options = (
        Option(
            "backend",
            "Where the model runs.",
            ("CPU", "Metal"),
            arguments={"CPU": ("--backend", "cpu"), "Metal": ("--backend", "metal")},
        ),
        Option(
            "compact_at",
            "The tokens at which it drops half of its KV cache; 0 for never.",
            (4096, 0),
            default=4096,
            lossy=(4096,),
            variables=("CACTUS_KV_COMPRESS_AT",),
        ),
    )

    def environment(self, spec: LaunchSpec, port: int) -> dict[str, str]:
        """The engine reads these itself, so they hold under a `start_cmd` that lacks the flags."""
        return {"CACTUS_DISABLE_CLOUD_HANDOFF": "1", "CACTUS_NO_CLOUD_TELE": "1"}

    def store_roots(self) -> tuple[Path, ...]:
        return (expand("~/.cache/cactus/weights"),)

    def sequences_held(self, model: Model, asked: Sequences) -> Sequences:
        return Sequences()

    def command(self, start: Start) -> Command:
        argv = (str(start.program), "serve", str(start.model.path), *start.address_flags)
        notes = ["Cactus has no prompt cache, takes no seed, and cannot be given a context size."]
        if start.spec.parallel > 1:
            notes.append("Cactus serves one request at a time.")
        return Command((*argv, "--no-cloud-handoff", "--no-cloud-tele"), start.model.path.name, tuple(notes))

    def quirks(self, spec: LaunchSpec | None) -> Quirks:
        return Quirks(
            may_speak=(),
            thinking_on={"reasoning_effort": "medium"},
            thinking_off={"reasoning_effort": "none"},
            always_says_stop=True,
        )

    def self_report(self, log: str, inspector: Inspector, spec: LaunchSpec) -> SelfReport:
        """It names a backend only when it cannot have the one that was chosen."""
        return SelfReport({"backend": "auto"} if "not available; using auto" in log else {})

    def look(self, inspector: Inspector) -> Sighting | None:
        """It says neither what it holds nor whether hand-off is on, so a running one is not reused."""
        return Sighting() if inspector.owned_by("cactus") else None
