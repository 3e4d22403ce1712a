"""Each way in which a real SDK calls a model, as a function from a prompt to the answer's text.

It is copied into a test's project. `PROVIDER` is the server's address.
"""

import asyncio
import os

os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LANGSMITH_TRACING="false",
    AWS_EC2_METADATA_DISABLED="true",
    PYDANTIC_AI_NO_BANNER="1",
)

import anthropic
import boto3
import langchain_openai
import litellm
import ollama
import openai
import pydantic_ai
import requests
import urllib3
from google import genai
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

litellm.telemetry = False
URL, KEY = os.environ["PROVIDER"], "made-up"
OPENAI = {"base_url": f"{URL}/v1", "api_key": KEY}
USAGE = {"stream": True, "stream_options": {"include_usage": True}}
sync, later = openai.OpenAI(**OPENAI), openai.AsyncOpenAI(**OPENAI)
claude, claude_later = (c(base_url=URL, api_key=KEY) for c in (anthropic.Anthropic, anthropic.AsyncAnthropic))
gemini = genai.Client(api_key=KEY, http_options={"base_url": URL})
llama, llama_later = ollama.Client(URL), ollama.AsyncClient(URL)
bedrock = boto3.client(
    "bedrock-runtime", "us-east-1", endpoint_url=URL, aws_access_key_id="made", aws_secret_access_key="up"
)


def chat(prompt, model="m"):
    return {"model": model, "messages": [{"role": "user", "content": prompt}], "max_tokens": 8}


def deltas(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def openai_chat(prompt):
    return sync.chat.completions.create(**chat(prompt)).choices[0].message.content


def openai_stream(prompt):
    return deltas(sync.chat.completions.create(**chat(prompt), **USAGE))


async def openai_async(prompt):
    return (await later.chat.completions.create(**chat(prompt))).choices[0].message.content


async def openai_async_stream(prompt):
    return deltas([chunk async for chunk in await later.chat.completions.create(**chat(prompt), **USAGE)])


def openai_responses(prompt):
    labels = {"prompt_cache_key": os.urandom(8).hex(), "max_output_tokens": 16}
    return sync.responses.create(model="m", input=prompt, **labels).output_text


def openai_responses_stream(prompt):
    events = sync.responses.create(model="m", input=prompt, stream=True, max_output_tokens=16)
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


def openai_embeddings(prompt):
    return str(sync.embeddings.create(model="m", input=prompt, encoding_format="float").data[0].embedding)


def anthropic_chat(prompt):
    return claude.messages.create(**chat(prompt)).content[0].text


def anthropic_stream(prompt):
    with claude.messages.stream(**chat(prompt)) as stream:
        return "".join(stream.text_stream)


async def anthropic_async_stream(prompt):
    async with claude_later.messages.stream(**chat(prompt)) as stream:
        return await stream.get_final_text()


def gemini_chat(prompt):
    return gemini.models.generate_content(model="m", contents=prompt).text


def gemini_stream(prompt):
    return "".join(part.text for part in gemini.models.generate_content_stream(model="m", contents=prompt))


async def gemini_async(prompt):
    return (await gemini.aio.models.generate_content(model="m", contents=prompt)).text


async def gemini_async_stream(prompt):
    parts = await gemini.aio.models.generate_content_stream(model="m", contents=prompt)
    return "".join([part.text async for part in parts])


def litellm_chat(prompt):
    return litellm.completion(**chat(prompt, "openai/m"), **OPENAI).choices[0].message.content


def litellm_batch(prompt):
    one = chat(prompt, "openai/m")
    (reply,) = litellm.batch_completion(**one | {"messages": [one["messages"]]}, **OPENAI)
    return reply.choices[0].message.content


def litellm_anthropic_stream(prompt):
    return deltas(litellm.completion(**chat(prompt, "anthropic/m"), api_base=URL, api_key=KEY, stream=True))


async def litellm_async(prompt):
    return (await litellm.acompletion(**chat(prompt, "openai/m"), **OPENAI)).choices[0].message.content


async def litellm_async_stream(prompt):
    chunks = await litellm.acompletion(**chat(prompt, "anthropic/m"), api_base=URL, api_key=KEY, stream=True)
    return deltas([chunk async for chunk in chunks])


def ollama_chat(prompt):
    return llama.chat("m", chat(prompt)["messages"]).message.content


async def ollama_async_stream(prompt):
    parts = await llama_later.chat("m", chat(prompt)["messages"], stream=True)
    return "".join([part.message.content async for part in parts])


def bedrock_chat(prompt):
    reply = bedrock.converse(modelId="m", messages=[{"role": "user", "content": [{"text": prompt}]}])
    return reply["output"]["message"]["content"][0]["text"]


def bedrock_stream(prompt):
    reply = bedrock.converse_stream(modelId="m", messages=[{"role": "user", "content": [{"text": prompt}]}])
    return "".join(
        e["contentBlockDelta"]["delta"]["text"] for e in reply["stream"] if "contentBlockDelta" in e
    )


def requests_chat(prompt):
    reply = requests.post(f"{URL}/v1/chat/completions", json=chat(prompt), timeout=60)
    return reply.json()["choices"][0]["message"]["content"]


def requests_stream(prompt):
    with requests.post(f"{URL}/v1/chat/completions", json=chat(prompt) | USAGE, stream=True) as reply:
        return str(list(reply.iter_lines()))


def urllib3_chat(prompt):
    reply = urllib3.request("POST", f"{URL}/v1/chat/completions", json=chat(prompt), timeout=60)
    return reply.json()["choices"][0]["message"]["content"]


def look_up(word: str) -> str:
    """Look a word up."""
    return f"{word}: within 30 days"


def _graph():
    model = langchain_openai.ChatOpenAI(model="m", max_tokens=8, **OPENAI).bind_tools([look_up])
    graph = StateGraph(MessagesState)
    graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([look_up]))
    graph.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
    return graph.compile()


graph = _graph()


def langgraph_tools(prompt):
    return graph.invoke({"messages": [("user", f"{prompt} with tools")]})["messages"][-1].content


async def pydantic_ai_tools(prompt):
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=later))
    agent = pydantic_ai.Agent(model, tools=[look_up], model_settings={"max_tokens": 8})
    return (await agent.run(f"{prompt} with tools")).output


async def pydantic_ai_gemini_tools(prompt):
    """Gemini's tool calls have no id, so the client invents one."""
    agent = pydantic_ai.Agent(GoogleModel("m", provider=GoogleProvider(client=gemini)), tools=[look_up])
    return (await agent.run(f"{prompt} with tools")).output


async def answer(way, prompt):
    function = globals()[way]
    return await (
        function(prompt) if asyncio.iscoroutinefunction(function) else asyncio.to_thread(function, prompt)
    )
