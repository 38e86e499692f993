#!/bin/sh
# Asks three questions over HTTP.
curl --silent --show-error --fail-with-body "${CANVASS_URL:-http://127.0.0.1:8080}/v1/systemone" \
  -H "Authorization: Bearer $CANVASS_API_KEY" -H 'Content-Type: application/json' -d '{
  "state": "I was charged twice. Please refund one charge.",
  "questions": {
    "refund": {"type": "noul", "instructions": "Is this about a refund?"},
    "team": {"type": "choice", "instructions": "Which team should handle it?",
             "criteria": {"billing": null, "shipping": null}},
    "anger": {"type": "score", "instructions": "How angry is the writer?",
              "criteria": ["calm", "annoyed", "furious"]}
  }}'
