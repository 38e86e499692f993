"""Asks three questions over gRPC. docs/clients.md says how to generate the `canvass` package."""

import os

import grpc
from canvass.v1 import canvass_pb2, canvass_pb2_grpc

request = canvass_pb2.AnswerRequest(
    state={"text": "I was charged twice. Please refund one charge."},
    questions=[
        {"id": "refund", "instructions": {"text": "Is this about a refund?"}, "yes_no": {}},
        {
            "id": "team",
            "instructions": {"text": "Which team should handle it?"},
            "choice": {"options": [{"name": "billing"}, {"name": "shipping"}]},
        },
        {
            "id": "anger",
            "instructions": {"text": "How angry is the writer?"},
            "score": {"levels": [{"text": "calm"}, {"text": "annoyed"}, {"text": "furious"}]},
        },
    ],
)
key = os.environ.get("CANVASS_API_KEY", "")
with grpc.insecure_channel(os.environ.get("CANVASS_SERVER", "127.0.0.1:50051")) as channel:
    stub = canvass_pb2_grpc.CanvassStub(channel)
    reply = stub.Answer(request, timeout=60, metadata=[("authorization", f"Bearer {key}")])

refund, team, anger = reply.answers
print(f"refund: {refund.yes_no.probability:.4f}")
print(f"team: {team.choice.choice}")
print(f"anger: {anger.score.score:.4f}")
