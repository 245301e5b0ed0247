"""Finds the stretch of a reply in which it is known how many tokens were made.

The usage counts every token, and the stream shows only some: servers swallow markup, hide reasoning, hold
tool calls back and drop what they cannot parse. Each finder below is one way to tell where the unseen tokens
were made, surest first. docs/metrics.md has them in words.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchtest.meter.arrivals import Arrivals, Read
from benchtest.meter.text import estimate_tokens, fewest_tokens, most_tokens
from benchtest.records.run import Call

# The share by which a figure may be in doubt.
TOLERANCE = 0.04
MIN_WINDOW_S = 0.005
# A held-back reply may be let go as many small chunks. No local server decodes this fast, so such a rate
# after a far longer wait is the speed of the socket.
FLUSH_TOKENS_PER_S = 3000
FLUSH_SHARE_OF_WAIT = 0.2
# Reads that follow each other within this share of a token's time were let go together.
BURST_SHARE = 0.2
# The most that one step of speculation yields.
STEP_TOKENS = 8
# The most that a template puts around one tool call, and that the server does not send.
MARKUP_TOKENS = 20
# The same before a reply's text: an empty think block, or a channel's name.
OPENING_TOKENS = 5
# A stretch that is under half of its reply needs this many tokens, or one uneven step would decide its rate.
MIN_PART_TOKENS = 16
MIN_GAPS = 5
# How far a chunk's share of the text may be from its share of the tokens.
TEXT_DOUBT = 0.25


@dataclass(frozen=True)
class Span:
    start_s: float
    lead: float
    """The tokens made by `start_s`."""
    doubt: float = 0
    """How far `lead` may be off."""
    decode_s: float = 0
    tokens: float = 0
    """Those made in `decode_s`. 0: the reply gives no rate."""
    presumed: bool = False
    """Some reasoning before the first chunk, counted and never sent, could have gone unnoticed."""
    hides: bool = False
    """There was such reasoning."""
    delay_s: float = 0
    """How long something between may have held the first read back."""


@dataclass(frozen=True)
class _Stream:
    reads: Sequence[Read]
    """Those with text."""
    pieces: int
    tokens: int
    opened_s: float
    end_s: float
    opens_with_tool: bool
    tool_calls: int


@dataclass(frozen=True)
class _Pace:
    """Of the pieces that came at even gaps, in which no unseen token had time to be made."""

    step_s: float
    pieces: int
    doubt: float
    """A share of `step_s`."""
    is_single: bool
    """Each piece is one token, by its text."""


def find_span(call: Call, arrivals: Arrivals, unsent: int) -> Span | None:
    """`unsent` is the reasoning that the server counts apart and does not send."""
    if not arrivals.reads or (tokens := call.output_tokens - unsent) <= 0:
        return None
    burst_s = BURST_SHARE * (arrivals.reads[-1].at_s - arrivals.reads[0].at_s) / tokens
    reads = _joined([read for read in arrivals.reads if read.pieces], burst_s)
    span = _by_counts(arrivals, call.output_tokens, burst_s)
    if span is None and reads:
        pieces, end_s = sum(read.pieces for read in reads), max(arrivals.finished_s or 0, reads[-1].at_s)
        opened_s = 0 if unsent else arrivals.opened_s
        stream = _Stream(
            reads, pieces, tokens, opened_s, end_s, arrivals.first_kind == "tool", call.tool_calls
        )
        span = _by_pieces(stream, call.finish_reason != "length") or _by_pace(stream) or _by_text(stream)
        span = replace(span, lead=span.lead + unsent)
    if span is None or not span.tokens:
        return span
    if len(reads) > 2 and _is_bunched(reads) and not _is_speculation(reads):
        span = replace(span, delay_s=statistics.median(b.at_s - a.at_s for a, b in itertools.pairwise(reads)))
    is_flush = span.decode_s < MIN_WINDOW_S or (
        span.tokens / span.decode_s > FLUSH_TOKENS_PER_S
        and span.decode_s < FLUSH_SHARE_OF_WAIT * span.start_s
    )
    return replace(span, lead=span.lead + span.tokens, decode_s=0, tokens=0) if is_flush else span


def _joined(reads: Sequence[Read], burst_s: float) -> list[Read]:
    """Each burst as one read, dated by its start."""
    starts = [
        at
        for at, read in enumerate(reads)
        if not at or read.at_s - reads[at - 1].at_s > burst_s * (read.pieces or 1)
    ]
    bursts = itertools.pairwise([*starts, len(reads)])
    return [reads[start] if end == start + 1 else _as_one(reads[start:end]) for start, end in bursts]


def _as_one(burst: Sequence[Read]) -> Read:
    return Read(
        burst[0].at_s, "".join(r.text for r in burst), sum(r.pieces for r in burst), burst[-1].counted
    )


def _is_bunched(reads: Sequence[Read]) -> bool:
    return sum(read.pieces > 1 for read in reads) > len(reads) / 2


def _is_speculation(reads: Sequence[Read]) -> bool:
    """It yields the first token alone, and then a few at a time."""
    return reads[0].pieces == 1 and statistics.median(read.pieces for read in reads) <= STEP_TOKENS / 2


def _between(start_s: float, lead: float, end_s: float, tokens: float) -> Span:
    rest = tokens - lead
    is_enough = rest >= min(MIN_PART_TOKENS, tokens / 2)
    return Span(start_s, lead, 0, end_s - start_s, rest) if is_enough else Span(start_s, lead)


def _by_counts(arrivals: Arrivals, tokens: int, burst_s: float) -> Span | None:
    """The server put a running count on its chunks."""
    reads = arrivals.reads
    # A count that stands still under new text is that of the chunk, or of nothing.
    if not reads[0].counted or (len(reads) > 2 and reads[0].counted == reads[-2].counted):
        return None
    first, last, finished_s = _joined(reads, burst_s)[0], reads[-1], arrivals.finished_s
    if finished_s and (tokens > last.counted + 1 or finished_s == last.at_s):
        return _between(first.at_s, first.counted, finished_s, tokens)
    return _between(first.at_s, first.counted, last.at_s, min(tokens, last.counted))


def _by_pieces(stream: _Stream, may_end_unseen: bool) -> Span | None:
    """Every token came as a piece of its own, but for the end token, which is counted and never sent."""
    if not 0 <= stream.tokens - stream.pieces <= may_end_unseen:
        return None
    first, last = stream.reads[0], stream.reads[-1]
    return _between(first.at_s, first.pieces, last.at_s, stream.pieces)


def _by_pace(stream: _Stream) -> Span | None:
    """One token a piece, and the unseen ones in the silences, each of which holds as many as fit in it."""
    unseen, first, last = stream.tokens - stream.pieces, stream.reads[0], stream.reads[-1]
    if unseen <= 0 or not (pace := _pace(stream.reads)):
        return None
    lingers = (stream.end_s - last.at_s) / pace.step_s > 2 * unseen + 2
    end_s = last.at_s if lingers else stream.end_s
    room = (end_s - first.at_s) / pace.step_s - (stream.pieces - first.pieces)
    early = unseen - room  # what finds no room after the first piece was made before it
    doubt = 0.5 + pace.doubt * max(0, (end_s - first.at_s) / pace.step_s - pace.pieces)
    if _is_bunched(stream.reads):  # and so its even gaps may hold unseen tokens too
        doubt = max(doubt, min(unseen, MARKUP_TOKENS * stream.tool_calls) / 2)

    # The stream opened with the first token if the silence that follows just holds the unseen ones.
    opened_s = stream.opened_s
    hidden = (first.at_s - opened_s) / pace.step_s
    slack = min(0.3 * unseen + 1, opened_s / pace.step_s / 4)
    if pace.is_single and opened_s > 2 * pace.step_s and hidden > 0.5 and abs(hidden - early) <= slack:
        return _between(opened_s, 1, end_s, stream.tokens)

    if not stream.opens_with_tool and early <= 1.5 + min(doubt, 2 * TOLERANCE * stream.tokens):
        span = _between(first.at_s, first.pieces, end_s, stream.tokens)
        # A first read of many pieces may have had unseen tokens among them.
        return replace(span, doubt=doubt if first.pieces > 1 else 0, presumed=doubt > 2)
    if not pace.is_single:
        return None
    early = min(max(early, 0), unseen)
    if unseen <= TOLERANCE * stream.tokens:
        span = _between(first.at_s, first.pieces + early, end_s, stream.tokens)
    elif pace.doubt <= 2 * TOLERANCE:
        span = Span(first.at_s, first.pieces + early, 0, pace.step_s * pace.pieces, pace.pieces)
    else:
        span = Span(first.at_s, first.pieces + early)
    markup = MARKUP_TOKENS if stream.opens_with_tool else OPENING_TOKENS
    return replace(span, doubt=doubt, hides=early > markup + max(doubt, room / 4))


def _pace(reads: Sequence[Read]) -> _Pace | None:
    gaps = [(after.at_s - before.at_s, after) for before, after in itertools.pairwise(reads)]
    if len(gaps) < MIN_GAPS:
        return None
    usual_s = statistics.median(gap_s for gap_s, _ in gaps)
    token_s = statistics.median(gap_s / read.pieces for gap_s, read in gaps)
    even = [(gap_s, read) for gap_s, read in gaps if abs(gap_s - usual_s) <= 0.6 * token_s]
    if len(even) < max(MIN_GAPS, len(gaps) / 2):
        return None
    pieces = sum(read.pieces for _, read in even)
    step_s = sum(gap_s for gap_s, _ in even) / pieces
    scatter_s = math.sqrt(sum((gap_s - read.pieces * step_s) ** 2 for gap_s, read in even))
    bundles = sum(fewest_tokens(read.text) > read.pieces for _, read in even)
    return _Pace(step_s, pieces, 0.02 + 2 * scatter_s / (pieces * step_s), bundles <= 0.03 * len(even))


def _by_text(stream: _Stream) -> Span:
    """Several tokens a chunk, or too few chunks for a pace. The text must account for the count."""
    first, last, text = stream.reads[0], stream.reads[-1], "".join(read.text for read in stream.reads)
    if stream.pieces > STEP_TOKENS and fewest_tokens(text) <= stream.pieces < stream.tokens:
        doubt = (stream.tokens - stream.pieces) / 2  # a token a piece, and the others may have been anywhere
        return _unless_doubtful(
            _between(first.at_s, first.pieces + doubt, stream.end_s, stream.tokens), doubt
        )
    markup = MARKUP_TOKENS * stream.tool_calls
    is_complete = stream.tokens <= (1 + TOLERANCE) * fewest_tokens(text) + 1
    end_s = last.at_s if is_complete else stream.end_s
    # What a closing silence held is not in the text.
    shown = stream.tokens * ((last.at_s - first.at_s) / (end_s - first.at_s) if end_s > first.at_s else 1)
    if shown > (most := most_tokens(text) + markup + 1):
        return Span(first.at_s, stream.tokens, math.inf, hides=shown > 1.1 * most)
    if stream.opened_s:
        hidden = stream.tokens * (first.at_s - stream.opened_s) / (end_s - stream.opened_s)
        allowed = MARKUP_TOKENS * stream.opens_with_tool + TOLERANCE * stream.tokens
        if allowed < hidden <= stream.tokens - fewest_tokens(text):  # it may have opened with its first token
            return Span(first.at_s, stream.tokens, math.inf)
    if stream.tool_calls and shown < estimate_tokens(text) / 2:
        shown = stream.tokens
    if not stream.opens_with_tool and fewest_tokens(first.text) <= first.pieces:
        # Pieces that came together were held back, for up to as long as it took to make them.
        lead, doubt = float(first.pieces), 0.0 if is_complete else first.pieces - 1.0
    else:
        lead = max(first.pieces, shown * len(first.text) / len(text))
        doubt = TEXT_DOUBT * lead + (MARKUP_TOKENS / 2 if stream.opens_with_tool and not is_complete else 0)
        lead += MARKUP_TOKENS / 2 if stream.opens_with_tool and not is_complete else 0
    span = _between(first.at_s, min(lead, stream.tokens), end_s, stream.tokens)
    return replace(_unless_doubtful(span, doubt), presumed=not is_complete)


def _unless_doubtful(span: Span, doubt: float) -> Span:
    return (
        replace(span, doubt=doubt)
        if doubt <= TOLERANCE * span.tokens
        else Span(span.start_s, span.lead, doubt)
    )
