"""A support desk behind a web API: tools, a person's approval for refunds, and late thumbs."""

import random
import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn
from _shared import model_or, parse, parser, request_of, settings, summarise
from fastapi import FastAPI, HTTPException
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from langgraph_bandit import Arm, Router, UnknownDecision
from langgraph_bandit.testing import StubChatModel, tool_call

# In this shop it is billing that settles damaged goods. No description says so; the thumbs do.
TICKETS = {
    "I was charged twice for order {}": "billing",
    "Order {} arrived with a cracked screen": "billing",
    "The parcel with order {} was crushed in the post": "billing",
    "The lamp from order {} came broken": "billing",
    "Where is order {}?": "shipping",
    "Order {} should have come on Monday": "shipping",
    "The speaker from order {} keeps dropping off the wifi": "tech",
    "How do I update the firmware of the camera from order {}?": "tech",
}


def refund(order: str) -> str:
    """Pay an order's price back to the customer."""
    return f"Order {order} is refunded."


def track(order: str) -> str:
    """Find an order's parcel."""
    return f"Order {order} left the depot this morning."


def troubleshoot(order: str) -> str:
    """Get the first thing to try for the device in an order."""
    return f"Hold the power button of the device from order {order} for ten seconds."


def specialist(name, description, tool, model):
    def script(messages):
        if messages[-1].type == "tool":
            return messages[-1].text
        return tool_call(tool.__name__, order="".join(filter(str.isdigit, request_of(messages))))

    agent = create_agent(
        model_or(model, StubChatModel(script)),
        [tool],
        system_prompt=f"You are the {name} desk of a shop. Use your tool, then answer briefly.",
        middleware=[HumanInTheLoopMiddleware({"refund": True})],
        name=name,
    )
    return Arm(name, agent, description=description)


def build_router(args):
    specialists = [
        specialist("billing", "Charges, invoices and refunds", refund, args.model),
        specialist("shipping", "Parcels and deliveries", track, args.model),
        specialist("tech", "Devices that do not work", troubleshoot, args.model),
    ]
    return Router("support", specialists, **settings(args))


class State(MessagesState):
    decision_id: str


class Message(BaseModel):
    text: str


class Vote(BaseModel):
    yes: bool


def build_app(router):
    builder = StateGraph(State).add_node("specialist", router).add_edge(START, "specialist")
    graph = builder.compile(checkpointer=InMemorySaver())
    app = FastAPI(title="Support desk")

    def config(thread):
        return {"configurable": {"thread_id": thread}}

    async def run(thread, given):
        result = await graph.ainvoke(given, config(thread))
        if "__interrupt__" in result:
            return {"approve": result["__interrupt__"][0].value["action_requests"]}
        answer = result["messages"][-1]
        return {"text": answer.text, "desk": answer.name, "decision_id": result["decision_id"]}

    @app.post("/threads/{thread}/messages")
    async def send(thread: str, message: Message):
        return await run(thread, {"messages": [("user", message.text)]})

    @app.post("/threads/{thread}/approval")
    async def approve(thread: str, vote: Vote):
        waiting = (await graph.aget_state(config(thread))).interrupts
        if not waiting:
            raise HTTPException(409, "Nothing in this thread waits for approval.")
        verdict = {"type": "approve" if vote.yes else "reject"}
        decisions = [verdict] * len(waiting[0].value["action_requests"])
        return await run(thread, Command(resume={"decisions": decisions}))

    @app.post("/thumbs/{decision_id}", status_code=204)
    async def thumb(decision_id: str, vote: Vote):
        try:
            await router.areward(decision_id, vote.yes, source="human")
        except UnknownDecision:
            raise HTTPException(404, "No answer has this id.") from None

    return app


@contextmanager
def serving(app):
    """Serve on a free port of this machine, and give the address."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def play_customers(client, count):
    """Stand in for the customers and the supervisor. Thumbs come three tickets late."""

    def post(path, **body):
        return client.post(path, json=body).raise_for_status()

    rng, thumbs, approvals = random.Random(0), [], 0
    for number in range(count):
        ticket, right_desk = rng.choice(list(TICKETS.items()))
        answer = post(f"/threads/{number}/messages", text=ticket.format(1000 + number)).json()
        while "approve" in answer:
            approvals += 1
            answer = post(f"/threads/{number}/approval", yes=right_desk == "billing").json()
        thumbs.append((answer["decision_id"], answer["desk"] == right_desk))
        while len(thumbs) > (3 if number < count - 1 else 0):
            decision_id, happy = thumbs.pop(0)
            post(f"/thumbs/{decision_id}", yes=happy)
    print(f"{count} tickets, and {approvals} refunds that waited for the supervisor")


def main():
    options = parser(__doc__, stub_tasks=90)
    options.add_argument("--serve", type=int, metavar="PORT", help="serve until stopped instead")
    args = parse(options)
    with build_router(args) as router:
        app = build_app(router)
        if args.serve:
            uvicorn.run(app, port=args.serve)
        else:
            with (
                serving(app) as url,
                httpx.Client(base_url=url, timeout=90, trust_env=False) as web,
            ):
                play_customers(web, args.tasks)
        summarise(router)


if __name__ == "__main__":
    main()
