"""oMLX. It saves its flags for good, so it runs on a base path and a HOME that are thrown away."""

from __future__ import annotations

import json
import re
from pathlib import Path

from benchtest.chat.target import Json, Quirks
from benchtest.files import write_atomic
from benchtest.frameworks.adapter import Adapter, Command, Start
from benchtest.frameworks.peer import Loaded, Peer, Sighting, count, dig, objects, text
from benchtest.frameworks.server import Order
from benchtest.home import Home
from benchtest.models.model import Model

# The RAM cache is off unless it has a size. It gets room for one whole context, and at least this.
MIN_HOT_CACHE_GB = 4


class Omlx(Adapter):
    id = "omlx"
    name = "oMLX"
    port = 7001
    repository = "jundot/omlx"
    program_name = "omlx"
    install_command = "brew tap jundot/omlx https://github.com/jundot/omlx && brew install jundot/omlx/omlx"
    package = "omlx"
    apple_only = True
    takes_draft = True
    private_home = True  # each start rewrites a file in ~/.omlx/bin
    own_variables = ("OMLX_",)

    def places(self, home: Home) -> tuple[Path, ...]:
        return (Path("/Applications/oMLX.app/Contents/MacOS/omlx-cli"), Path.home() / ".omlx/bin/omlx")

    def cannot_draft(self, draft: Model) -> str | None:
        if draft.role != "draft" or not re.search("mtp|assistant", draft.architecture or ""):
            return "benchtest gives oMLX only MTP heads and Gemma assistants as drafts."
        return self.cannot_serve(draft)

    def environment(self, order: Order, port: int) -> dict[str, str]:
        return {"OMLX_HOT_CACHE_ONLY": "true"}

    def command(self, start: Start) -> Command:
        order = start.order
        base, models = order.state_dir / "base", order.state_dir / "models"
        # It has no flag for the model. The link's name is the id, and some model families are told by it.
        model_id = start.model_name
        models.mkdir(exist_ok=True)
        (models / model_id).unlink(missing_ok=True)
        (models / model_id).symlink_to(start.model.path)
        settings: Json = {"max_context_window": order.ctx_tokens, "max_tokens": order.max_tokens}
        if order.draft:
            settings |= {"vlm_mtp_enabled": True, "vlm_mtp_draft_model": str(order.draft.path)}
        write_atomic(base / "model_settings.json", json.dumps({"version": 1, "models": {model_id: settings}}))

        argv = [str(start.program), "serve", "--base-path", str(base), "--model-dir", str(models)]
        argv += start.address_flags
        argv += (
            ["--hot-cache-max-size", f"{_hot_cache_gb(start)}GB"] if order.prompt_cache else ["--no-cache"]
        )
        notes = [
            "oMLX ran on fresh settings, without any tuning or MTP switch saved in the user's own.",
            "It sends tokens in bursts of about 0.1 s, so the rates of very short replies are rough.",
        ]
        if order.draft:
            notes.append(
                "It serves without a draft that fails to load, and only its log shows which happened."
            )
        return Command(tuple(argv), model_id, tuple(notes), {"OMLX_HF_CACHE_ENABLED": "false"})

    def quirks(self, order: Order | None) -> Quirks:
        return Quirks(
            thinking_level_key="chat_template_kwargs.reasoning_effort",
            continue_body={},
            continue_message={"partial": True},
        )

    def look(self, peer: Peer) -> Sighting | None:
        if not peer.owned_by("omlx"):
            return None
        loaded = (
            Loaded(name, text(entry, "model_path"), count(entry, "max_context_window"))
            for entry in objects(dig(peer.get("/v1/models/status"), "models"))
            if entry.get("loaded") is True and (name := text(entry, "id"))
        )
        return Sighting(tuple(loaded), text(peer.get("/api/status"), "version"))


def _hot_cache_gb(start: Start) -> int:
    layers = start.model.kv.layers if start.model.kv else ()
    context_bytes = sum(layer.bytes_per_token for layer in layers) * start.order.ctx_tokens
    return max(MIN_HOT_CACHE_GB, -(-context_bytes // 2**30))
