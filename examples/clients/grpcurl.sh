#!/bin/sh
# Asks three questions over gRPC. The server's reflection supplies the schema.
grpcurl -plaintext -H "Authorization: Bearer $CANVASS_API_KEY" -d '{
  "state": {"text": "I was charged twice. Please refund one charge."},
  "questions": [
    {"id": "refund", "instructions": {"text": "Is this about a refund?"}, "yes_no": {}},
    {"id": "team", "instructions": {"text": "Which team should handle it?"},
     "choice": {"options": [{"name": "billing"}, {"name": "shipping"}]}},
    {"id": "anger", "instructions": {"text": "How angry is the writer?"},
     "score": {"levels": [{"text": "calm"}, {"text": "annoyed"}, {"text": "furious"}]}}
  ]}' "${CANVASS_SERVER:-127.0.0.1:50051}" canvass.v1.Canvass/Answer
