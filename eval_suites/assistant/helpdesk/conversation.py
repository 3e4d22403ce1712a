"""One customer's conversation with the model."""

import json
import re

import openai

from .orders import TOOLS, Orders
from .retrieval import best_article

MODEL = "helpdesk"
PROMPT = "You are a shop's help desk. Answer in one short sentence, from this article.\n\n{article}"


class Conversation:
    def __init__(self, client: openai.OpenAI, orders: Orders) -> None:
        self.client = client
        self.orders = orders
        self.messages: list = []

    def reply(self, text: str) -> str:
        """The first message chooses the article. One that names an order is acted on with a tool."""
        if not self.messages:
            self.messages.append({"role": "system", "content": PROMPT.format(article=best_article(text))})
        self.messages.append({"role": "user", "content": text})
        if re.search(r"\b\d{4}\b", text):
            message = self.ask(tools=TOOLS, tool_choice="required", parallel_tool_calls=False)
            for call in message.tool_calls or []:
                result = self.orders.run(call.function.name, **json.loads(call.function.arguments))
                self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return self.ask().content or ""

    def ask(self, **options):
        response = self.client.chat.completions.create(
            model=MODEL, messages=self.messages, temperature=0, max_tokens=48, **options
        )
        message = response.choices[0].message
        self.messages.append(message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        return message
