"""Labels a spreadsheet of tickets. It needs canvass-client[pandas]."""

import pandas

import canvass

tickets = pandas.read_csv("examples/tickets.csv")
team = canvass.choice("Which team should handle this?", ["billing", "shipping", "technical"])
print(canvass.Client().label(tickets, {"team": team}, columns=["subject", "body"])[["id", "team"]])
