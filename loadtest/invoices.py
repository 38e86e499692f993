"""An extraction task: made-up payment reminders, and the schema of what they say."""

import json

from tests.support.processes import ROOT

SCHEMA = json.loads((ROOT / "examples" / "invoice.schema.json").read_text())
PROMPT = f"Extract as JSON: {', '.join(SCHEMA['properties'])}."
TEXTS = [
    "Dear Customer Alpha, this is a reminder from Northern Office Supplies. Invoice INV-2041 for "
    "twelve ergonomic desk chairs with armrests, totalling 1840.50 EUR, is due on 2026-03-14.",
    "Harbour Freight Services wrote to Customer Beta: we have not yet received 972.00 GBP for the "
    "overnight transport of two refrigerated pallets. Please pay invoice HFS-7733 by 2026-07-02.",
    "Account of Customer Gamma. Bright Cloud Hosting bills 129.99 USD for a yearly plan with daily "
    "backups and priority support. The reference is BCH-0518 and the deadline 2026-11-30.",
    "To Customer Delta from Green Valley Catering: thank you for ordering the lunch buffet for "
    "forty conference guests. Invoice GVC-9120 comes to 2310.75 EUR, payable by 2027-01-09.",
]
