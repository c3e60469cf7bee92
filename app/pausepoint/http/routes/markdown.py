"""Markdown for the console. The server parses it, and the page builds its own elements from the tokens."""

import asyncio
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request
from starlette.responses import Response

from pausepoint.errors import InvalidRequest, TooLarge
from pausepoint.http.blocking import AppSlots
from pausepoint.http.deps import App, Caller, json_response, read_json
from pausepoint.jsonvalue import JsonObject

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

router = APIRouter(include_in_schema=False)

# A cell takes three tokens and at least one character, unless the parser made it up to fill a short row.
_TOKENS_PER_CHARACTER = 4


@router.post("/_console/markdown")
async def parse_texts(request: Request, user: Caller, app: App, slots: AppSlots) -> Response:
    """Takes `{"texts": [...]}`, and gives `{"documents": [...]}`: a flat list of tokens for each text."""
    texts = (await read_json(request, app)).get("texts")
    if not isinstance(texts, list) or not all(isinstance(text, str) and text for text in texts):
        raise InvalidRequest("texts must be a list of strings that are not empty.")
    limit = app.settings.max_markdown_characters
    if sum(map(len, texts)) > limit:
        raise TooLarge(f"The texts have over {limit:,} characters (PAUSEPOINT_MAX_MARKDOWN_CHARACTERS).")
    async with slots.parsing_markdown:
        return await asyncio.to_thread(lambda: json_response({"documents": list(map(_tokens, texts))}))


def _tokens(text: str) -> list[JsonObject]:
    """Blocks and what they hold, in reading order. A token that begins a top-level block has its `line`."""
    return list(_flatten(_parser().parse(text)))


def _flatten(parsed: "Iterable[Token]", *, inline: bool = False) -> Iterator[JsonObject]:
    for token in parsed:
        if token.type == "inline":
            yield from _flatten(token.children or (), inline=True)
        # The paragraphs of a tight list are hidden.
        elif not token.hidden:
            fields = {"tag": token.tag, "content": token.content, "info": token.info, "attrs": token.attrs}
            start = {"line": token.map[0]} if token.map and token.level == 0 and not inline else {}
            yield {"type": token.type, **{name: value for name, value in fields.items() if value}, **start}


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without link definitions a block never depends on a later one. So the page can send only the end of an
    # answer that is still streaming, and one long address cannot be repeated thousands of times.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")
    parser.block.ruler.before("table", "bound", _refuse_padded_tables)
    return parser


def _refuse_padded_tables(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """A rule that matches nothing. It stops a short text from growing into millions of empty cells."""
    if len(state.tokens) > _TOKENS_PER_CHARACTER * len(state.src) + 100:
        raise TooLarge("A table's rows lack too many of their cells.")
    return False
