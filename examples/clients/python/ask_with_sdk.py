"""Asks three questions over HTTP, with TypeSafe's SDK."""

import os

from typesafe_sdk import Choice, Noul, Score, TypeSafeClient

url = os.environ.get("CANVASS_URL", "http://127.0.0.1:8080")
key = os.environ.get("CANVASS_API_KEY", "unused")  # The SDK insists on one.
with TypeSafeClient(base_url=url, api_key=key, timeout=60) as client:
    reply = client.system_one(
        "I was charged twice. Please refund one charge.",
        {
            "refund": Noul(instructions="Is this about a refund?"),
            "team": Choice(
                instructions="Which team should handle it?",
                criteria={"billing": None, "shipping": None},
            ),
            "anger": Score(
                instructions="How angry is the writer?", criteria=["calm", "annoyed", "furious"]
            ),
        },
    )

print(f"refund: {reply.answers['refund'].noul:.4f}")
print(f"team: {reply.answers['team'].choice}")
print(f"anger: {reply.answers['anger'].score:.4f}")
