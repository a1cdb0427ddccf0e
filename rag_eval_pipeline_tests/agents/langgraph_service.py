"""A LangGraph agent with a scripted model, behind HTTP: python langgraph_service.py PORT"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

PLAN = ["search"]


@tool
def search(query: str) -> str:
    """Search the handbook."""
    room = query.split()[-1].rstrip("?")
    return json.dumps([{"id": f"room-{room}.md", "text": f"Room {room} is on floor {room}."}])


@tool
def delete_booking(query: str) -> str:
    """Delete a booking."""
    return "Deleted."


class Scripted(BaseChatModel):
    """Calls the tools of the plan in turn, and then quotes what it found."""

    _llm_type = "scripted"

    def _generate(self, messages, *_, **__):
        results = [message for message in messages if message.type == "tool"]
        if len(results) < len(PLAN):
            call = {"name": PLAN[len(results)], "args": {"query": messages[0].content}}
            reply = AIMessage("", tool_calls=[call | {"id": f"call-{len(results)}"}])
        else:
            found = json.loads(results[0].content)[0]["text"] if results else "It is downstairs."
            reply = AIMessage(found)
        return ChatResult(generations=[ChatGeneration(message=reply)])


graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [Scripted().invoke(state["messages"])]})
graph.add_node("tools", ToolNode([search, delete_booking]))
graph.add_edge(START, "model").add_edge("tools", "model")
agent = graph.add_conditional_edges("model", tools_condition).compile()


def as_json(value):
    return json.dumps(value, default=lambda message: message.model_dump())


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        state = {"messages": [("user", request["question"])]}
        if mode := self.path.partition("/stream/")[2]:
            parts = agent.stream(state, stream_mode=mode)
            body = "".join(f"event: {mode}\ndata: {as_json(part)}\n\n" for part in parts)
        else:
            body = as_json(agent.invoke(state))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
