"""The Anthropic Messages protocol, translated so that the rest of benchtest speaks only OpenAI chat."""

from benchtest.chat.anthropic_reply import Translator
from benchtest.chat.anthropic_request import to_request

__all__ = ["Translator", "to_request"]
